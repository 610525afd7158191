// The view of one search.
import { Chart } from "../web/chart.js";
import { fill, html } from "../web/dom.js";
import { ago, count, measure, plural, setting } from "../web/format.js";
import { head, stat } from "../web/parts.js";
import { label } from "./selection.js";
import { TrialTable } from "./table.js";
import { curvesChart, metricName, settingChart, stateName } from "./trials.js";

const mostStops = 6;

const facts = (rows) =>
  html("dl", { class: "facts" }, rows.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));

function stats(search) {
  const { best, states, total } = search;
  const state = (name) => stat(stateName(name, search), count(states[name] ?? 0), total > 0 && `of ${plural(total, "trial")}`);
  return [
    stat(`Best ${metricName(search)}`, measure(best?.score), `${search.minimize ? "lower" : "higher"} is better`),
    ["running", "finished", "stopped", "failed"].map(state),
  ];
}

function verdict({ best, stops }) {
  const rows = Object.entries(stops).map(([step, n]) => [`At step ${count(Number(step))}`, n]);
  if (rows.length > mostStops) rows.push(["Later", rows.splice(mostStops - 1).reduce((sum, [, n]) => sum + n, 0)]);
  return [
    head(best ? `Best: trial ${best.number}` : "No best trial yet"),
    facts(Object.entries(best?.config ?? {}).map(([name, value]) => [name, setting(value)])),
    rows.length > 0 && [head("Stopped early"), facts(rows.map(([where, n]) => [where, plural(n, "trial")]))],
  ];
}

export class SearchView {
  #title = html("div", { class: "title" });
  #stats = html("dl", { class: "card stats" });
  #curves = new Chart();
  #verdict = html("section", { class: "card" });
  #against = html("h2");
  #grid = html("div", { class: "grid small" });
  #settings = [];
  #table;

  constructor(refresh) {
    this.#table = new TrialTable(refresh);
    this.query = this.#table.query;
    this.element = html("div", { class: "stack" }, this.#title, this.#stats,
      html("div", { class: "lead tall" }, this.#curves.element, this.#verdict), this.#against, this.#grid, this.#table.element);
  }

  update([{ name, modified, data }]) {
    const search = { ...data, modified };
    fill(this.#title,
      html("h1", {}, label(name)),
      html("span", { class: "soft" }, [search.scheduler, `updated ${ago(modified)}`].filter(Boolean).join(" · ")));
    fill(this.#stats, stats(search));
    fill(this.#verdict, verdict(search));
    this.#curves.draw(curvesChart(search));

    const specs = search.settings.map((s) => settingChart(search, s)).filter(Boolean);
    if (specs.length !== this.#settings.length) {
      this.#settings = specs.map(() => new Chart());
      this.#grid.replaceChildren(...this.#settings.map((c) => c.element));
    }
    specs.forEach((spec, i) => this.#settings[i].draw(spec));
    this.#against.hidden = this.#grid.hidden = specs.length === 0;
    fill(this.#against, `Best ${metricName(search)} against each setting`);
    this.#table.update(search);
  }
}
