// The dashboard: it follows the index, and whatever is selected in it.
import { fill, html, mount } from "../web/dom.js";
import { plural } from "../web/format.js";
import { empty, notice } from "../web/parts.js";
import { poll } from "../web/poll.js";
import { askForToken, authorized } from "../web/token.js";
import { HistoryView, label, models } from "./nights.js";
import { RunsView } from "./runs.js";
import { SearchView } from "./search.js";
import { selection, steady } from "./selection.js";
import { drawSidebar } from "./sidebar.js";

const views = { run: RunsView, search: SearchView, model: HistoryView };
const main = document.getElementById("view");
const notes = document.getElementById("notes");
const nothing = empty("No runs or searches yet",
  "They appear here as soon as they start, in or below the folders that this dashboard watches.",
  html("code", {}, "gaggle train --data sample --val sample --out DIR/first"),
  html("code", {}, "gaggle tune --data sample --model-dir DIR"));
let view, viewKey, drawn;

const absence = ([kind, name]) => `There is no ${kind} named ${name}`;

function notesOf(entry) {
  const { problem, skipped, progress } = entry;
  return [
    problem && notice(problem),
    skipped > 0 && notice(`${label(entry)}: skipped ${plural(skipped, "damaged line")}.`),
    progress < 1 && html("p", { class: "soft" }, `Reading ${label(entry)}: ${Math.floor(100 * progress)}%`),
  ];
}

// read adds its file's snapshot to an entry. A model has no file: the index has all its nights.
async function read(entry, query) {
  if (entry.kind === "model") return entry;
  return { ...entry, ...await authorized(`api/${entry.kind}?${new URLSearchParams({ name: entry.name, ...query })}`) };
}

async function update() {
  const { server, entries: found } = await authorized("api/index");
  const entries = [...steady(found), ...models(found)];
  Object.assign(document.getElementById("server"), { hidden: !server, href: server });
  const { chosen, missing } = selection(entries);
  drawSidebar(entries, chosen);
  if (chosen.length === 0) {
    viewKey = undefined;
    fill(notes);
    return fill(main, missing.length === 0 ? nothing
      : empty(absence(missing[0]), "It may have been moved or removed. If it has yet to start, it will appear here."));
  }

  const { kind, name } = chosen[0];
  const key = kind === "run" ? kind : `${kind} ${name}`;
  if (key !== viewKey) [view, viewKey, drawn] = [new views[kind](), key];
  const hash = location.hash;
  const shown = await Promise.all(chosen.map((entry) => read(entry, view.query)));
  if (hash !== location.hash) return "again";
  fill(notes, missing.map((m) => notice(`${absence(m)}.`)), shown.map(notesOf));
  mount(main, view.element);

  // Drawing is the costly part, so it waits for news, or for the minute that dates what is shown.
  const state = JSON.stringify([shown, hash, Math.floor(Date.now() / 60e3)]);
  if (state !== drawn) view.update(shown);
  drawn = state;
  return shown.some((entry) => entry.progress < 1) && "again";
}

const refresh = poll(() => update().catch((error) => {
  if (error.status !== 401) throw error;
  viewKey = undefined;
  drawSidebar([], []);
  fill(notes);
  askForToken(main, refresh);
  return "locked";
}));
addEventListener("hashchange", refresh);
document.getElementById("filter").addEventListener("input", refresh);
