// What is shown, and how: one search, one model's nights, or some runs. The URL's fragment holds all of it, so that a
// view survives a reload, and can be shared.

export const runColors = ["c0", "c1", "c2", "c3", "c4", "c5", "c6"];

const kinds = ["run", "search", "model"];
const fragment = () => new URLSearchParams(location.hash.slice(1));

// option returns a choice of the view, such as its sorting, or "".
export const option = (name) => fragment().get(name) ?? "";

// link returns the fragment that selects some entries. Runs keep their scale.
export function link(kind, names) {
  const params = new URLSearchParams(names.map((name) => [kind, name]));
  if (kind === "run" && option("log")) params.set("log", "true");
  return `#${params}`;
}

// linkWith returns the fragment with some options changed. One that is empty, zero or false is left out.
export function linkWith(options) {
  const params = fragment();
  for (const [name, value] of Object.entries(options)) value ? params.set(name, value) : params.delete(name);
  return `#${params}`;
}

export function choose(options) {
  location.hash = linkWith(options);
}

const places = new Map();

// steady keeps entries in the order in which they were first seen, newest first.
// Otherwise those that are being written would trade places every second.
export function steady(entries) {
  const key = (e) => `${e.kind} ${e.name}`;
  for (const e of entries.toReversed()) if (!places.has(key(e))) places.set(key(e), places.size);
  return entries.toSorted((a, b) => places.get(key(b)) - places.get(key(a)));
}

// selection returns the entries that the fragment names, and the [kind, name] of those that are missing.
// If it names none, it is made to name the first.
export function selection(entries) {
  const named = () => [...fragment()].filter(([kind]) => kinds.includes(kind));
  if (named().length === 0 && entries.length > 0) {
    history.replaceState(null, "", link(entries[0].kind, [entries[0].name]));
  }
  const kind = named()[0]?.[0];
  const wanted = named().filter(([k]) => k === kind).slice(0, kind === "run" ? runColors.length : 1);
  const find = ([, name]) => entries.find((e) => e.kind === kind && e.name === name);
  return { chosen: wanted.map(find).filter(Boolean), missing: wanted.filter((w) => !find(w)) };
}
