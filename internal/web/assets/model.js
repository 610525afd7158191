// The view of one model.
import { Chart } from "./chart.js";
import { Classifier } from "./classify.js";
import { fill, html } from "./dom.js";
import { ago, count, latency, percent, plural } from "./format.js";
import { head, notice, stat } from "./parts.js";
import { accuracyChart, versionRows } from "./versions.js";

function trafficCharts(history) {
  const secondsAgo = {
    range: [-Math.max(Math.ceil(history.length / 20) * 20, 20), 0],
    tick: (s) => (s === 0 ? "now" : `−${-s} s`),
    format: (s) => (s === 0 ? "Now" : `${-s} s ago`),
  };
  const points = (value) => history.map((h) => [h.time - history.at(-1).time, value(h)]).filter(([s]) => s >= secondsAgo.range[0]);
  const busy = history.some((h) => h.rate > 0);
  const blank = "No requests in the last two minutes.";
  const quantile = (name, key, color) => ({ name, color, points: points((h) => h[key] || null) });
  return [{
    title: "Requests a second", x: secondsAgo, y: { zero: true, integer: true, format: count }, blank,
    series: busy ? [{ name: "Requests", color: "c0", area: true, points: points((h) => h.rate) }] : [],
  }, {
    title: "Latency", x: secondsAgo, y: { zero: true, tick: latency, format: latency }, blank,
    series: [quantile("99th percentile", "p99", "c1"), quantile("Median", "p50", "c0")],
    legend: [["Median", "c0"], ["99th percentile", "c1"]],
  }];
}

// isScored reports whether accuracy means anything for a model, as it does unless it is known to be no classifier.
const isScored = (model) => model.classes !== 0;

function stats(model, history) {
  const live = model.versions?.find((v) => v.version === model.version);
  const now = history.at(-1);
  const timed = history.findLast((h) => h.p50 > 0);
  return [
    stat("Live version", model.version || "None", Date.parse(live?.published) > 0 && `published ${ago(live.published)}`),
    isScored(model) && stat("Accuracy", percent(live?.accuracy), live?.day != null && `on day ${live.day}`),
    stat("Requests/s", count(now?.rate ?? 0), `${count(model.queued)} queued`),
    stat("Median latency", latency(timed?.p50), timed && `99% within ${latency(timed.p99)}`),
    stat("Requests", count(model.requests), html("span", { class: model.failures > 0 && "bad" }, plural(model.failures, "failure"))),
  ];
}

function signatureRows(model) {
  const row = (role) => ({ name, datatype, shape }) => html("tr", {},
    html("td", { class: "soft" }, role), html("td", { class: "wide" }, name), html("td", {}, datatype),
    html("td", {}, shape.map((size) => (size < 0 ? "any" : size)).join(" × ") || "scalar"));
  return [
    html("tr", {}, ["Role", "Name", "Type", "Shape"].map((name) => html("th", { scope: "col" }, name))),
    (model.inputs ?? []).map(row("Input")),
    (model.outputs ?? []).map(row("Output")),
  ];
}

const tableCard = (title, body, ...more) =>
  html("section", { class: "card" }, head(title, more), html("div", { class: "scroll" }, html("table", {}, body)));

export class ModelView {
  #top = html("div", { class: "stack" });
  #stats = html("dl", { class: "card stats" });
  #charts = [new Chart(), new Chart(), new Chart()];
  #signature = html("tbody");
  #versions = html("tbody");

  constructor(name) {
    this.name = name;
    this.classifier = new Classifier(name);
    this.element = html("div", { class: "stack" }, this.#top, this.#stats,
      html("div", { class: "grid" }, this.#charts.map((c) => c.element), this.classifier.element),
      tableCard("Inputs and outputs", this.#signature, html("code", { class: "route" }, `POST /v2/models/${name}/infer`)),
      tableCard("Versions", this.#versions));
  }

  update(model) {
    const history = model.history ?? [];
    const facts = [model.architecture, model.classes ? `${count(model.classes)} classes` : model.kind, model.input?.join(" × ")];
    fill(this.#top,
      html("div", { class: "title" }, html("h1", {}, model.name), html("span", { class: "soft" }, facts.filter(Boolean).join(" · "))),
      model.problem ? notice(model.problem) : null);
    fill(this.#stats, stats(model, history));
    [...trafficCharts(history), accuracyChart(model)].forEach((spec, i) => this.#charts[i].draw(spec));
    this.#charts[2].element.hidden = !isScored(model);
    this.classifier.element.hidden = Boolean(model.version) && !model.input;
    fill(this.#signature, signatureRows(model));
    fill(this.#versions, versionRows(model));
  }
}
