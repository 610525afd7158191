// What is shown: one search, or some runs. The URL's fragment holds it, so that a view can be linked to.

export const runColors = ["c0", "c1", "c2", "c3", "c4", "c5", "c6"];

export const link = (kind, names) => `#${new URLSearchParams(names.map((name) => [kind, name]))}`;

// label drops from a name the folder that every search of a registry is in.
export const label = (name) => name.replace(/(^|\/)\.searches\//, "$1");

const places = new Map();

// steady keeps entries in the order in which they were first seen, newest first.
// Otherwise those that are being written would trade places every second.
export function steady(entries) {
  const key = (e) => `${e.kind} ${e.name}`;
  for (const e of entries.toReversed()) if (!places.has(key(e))) places.set(key(e), places.size);
  return entries.toSorted((a, b) => places.get(key(b)) - places.get(key(a)));
}

// selection returns the entries that the fragment names, or else the newest.
export function selection(entries) {
  const named = [...new URLSearchParams(location.hash.slice(1))]
    .map(([kind, name]) => entries.find((e) => e.kind === kind && e.name === name))
    .filter(Boolean);
  if (named.length === 0) return entries.slice(0, 1);
  return named[0].kind === "search" ? [named[0]] : named.filter((e) => e.kind === "run").slice(0, runColors.length);
}
