// The view of one model.
import { answersCard, driftNotice } from "./answers.js";
import { Chart } from "./chart.js";
import { Classifier } from "./classify.js";
import { curlLine } from "./curl.js";
import { fill, html } from "./dom.js";
import { ago, count, percent } from "./format.js";
import { head, notice, stat } from "./parts.js";
import { trafficCharts, trafficStats } from "./traffic.js";
import { accuracyChart, Versions } from "./versions.js";

// isScored reports whether accuracy means anything for a model, as it does unless it is known to be no classifier.
const isScored = (model) => model.classes !== 0;

function versionStats(model) {
  const live = model.versions.find((v) => v.version === model.version);
  return [
    stat("Live version", model.version || "None", Date.parse(live?.published) > 0 && `published ${ago(live.published)}`),
    isScored(model) && stat("Accuracy", percent(live?.accuracy), live?.day != null && `on day ${live.day}`),
  ];
}

function signatureRows(model) {
  const row = (role) => ({ name, datatype, shape }) => html("tr", {},
    html("td", { class: "soft" }, role), html("td", { class: "name" }, name), html("td", {}, datatype),
    html("td", { class: "name" }, shape.map((size) => (size < 0 ? "any" : size)).join(" × ") || "scalar"));
  return [
    html("tr", {}, ["Role", "Name", "Type", "Shape"].map((name) => html("th", { scope: "col" }, name))),
    (model.inputs ?? []).map(row("Input")),
    (model.outputs ?? []).map(row("Output")),
  ];
}

export class ModelView {
  #top = html("div", { class: "stack" });
  #stats = html("dl", { class: "card stats" });
  #charts = [new Chart(), new Chart(), new Chart()];
  #answers = html("section", { class: "card answers" });
  #signature = html("tbody");
  #curl = html("code", { id: "curl", tabindex: 0 });
  #usage = html("div", { class: "grid" },
    html("section", { class: "card" }, head("Inputs and outputs"), html("div", { class: "scroll" }, html("table", {}, this.#signature))),
    html("section", { class: "card" }, head("From a terminal"), this.#curl));
  #versions;

  constructor(name) {
    this.name = name;
    this.classifier = new Classifier(name);
    this.#versions = new Versions(name);
    this.element = html("div", { class: "stack" }, this.#top, this.#stats,
      html("div", { class: "grid" }, this.#charts.map((c) => c.element), this.classifier.element),
      this.#answers, this.#usage, this.#versions.element);
  }

  update(model, strays) {
    const facts = [model.architecture, model.precision, model.classes ? `${count(model.classes)} classes` : model.kind, model.input?.join(" × ")];
    fill(this.#top,
      html("div", { class: "title" }, html("h1", {}, model.name), html("span", { class: "soft" }, facts.filter(Boolean).join(" · "))),
      model.problem ? notice(model.problem) : null, driftNotice(model.answers));
    fill(this.#stats, versionStats(model), trafficStats(model, strays));
    [...trafficCharts(model.history), accuracyChart(model)].forEach((spec, i) => this.#charts[i].draw(spec));
    this.#charts[2].element.hidden = !isScored(model) || model.single;
    this.classifier.update(model);
    this.#answers.hidden = !model.answers;
    fill(this.#answers, model.answers && answersCard(model.answers));
    this.#usage.hidden = !model.version;
    fill(this.#signature, signatureRows(model));
    fill(this.#curl, model.version ? curlLine(model) : null);
    this.#versions.update(model);
  }
}
