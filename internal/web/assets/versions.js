// A model's versions, as a chart and as a table, and the figures of one of them by class.
import { fill, html } from "./dom.js";
import { count, date, percent, plural, shortPercent } from "./format.js";
import { badge, head, notice, pairs } from "./parts.js";
import { authorized } from "./token.js";

export function accuracyChart(model) {
  const scored = model.versions.filter((v) => v.accuracy != null);
  const byDay = scored.every((v) => v.day != null);
  const x = (v) => (byDay ? v.day : Date.parse(v.published));
  const shown = scored.filter((v) => byDay || x(v) > 0).sort((a, b) => x(a) - x(b));
  const series = (versions, look) => ({
    ...look,
    points: versions.map((v) => [x(v), v.accuracy]),
    describe: (i) => {
      const v = versions[i];
      return [`Version ${v.version}`, ["Accuracy", percent(v.accuracy)], byDay ? ["Day", v.day] : ["Published", date(v.published)]];
    },
  });
  const live = shown.filter((v) => v.version === model.version);
  return {
    title: byDay ? "Accuracy by day" : "Accuracy by date of publication",
    x: byDay ? { integer: true, tick: (day) => `Day ${day}` } : { time: true },
    y: { tick: shortPercent },
    series: [series(shown, { color: "c0", dots: true }), series(live, { color: "c2", end: "ring" })],
    legend: live.length ? [["Live version", "c2"]] : [],
    blank: "No version has a recorded accuracy.",
  };
}

function state(v, live) {
  if (v.version === live) return [badge(v.pinned ? "Live, pinned" : "Live", "c2"), v.error && [" ", badge("Damaged", "c4")]];
  if (v.error) return badge("Damaged", "c4");
  if (v.rolled_back) return badge("Rolled back", "c1");
  return v.reasons ? badge("Not promoted", "grey") : html("span", { class: "soft" }, "Stored");
}

// why says what became of a version when it was stored.
function why({ version, reasons, gate }, model) {
  if (reasons) return `${version === model.version ? "Promoted by hand, though" : "Not promoted:"} ${reasons.join("; ")}.`;
  if (!gate?.previous) return version === 1 ? "Promoted as the first version." : "No comparison is recorded.";
  const { previous } = gate;
  const lost = (key) => gate[key] < previous[key];
  const [key, name] = lost("accuracy") && !lost("balanced_accuracy") ? ["balanced_accuracy", "balanced accuracy"] : ["accuracy", "accuracy"];
  return `${lost(key) ? "Promoted by force" : "Promoted"}: its ${name} was ${percent(gate[key])}, and version ` +
    `${gate.previous_version}'s ${percent(previous[key])}, on the same ${plural(gate.samples, "row")}.`;
}

const cell = (kind, ...content) => html("td", { class: kind }, content);
const heading = (name, kind) => html("th", { scope: "col", class: kind }, name);
const table = (rows) => html("div", { class: "scroll" }, html("table", {}, rows));

function classRows({ classes = [], previous, previous_version: version }) {
  const before = previous?.classes?.length === classes.length && previous.classes;
  const figures = (c) => [cell("number", percent(c.recall)), cell("number", percent(c.precision))];
  return html("tbody", {},
    html("tr", {}, heading("Class"), ["Rows", "Recall", "Precision"].map((name) => heading(name, "number")),
      before && [`Version ${version}'s recall`, "Its precision"].map((name) => heading(name, "number"))),
    classes.map((c, i) => html("tr", {}, cell("name", c.name), cell("number", count(c.samples)), figures(c), before && figures(before[i]))));
}

export class Versions {
  #name;
  #model;
  #chosen; // the number that was clicked; until then, the live one is shown
  #shown; // identifies the version whose figures have been asked for
  #rows = html("tbody");
  #figures = html("section", { class: "card figures" });
  #list = html("section", { class: "card" }, head("Versions"), table(this.#rows));
  element = html("div", { class: "stack" }, this.#list, this.#figures);

  constructor(name) {
    this.#name = name;
  }

  update(model) {
    this.#model = model;
    const numbered = (number) => model.versions.find((v) => v.version === number);
    const scored = model.classes !== 0;
    const chosen = scored && (numbered(this.#chosen) ?? numbered(model.version));
    this.#list.hidden = model.single || model.versions.length === 0;
    fill(this.#rows,
      html("tr", {}, heading("Version"), heading("State"), heading("Why"), heading("Accuracy", "number"), heading("Precision"),
        heading("Day", "number"), heading("Published"), heading("Settings")),
      model.versions.toReversed().map((v) => this.#row(v, scored, v === chosen)));
    this.#figures.hidden = !chosen;
    if (chosen) this.#showFigures(chosen);
  }

  #row(v, scored, isChosen) {
    const onclick = () => {
      this.#chosen = v.version;
      this.update(this.#model);
    };
    const button = { class: "button", onclick, "aria-pressed": String(isChosen), "data-key": v.version, title: "Show its figures by class" };
    return html("tr", { class: v.version === this.#model.version && "chosen" },
      cell(null, scored ? html("button", button, v.version) : v.version),
      cell(null, state(v, this.#model.version)),
      v.error ? cell("text bad", v.error) : cell("text", why(v, this.#model)),
      cell("number", percent(v.accuracy)),
      cell(null, v.precision),
      cell("number", count(v.day)),
      cell("soft", date(v.published)),
      cell("text", pairs(v.config)));
  }

  async #showFigures(v) {
    const key = JSON.stringify(v);
    if (key === this.#shown) return;
    this.#shown = key;
    let figures, problem;
    try {
      figures = await authorized(`_/classes/${this.#name}/${v.version}`);
    } catch (error) {
      problem = notice(error.message);
    }
    if (key !== this.#shown) return;
    if (problem) this.#shown = null; // so that the next update asks again
    const rows = figures && `On ${plural(figures.samples, "row")} ${v.gate ? "at the gate" : "of validation"}`;
    fill(this.#figures, head(`Version ${v.version} by class`, html("span", { class: "legend" }, rows)),
      problem ?? (figures ? table(classRows(figures)) : html("p", { class: "soft" }, "It has no recorded figures. gaggle eval gives them.")));
  }
}
