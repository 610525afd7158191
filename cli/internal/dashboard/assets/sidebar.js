// The list of models with their nights, of other searches, and of runs.
import { fill, html } from "../web/dom.js";
import { ago, count, date, plural } from "../web/format.js";
import { label, lineage } from "./nights.js";
import { link, runColors } from "./selection.js";

const most = 50;
const mostNights = 5; // of each model, whose history has the rest
const filter = document.getElementById("filter");

function overlayBox(entry, chosen) {
  const runs = chosen.filter((e) => e.kind === "run").map((e) => e.name);
  const index = runs.indexOf(entry.name);
  const next = link("run", index < 0 ? [...runs, entry.name] : runs.toSpliced(index, 1));
  return html("input", {
    type: "checkbox", class: runColors[index], checked: index >= 0, value: next, "data-key": `overlay ${entry.name}`,
    disabled: index < 0 && runs.length === runColors.length, title: "Overlay", "aria-label": `Overlay ${entry.name}`,
    onclick: (event) => {
      event.preventDefault(); // the fragment decides what is ticked
      location.hash = next;
    },
  });
}

function item(e, chosen) {
  const [text, note] = e.nights ? [e.name, `History of ${plural(e.nights.length, "night")}`]
    : e.night ? [date(e.night.began), lineage(e.night)]
    : [e.name, ago(e.modified)];
  const attributes = {
    href: link(e.kind, [e.name]), "aria-current": chosen.includes(e) && "true", "data-key": `${e.kind} ${e.name}`,
  };
  return [
    html("div", { class: e.night ? "entry night" : "entry" },
      html("a", attributes, text, html("small", {}, note)),
      e.kind === "run" && overlayBox(e, chosen)),
    e.nights?.filter((night, i) => i < mostNights || chosen.includes(night)).map((night) => item(night, chosen)),
  ];
}

function section(title, entries, chosen) {
  if (entries.length === 0) return null;
  const shown = entries.filter((e, i) => i < most || chosen.includes(e));
  const more = entries.length - shown.length;
  return [
    html("h2", {}, title),
    shown.map((e) => item(e, chosen)),
    more > 0 && html("p", {}, `${count(more)} older: filter to find one`),
  ];
}

export function drawSidebar(entries, chosen) {
  document.querySelector("aside").hidden = entries.length < (chosen.length > 0 ? 2 : 1);
  filter.hidden = entries.length <= 10 && !filter.value;
  const matches = entries.filter((e) => !e.night && label(e).toLowerCase().includes(filter.value.toLowerCase()));
  const sections = { model: "Models", search: "Searches", run: "Training runs" };
  fill(document.getElementById("entries"),
    Object.entries(sections).map(([kind, title]) => section(title, matches.filter((e) => e.kind === kind), chosen)),
    matches.length === 0 && html("p", {}, "No name matches."));
}
