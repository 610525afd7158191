// The view of some training runs, overlaid.
import { Chart } from "../web/chart.js";
import { fill, html } from "../web/dom.js";
import { ago, count, percent, shortPercent, tellingApart } from "../web/format.js";
import { head, swatch } from "../web/parts.js";
import { cell, column, facts, figure, rowsCard, stateBadge, toggle } from "./parts.js";
import { choose, option, runColors } from "./selection.js";

const share = { tick: shortPercent, format: percent };
const panels = [
  { key: "loss", title: "Training loss", loss: true },
  { key: "val_loss", title: "Validation loss", loss: true, validation: true },
  { key: "train_accuracy", title: "Training accuracy", y: share },
  { key: "accuracy", title: "Validation accuracy", y: share, validation: true },
  { key: "lr", title: "Learning rate", y: { zero: true } },
  { key: "images_per_s", title: "Images a second", y: { zero: true } },
];

// shares returns a format in percent that tells some shares apart.
function shares(values) {
  const format = tellingApart(values.map((v) => v == null ? v : 100 * v), { digits: 3 });
  return (v) => (v == null ? "–" : `${format(100 * v)}%`);
}

// Each column has a name, its value in a run's data, and what makes its format from all the runs' values.
const columns = [
  ["Epoch", (d) => d.epoch, () => count],
  ["Step", (d) => d.step, () => count],
  ["Loss", (d) => d.last.loss, tellingApart],
  ["Accuracy", (d) => d.last.train_accuracy, shares],
  ["Val. loss", (d) => d.last.val_loss, tellingApart],
  ["Val. accuracy", (d) => d.last.accuracy, shares],
  ["Val. top 5", (d) => d.last.top5, shares],
  ["Best epoch", (d) => d.best?.epochs, () => count],
  ["Its accuracy", (d) => d.best?.accuracy, shares],
  ["Images/s", (d) => d.last.images_per_s, () => count],
];

const runCell = (run, i) => html("td", { class: "run" }, swatch(runColors[i]), run.name);

function table(runs) {
  const formats = columns.map(([, value, format]) => format(runs.map((run) => value(run.data))));
  return [
    html("tr", {}, column("Run"), column("State"), columns.map(([name]) => column(name, "number"))),
    runs.map((run, i) => html("tr", {},
      runCell(run, i),
      html("td", {}, stateBadge(run.data.state)),
      columns.map(([name, value], c) => cell(name, figure(value(run.data), formats[c]), "number")))),
  ];
}

// settings shows all of one run's settings, or those in which several differ.
function settings(runs) {
  const card = (title, content) => html("section", { class: "card settings" }, head(title), content);
  const recorded = (run) => Object.keys(run.data.settings);
  const names = [...new Set(runs.flatMap(recorded))].sort();
  const text = (run, name) => run.data.settings[name] ?? "–";
  if (names.length === 0) {
    return card("Settings", html("p", { class: "soft" }, "A run records them with its first epoch or checkpoint."));
  }
  if (runs.length === 1) {
    return card("Settings", facts(names.map((name) => [name, html("span", { class: "copy" }, text(runs[0], name))])));
  }

  const known = runs.filter((run) => recorded(run).length > 0);
  const differing = names.filter((name) => new Set(known.map((run) => text(run, name))).size > 1);
  if (differing.length === 0) return card("Settings that differ", html("p", { class: "soft" }, "None is recorded."));
  return rowsCard(html("tbody", {},
    html("tr", {}, column("Run"), differing.map((name) => column(name))),
    runs.map((run, i) => html("tr", {}, runCell(run, i), differing.map((name) => cell(name, text(run, name))))),
  ), head("Settings that differ"));
}

export class RunsView {
  #title = html("div", { class: "title" });
  #table = html("tbody");
  #settings = html("div", { id: "settings" });
  #charts = panels.map(() => new Chart());
  element = html("div", { class: "stack" }, this.#title, rowsCard(this.#table), this.#settings,
    html("div", { class: "grid" }, this.#charts.map((c) => c.element)));

  update(runs) {
    const log = Boolean(option("log"));
    fill(this.#title,
      html("h1", {}, runs.length === 1 ? runs[0].name : `${runs.length} runs`),
      html("span", { class: "soft" }, `updated ${ago(Math.max(...runs.map((r) => Date.parse(r.modified))))}`),
      html("div", { class: "controls" }, toggle("Log scale for loss", log, () => choose({ log: !option("log") }))));
    fill(this.#table, table(runs));
    fill(this.#settings, settings(runs));

    const range = [0, Math.max(1, ...runs.map((r) => r.data.step ?? 0))];
    panels.forEach((panel, i) => this.#charts[i].draw({
      title: panel.title,
      x: { range, integer: true, label: "Step", format: (step) => `Step ${count(step)}` },
      y: panel.loss ? { log } : panel.y,
      series: runs.map((run, r) => {
        const points = run.data.curves[panel.key] ?? [];
        return { name: run.name, color: runColors[r], points, dots: panel.validation && points.length <= 20 };
      }),
      blank: panel.validation ? "A run with --val reports this after each epoch." : "Nothing has been logged yet.",
    }));
  }
}
