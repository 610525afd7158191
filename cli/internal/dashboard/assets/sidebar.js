// The list of searches and runs.
import { fill, html } from "../web/dom.js";
import { ago, count } from "../web/format.js";
import { label, link, runColors } from "./selection.js";

const most = 50;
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

function section(title, entries, chosen) {
  if (entries.length === 0) return null;
  const shown = entries.filter((e, i) => i < most || chosen.includes(e));
  return [
    html("h2", {}, title),
    shown.map((e) => html("div", { class: "entry" },
      html("a", { href: link(e.kind, [e.name]), "aria-current": chosen.includes(e) && "true", "data-key": `${e.kind} ${e.name}` },
        label(e.name), html("small", {}, ago(e.modified))),
      e.kind === "run" && overlayBox(e, chosen))),
    entries.length > shown.length && html("p", {}, `${count(entries.length - shown.length)} older: filter to find one`),
  ];
}

export function drawSidebar(entries, chosen) {
  document.querySelector("aside").hidden = entries.length < 2;
  filter.hidden = entries.length <= 10 && !filter.value;
  const matches = entries.filter((e) => e.name.toLowerCase().includes(filter.value.toLowerCase()));
  fill(document.getElementById("entries"),
    section("Searches", matches.filter((e) => e.kind === "search"), chosen),
    section("Training runs", matches.filter((e) => e.kind === "run"), chosen),
    matches.length === 0 && html("p", {}, "No name matches."));
}
