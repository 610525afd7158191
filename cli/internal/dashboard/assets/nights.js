// The searches of a registry, named as nights, and the view of one model's nights.
import { Chart } from "../web/chart.js";
import { fill, html } from "../web/dom.js";
import { count, date, plural, tellingApart } from "../web/format.js";
import { head } from "../web/parts.js";
import { cell, column, exact, figure, rowsCard, stateBadge, stateColor, stateName } from "./parts.js";
import { link } from "./selection.js";

export const label = ({ name, night }) => (night ? `${night.model}, ${date(night.began)}` : name);

const start = ({ from, scratch }) => (from ? `version ${from}` : scratch ? "scratch" : "trained weights");

// outcome is what became of a night's version or, while it has none, the state of its search.
export const outcome = (night) => night.fate ?? night.state;

export function lineage(night) {
  const none = night.state === "running" ? "…" : "no version";
  return `${stateName(start(night))} → ${night.version ? `version ${night.version}` : none}`;
}

// models returns an entry for each model that has nights, with those, newest first.
export function models(entries) {
  const nights = entries.filter((e) => e.night)
    .sort(({ night: a }, { night: b }) => Date.parse(b.began) - Date.parse(a.began) || b.version - a.version);
  return [...Map.groupBy(nights, (e) => e.night.model)].map(([name, nights]) => ({ kind: "model", name, nights }));
}

function chart(entries) {
  const nights = entries.map((e) => e.night).filter((n) => n.score != null).reverse();
  const point = (night) => [Date.parse(night.began), night.score];
  return {
    title: "Each night's best score, on its own validation rows",
    x: { time: true },
    y: {},
    series: [
      { color: "grey", style: "faint", points: nights.map(point) },
      ...nights.map((night) => ({
        color: stateColor(outcome(night)),
        end: night.fate === "live" ? "ring" : "dot",
        loose: true,
        points: [point(night)],
        describe: () => [date(night.began), [lineage(night), ""], [night.metric, exact(night.score)]],
      })),
    ],
    legend: [...new Set(nights.map(outcome))].map((state) => [stateName(state), stateColor(state)]),
    blank: "No trial has reported yet.",
  };
}

function table(entries) {
  const format = tellingApart(entries.map((e) => e.night.score));
  return [
    html("tr", {}, ["Night", "From", "To", "Outcome"].map((name) => column(name)),
      column("Best score", "number"), column("Trials", "number"), column("Why it was refused")),
    entries.map(({ name, night }) => html("tr", { class: night.fate === "live" && "chosen" },
      html("td", {}, html("a", { class: "link", href: link("search", [name]), "data-key": name }, date(night.began))),
      cell("From", stateName(start(night))),
      cell("To", night.version ? `Version ${night.version}` : "–"),
      html("td", {}, stateBadge(outcome(night))),
      cell("Best score", figure(night.score, format), "number"),
      cell("Trials", count(night.trials), "number"),
      html("td", { class: "wide soft" }, night.reasons?.map((reason) => html("p", {}, reason))))),
  ];
}

export class HistoryView {
  #title = html("div", { class: "title" });
  #chart = new Chart();
  #rows = html("tbody");
  element = html("div", { class: "stack" }, this.#title, this.#chart.element, rowsCard(this.#rows, head("Nights")));

  update([{ name, nights }]) {
    fill(this.#title, html("h1", {}, name), html("span", { class: "soft" }, plural(nights.length, "night")));
    this.#chart.draw(chart(nights));
    fill(this.#rows, table(nights));
  }
}
