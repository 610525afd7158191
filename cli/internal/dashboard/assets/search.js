// The view of one search.
import { Chart } from "../web/chart.js";
import { fill, html } from "../web/dom.js";
import { ago, count, plural, tellingApart } from "../web/format.js";
import { bar, head, stat } from "../web/parts.js";
import { label, lineage, outcome } from "./nights.js";
import { OpenedTrial } from "./opened.js";
import { facts, figure, stateBadge, stateName, toggle } from "./parts.js";
import { choose, link, linkWith, option } from "./selection.js";
import { TrialTable } from "./table.js";
import { curvesChart, frontChart, metricName, metrics, settingChart, settingFormat } from "./trials.js";

const mostStops = 6;

// leaders returns the trials from which the best one's values must be told apart.
const leaders = (search) => search.drawn.slice(0, 10);

function title(entry) {
  const { night, modified, data } = entry;
  const notes = night ? [lineage(night)] : [];
  if (data.scheduler && data.scheduler !== "none") notes.push(data.scheduler);
  return [
    html("h1", {}, label(entry)),
    stateBadge(night ? outcome(night) : data.state),
    night && html("a", { class: "link", href: link("model", [night.model]), "data-key": "history" }, "All nights"),
    html("span", { class: night ? "soft line" : "soft" }, [...notes, `updated ${ago(modified)}`].join(" · ")),
    night?.reasons?.map((reason) => html("p", { class: "bad line" }, reason)),
  ];
}

function stats(search) {
  const { best, states, planned } = search;
  const state = (name) =>
    stat(stateName(name), count(states[name] ?? 0), planned > 0 && `of ${plural(planned, "trial")}`);
  const score = figure(best?.score, tellingApart(leaders(search).map((t) => t.score)));
  return [
    stat(`Best ${metricName(search)}`, score, `${search.minimize ? "lower" : "higher"} is better`),
    [states.interrupted ? "interrupted" : "running", "finished", "stopped", "failed"].map(state),
  ];
}

function verdict(search) {
  const { best, stops } = search;
  const setting = ([name, value]) => [name, figure(value, settingFormat(leaders(search).map((t) => t.config?.[name])))];
  const open = best && html("a", { class: "link", href: linkWith({ trial: best.number }), "data-key": "best" }, "Open");
  const rows = Object.entries(stops).map(([step, n]) => [`At step ${count(Number(step))}`, n]);
  if (rows.length > mostStops) rows.push(["Later", rows.splice(mostStops - 1).reduce((sum, [, n]) => sum + n, 0)]);
  return [
    head(best ? `Best: trial ${best.number}` : "No best trial yet", open),
    facts(Object.entries(best?.config ?? {}).map(setting)),
    rows.length > 0 && [head("Stopped early"), facts(rows.map(([where, n]) => [where, plural(n, "trial")]))],
  ];
}

// importance returns a chart of bars, or nothing while the settings explain nothing.
function importance(search) {
  const shares = Object.entries(search.importance).sort((a, b) => b[1] - a[1]);
  if (shares.length < 2 || shares[0][1] === 0) return null;
  const scored = (search.states.finished ?? 0) + (search.states.stopped ?? 0);
  const note = scored < 5 * shares.length ? `rough, from ${plural(scored, "trial")}` : "";
  return [
    head(`What mattered to ${metricName(search)}`, html("span", { class: "legend" }, note)),
    html("div", { class: "shares" }, shares.map(([name, share]) => [
      html("span", {}, name), bar(share), html("span", { class: "number soft" }, `${Math.round(100 * share)}%`),
    ])),
  ];
}

export class SearchView {
  #title = html("div", { class: "title" });
  #stats = html("dl", { class: "card stats" });
  #curves = new Chart();
  #verdict = html("section", { class: "card" });
  #front = new Chart();
  #axes = html("div", { class: "controls" });
  #importance = html("section", { class: "card", id: "importance" });
  #findings = html("div", { class: "findings tall" }, this.#front.element, this.#importance);
  #against = html("h2");
  #grid = html("div", { class: "grid small" });
  #settings = [];
  #table = new TrialTable();
  #opened = new OpenedTrial();
  element = html("div", { class: "stack" }, this.#title, this.#stats,
    html("div", { class: "lead tall" }, this.#curves.element, this.#verdict),
    this.#findings, this.#against, this.#grid, this.#table.element, this.#opened.element);

  constructor() {
    this.#front.element.append(this.#axes);
  }

  get query() {
    return Object.fromEntries(["sort", "reverse", "state", "page", "trial"].map((name) => [name, option(name)]));
  }

  update([entry]) {
    const search = entry.data;
    fill(this.#title, title(entry));
    fill(this.#stats, stats(search));
    fill(this.#verdict, verdict(search));
    this.#curves.draw(curvesChart(search));
    this.#drawFindings(search);
    this.#drawSettings(search);
    this.#table.update(search);
    this.#opened.update(search, Boolean(entry.night));
  }

  // drawFindings draws the importance, and the front as the first metric against one of the others.
  #drawFindings(search) {
    const [first, ...others] = metrics(search);
    const x = others.find((m) => m.name === option("against")) ?? others[0];
    fill(this.#importance, importance(search));
    this.#importance.hidden = !this.#importance.hasChildNodes();
    this.#front.element.hidden = !x;
    this.#findings.hidden = !x && this.#importance.hidden;
    if (!x) return;
    this.#front.draw(frontChart(search, x, first));
    fill(this.#axes, others.length > 1 && [
      html("span", { class: "soft" }, "Against"),
      others.map((m) => toggle(m.name, m === x, () => choose({ against: m.name }))),
    ]);
  }

  #drawSettings(search) {
    const specs = search.settings.map((s) => settingChart(search, s)).filter(Boolean);
    if (specs.length !== this.#settings.length) {
      this.#settings = specs.map(() => new Chart());
      this.#grid.replaceChildren(...this.#settings.map((c) => c.element));
    }
    specs.forEach((spec, i) => this.#settings[i].draw(spec));
    this.#against.hidden = this.#grid.hidden = specs.length === 0;
    fill(this.#against, `Best ${metricName(search)} against each setting`);
  }
}
