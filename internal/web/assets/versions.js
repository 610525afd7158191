// A model's versions, as a chart and as a table.
import { html } from "./dom.js";
import { count, date, percent, shortPercent } from "./format.js";
import { badge, pairs } from "./parts.js";

export function accuracyChart(model) {
  const scored = (model.versions ?? []).filter((v) => v.accuracy != null);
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
  if (v.version === live) return badge("Live", "c2");
  return v.error ? badge("Broken", "c4") : html("span", { class: "soft" }, "Stored");
}

export function versionRows(model) {
  const cell = (kind, ...content) => html("td", { class: kind }, content);
  return [
    html("tr", {}, ["Version", "State", "Accuracy", "Day", "Published", "Settings"].map((name, i) =>
      html("th", { scope: "col", class: (i === 2 || i === 3) && "number" }, name))),
    (model.versions ?? []).toReversed().map((v) => html("tr", { class: v.version === model.version && "chosen" },
      cell(null, v.version),
      cell(null, state(v, model.version)),
      cell("number", percent(v.accuracy)),
      cell("number", count(v.day)),
      cell("soft", date(v.published)),
      v.error ? cell("wide bad", v.error) : cell("wide", pairs(v.config)))),
  ];
}
