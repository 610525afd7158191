// The view of some training runs, overlaid.
import { Chart } from "../web/chart.js";
import { fill, html } from "../web/dom.js";
import { ago, count, measure, percent, shortPercent } from "../web/format.js";
import { swatch } from "../web/parts.js";
import { runColors } from "./selection.js";

const share = { tick: shortPercent, format: percent };
const panels = [
  { key: "loss", title: "Training loss", loss: true },
  { key: "val_loss", title: "Validation loss", loss: true, validation: true },
  { key: "train_accuracy", title: "Training accuracy", y: share },
  { key: "accuracy", title: "Validation accuracy", y: share, validation: true },
  { key: "lr", title: "Learning rate", y: { zero: true } },
  { key: "images_per_s", title: "Images a second", y: { zero: true } },
];

const columns = [
  ["Epoch", (d) => count(d.epoch)],
  ["Step", (d) => count(d.step)],
  ["Loss", (d) => measure(d.last.loss)],
  ["Accuracy", (d) => percent(d.last.train_accuracy)],
  ["Val. loss", (d) => measure(d.last.val_loss)],
  ["Val. accuracy", (d) => percent(d.last.accuracy)],
  ["Val. top 5", (d) => percent(d.last.top5)],
  ["Images/s", (d) => count(d.last.images_per_s)],
];

function table(runs) {
  return [
    html("tr", {}, html("th", { scope: "col" }, "Run"), columns.map(([name]) => html("th", { scope: "col", class: "number" }, name))),
    runs.map((run, i) => html("tr", {},
      html("td", {}, swatch(runColors[i]), run.name),
      columns.map(([, value]) => html("td", { class: "number" }, value(run.data))))),
  ];
}

export class RunsView {
  query = { log: false };
  #title = html("div", { class: "title" });
  #table = html("tbody");
  #charts = panels.map(() => new Chart());
  #refresh;
  element = html("div", { class: "stack" }, this.#title,
    html("section", { class: "card summary" }, html("div", { class: "scroll" }, html("table", {}, this.#table))),
    html("div", { class: "grid" }, this.#charts.map((c) => c.element)));

  constructor(refresh) {
    this.#refresh = refresh;
  }

  update(runs) {
    const onclick = () => {
      this.query.log = !this.query.log;
      this.#refresh();
    };
    fill(this.#title,
      html("h1", {}, runs.length === 1 ? runs[0].name : `${runs.length} runs`),
      html("span", { class: "soft" }, `updated ${ago(Math.max(...runs.map((r) => Date.parse(r.modified))))}`),
      html("div", { class: "controls" },
        html("button", { class: "button", "aria-pressed": String(this.query.log), "data-key": "log", onclick }, "Log scale for loss")));
    fill(this.#table, table(runs));

    const range = [0, Math.max(1, ...runs.map((r) => r.data.step ?? 0))];
    panels.forEach((panel, i) => this.#charts[i].draw({
      title: panel.title,
      x: { range, integer: true, label: "Step", format: (step) => `Step ${count(step)}` },
      y: panel.loss ? { log: this.query.log } : panel.y,
      series: runs.map((run, r) => {
        const points = run.data.curves[panel.key] ?? [];
        return { name: run.name, color: runColors[r], points, dots: panel.validation && points.length <= 20 };
      }),
      blank: panel.validation ? "A run with --val reports this after each epoch." : "Nothing has been logged yet.",
    }));
  }
}
