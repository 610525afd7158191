// A search's table of trials, which the server sorts, filters and pages.
import { fill, html } from "../web/dom.js";
import { count, measure, setting } from "../web/format.js";
import { badge, head } from "../web/parts.js";
import { metricName, stateColor, stateName } from "./trials.js";

export class TrialTable {
  query = { sort: "score", reverse: false, state: "", page: 0 };
  #controls = html("div", { class: "controls" });
  #rows = html("tbody");
  #refresh;
  element = html("section", { class: "card" }, head("Trials", this.#controls), html("div", { class: "scroll" }, html("table", {}, this.#rows)));

  constructor(refresh) {
    this.#refresh = refresh;
  }

  #button(text, attributes, change) {
    const onclick = () => {
      Object.assign(this.query, { page: 0, ...change(this.query) });
      this.#refresh();
    };
    return html("button", { "data-key": text, ...attributes, onclick }, text);
  }

  #heading(text, sort, { numeric, descends = false } = {}) {
    const direction = this.query.sort === sort && (this.query.reverse === descends ? "ascending" : "descending");
    return html("th", { scope: "col", class: numeric && "number", "aria-sort": direction },
      this.#button(text, {}, (q) => ({ sort, reverse: q.sort === sort && !q.reverse })));
  }

  update(search) {
    const { page, pages, settings } = search;
    this.query.page = Math.min(this.query.page, pages - 1);
    const filter = (text, state) => this.#button(text, { class: "button", "aria-pressed": String(this.query.state === state) }, () => ({ state }));
    const turn = (text, by, disabled) => this.#button(text, { class: "button", disabled }, (q) => ({ page: Math.max(q.page + by, 0) }));
    fill(this.#controls,
      filter("All", ""),
      Object.keys(search.states).map((state) => filter(stateName(state, search), state)),
      pages > 1 && [
        html("span", { class: "soft pages" }, `Page ${count(page + 1)} of ${count(pages)}`),
        turn("Previous", -1, page === 0),
        turn("Next", 1, page === pages - 1),
      ]);
    fill(this.#rows,
      html("tr", {},
        this.#heading("Trial", "trial"),
        this.#heading("State", "state"),
        this.#heading(`Best ${metricName(search)}`, "score", { numeric: true, descends: !search.minimize }),
        this.#heading("Steps", "step", { numeric: true }),
        settings.map((name) => this.#heading(name, `config.${name}`, { numeric: true })),
        html("th", { scope: "col" }, "Why it stopped")),
      search.rows.map((t) => html("tr", { class: t.number === search.best?.number && "chosen" },
        html("td", {}, t.number),
        html("td", {}, badge(stateName(t.state, search), stateColor(t.state))),
        [measure(t.score), count(t.step), ...settings.map((name) => setting(t.config?.[name]))].map((text) => html("td", { class: "number" }, text)),
        html("td", { class: `wide ${t.state === "failed" ? "bad" : "soft"}` }, t.reason))));
  }
}
