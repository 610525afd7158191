// The dashboard: it follows the index, and whatever is selected in it.
import { fill, html, mount } from "../web/dom.js";
import { plural } from "../web/format.js";
import { empty, notice } from "../web/parts.js";
import { poll, request } from "../web/poll.js";
import { RunsView } from "./runs.js";
import { SearchView } from "./search.js";
import { label, selection, steady } from "./selection.js";
import { drawSidebar } from "./sidebar.js";

const main = document.getElementById("view");
const nothing = empty("No runs or searches yet", "They appear here as soon as they start, in or below the folders that this dashboard watches.",
  html("code", {}, "gaggle train --data sample --val sample --out DIR/first"),
  html("code", {}, "gaggle tune --data sample --model-dir DIR"));
let view, viewKey, drawn;

function notes({ name, problem, skipped, progress }) {
  return [
    problem && notice(problem),
    skipped > 0 && notice(`${label(name)}: skipped ${plural(skipped, "damaged line")}.`),
    progress < 1 && html("p", { class: "soft" }, `Reading ${label(name)}: ${Math.floor(100 * progress)}%`),
  ];
}

const refresh = poll(async () => {
  const { server, entries: found } = await request("api/index");
  const entries = steady(found);
  Object.assign(document.getElementById("server"), { hidden: !server, href: server });
  const chosen = selection(entries);
  drawSidebar(entries, chosen);
  if (chosen.length === 0) {
    fill(document.getElementById("notes"));
    return mount(main, nothing);
  }

  const { kind, name } = chosen[0];
  const key = kind === "run" ? kind : `${kind} ${name}`;
  if (key !== viewKey) [view, viewKey, drawn] = [kind === "run" ? new RunsView(refresh) : new SearchView(refresh), key];
  const read = await Promise.all(chosen.map(async (e) =>
    ({ ...e, ...await request(`api/${kind}?${new URLSearchParams({ name: e.name, ...view.query })}`) })));
  fill(document.getElementById("notes"), read.map(notes));
  mount(main, view.element);

  // Drawing is the costly part, so it waits for news, or for the minute that dates what is shown.
  const state = JSON.stringify([read.map((r) => [r.name, r.modified, r.offset]), view.query, Math.floor(Date.now() / 60e3)]);
  if (state !== drawn) view.update(read);
  drawn = state;
  return read.some((r) => r.progress < 1) && "again";
});
addEventListener("hashchange", refresh);
document.getElementById("filter").addEventListener("input", refresh);
