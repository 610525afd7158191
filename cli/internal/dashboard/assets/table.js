// A search's table of trials, which the server sorts, filters and pages.
import { fill, html } from "../web/dom.js";
import { count, tellingApart } from "../web/format.js";
import { badge, head } from "../web/parts.js";
import { cell, figure, rowsCard, stateBadge, stateName, toggle } from "./parts.js";
import { choose, linkWith, option } from "./selection.js";
import { frontColor, metrics, settingFormat } from "./trials.js";

function heading({ name, sort, descends = false }, kind) {
  const [sorted, reversed] = [(option("sort") || "score") === sort, option("reverse") === "true"];
  const direction = sorted && (reversed === descends ? "ascending" : "descending");
  const onclick = () => choose({ sort, reverse: sorted && option("reverse") !== "true", page: 0 });
  return html("th", { scope: "col", class: kind, "aria-sort": direction },
    html("button", { "data-key": sort, onclick }, name));
}

// figures returns the columns of numbers and settings, each with the digits that tell this page's rows apart.
function figures(search) {
  return [
    ...metrics(search).map(({ name, minimize, of }, i) => ({
      name: i === 0 ? `Best ${name}` : name, sort: i === 0 ? "score" : `metric.${name}`, descends: !minimize,
      of, format: tellingApart(search.rows.map(of)),
    })),
    { name: "Steps", sort: "step", of: (t) => t.step, format: count },
    ...search.settings.map((name) => {
      const of = (t) => t.config?.[name];
      return { name, sort: `config.${name}`, of, format: settingFormat(search.rows.map(of)) };
    }),
  ];
}

function controls({ page, pages, states, front }) {
  const filter = (text, state) => toggle(text, option("state") === state, () => choose({ state, page: 0 }));
  const turn = (text, to) => html("button", {
    class: "button", "data-key": text, value: to, disabled: to < 0 || to >= pages, onclick: () => choose({ page: to }),
  }, text);
  return [
    filter("All", ""),
    front > 0 && filter("Front", "front"),
    Object.keys(states).map((state) => filter(stateName(state), state)),
    pages > 1 && [
      html("span", { class: "soft pages" }, `Page ${count(page + 1)} of ${count(pages)}`),
      turn("Previous", page - 1),
      turn("Next", page + 1),
    ],
  ];
}

function row(t, search, columns) {
  const open = { class: "link", href: linkWith({ trial: t.number }), "data-key": `trial ${t.number}` };
  return html("tr", { class: t.number === search.best?.number && "chosen" },
    html("td", {}, html("a", open, `Trial ${t.number}`)),
    html("td", {}, stateBadge(t.state), t.front && [" ", badge("Front", frontColor)]),
    columns.map(({ name, of, format }) =>
      cell(name, figure(of(t), format), of(t) == null ? "number absent" : "number")),
    html("td", { class: `wide ${t.state === "failed" ? "bad" : "soft"}` },
      t.reason && html("p", { class: "brief" }, t.reason)));
}

export class TrialTable {
  #controls = html("div", { class: "controls" });
  #rows = html("tbody");
  element = rowsCard(this.#rows, head("Trials", this.#controls));

  update(search) {
    const columns = figures(search);
    fill(this.#controls, controls(search));
    fill(this.#rows,
      html("tr", {},
        heading({ name: "Trial", sort: "trial" }),
        heading({ name: "State", sort: "state" }),
        columns.map((c) => heading(c, "number")),
        html("th", { scope: "col" }, "Why it stopped")),
      search.rows.map((t) => row(t, search, columns)));
  }
}
