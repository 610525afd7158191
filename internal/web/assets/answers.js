// A classifier's latest answers, beside those of its validation rows.
import { html } from "./dom.js";
import { percent, plural, shortPercent } from "./format.js";
import { badge, bar, head, notice, swatch } from "./parts.js";

const sides = [["live", "Live", "c0"], ["validation", "Validation", "grey"]];
const points = (share) => `${Math.round(100 * share)} points`;
const apart = (gap) => gap.distance > gap.limit;

// driftNotice is for the top of the page.
export function driftNotice(answers) {
  if (!answers?.verdict?.drifted) return null;
  const { live, validation, verdict, classes } = answers;
  const risen = classes.filter((c) => c.class !== "other").reduce((a, b) => (b.live - b.validation > a.live - a.validation ? b : a));
  return notice([
    "The answers have drifted from those on the validation rows, so the model may be meeting a new kind of image.",
    apart(verdict.classes) && ` ${risen.label} is ${percent(risen.live)} of them, against ${percent(risen.validation)}.`,
    apart(verdict.confidence) && ` Their mean confidence is ${percent(live.confidence)}, against ${percent(validation.confidence)}.`,
  ]);
}

function summary({ live, validation, verdict, min_rows: least }) {
  const latest = `The latest ${plural(live.rows, "answer")}`;
  if (validation.rows === 0) {
    return `${live.rows > 0 ? latest : "No answers yet"}. This model has no record of its validation rows, so drift cannot be judged. ` +
      "Training with --val makes one, as do gaggle tune --data and gaggle models quantize --data.";
  }
  const rows = plural(validation.rows, "validation row");
  if (!verdict) return `${live.rows > 0 ? `${latest}, beside` : "No answers yet, and"} ${rows}. Drift is judged from ${least} answers.`;
  const gap = (name, { distance, limit }) => `${name} by ${points(distance)}, where over ${Math.round(100 * limit)} is drift`;
  return `${latest}, beside ${rows}. ${gap("Their classes differ", verdict.classes)}; ${gap("their confidence", verdict.confidence)}.`;
}

// shares lists names, each with a bar for each side that has rows.
function shares(title, answers, lines) {
  const shown = sides.filter(([side]) => answers[side].rows > 0);
  const most = Math.max(...lines.flatMap((line) => shown.map(([side]) => line[side]))) || 1;
  return html("div", {}, html("h3", {}, title), html("div", { class: "shares" }, lines.map((line) => [
    html("span", {}, line.name),
    html("div", {}, shown.map(([side, name, color]) =>
      html("div", { class: `share ${color}`, title: name }, bar(line[side] / most), html("span", {}, percent(line[side]))))),
  ])));
}

export function answersCard(answers) {
  const { live, validation, verdict, band_ends: ends } = answers;
  const classes = answers.classes.map((c) => ({ ...c, name: c.class === "other" ? "All the others" : c.label }));
  const bands = ends.map((end, i) => ({
    name: `${Math.round(100 * (ends[i - 1] ?? 0))} to ${shortPercent(end)}`, live: live.bands[i], validation: validation.bands?.[i],
  }));
  const shown = sides.filter(([side]) => answers[side].rows > 0);
  const means = shown.map(([side, name]) => `${percent(answers[side].confidence)} ${name.toLowerCase()}`).join(", ");
  return [
    head(["Answers ", verdict && (verdict.drifted ? badge("Drifted", "c4") : badge("Steady", "c2"))],
      html("div", { class: "legend" }, shown.map(([, name, color]) => html("span", {}, swatch(color), name)))),
    html("p", { class: "soft" }, summary(answers)),
    shown.length > 0 && html("div", { class: "grid" },
      shares("By class", answers, classes), shares(`By confidence (mean ${means})`, answers, bands.toReversed())),
  ];
}
