// Small pieces that the dashboard's views share.
import { html } from "../web/dom.js";
import { badge } from "../web/parts.js";

const colors = new Map([
  ["finished", "c0"], ["ended", "c0"], ["running", "c2"], ["stopped", "grey"], ["failed", "c4"],
  ["live", "c2"], ["replaced", "c0"], ["stored", "grey"], ["refused", "c4"],
]);

export const stateColor = (state) => colors.get(state) ?? "c3";

export const stateName = (state) => state[0].toUpperCase() + state.slice(1);

export const stateBadge = (state) => badge(stateName(state), stateColor(state));

export const facts = (rows) => html("dl", { class: "facts" },
  rows.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));

export const column = (name, kind) => html("th", { scope: "col", class: kind }, name);

// cell names its column, for a phone, where each row becomes a card.
export const cell = (name, content, kind) => html("td", { class: kind, "data-label": name }, content);

export const rowsCard = (body, ...above) =>
  html("section", { class: "card rows" }, above, html("div", { class: "scroll" }, html("table", {}, body)));

export const toggle = (text, pressed, onclick) =>
  html("button", { class: "button", "aria-pressed": String(pressed), "data-key": text, onclick }, text);

// exact returns a value in full.
export const exact = (v) => (v == null ? "–" : typeof v === "string" ? v : JSON.stringify(v));

// figure shows a value in a format, and in full under the pointer.
export const figure = (v, format) => html("span", { title: v != null && exact(v) }, format(v));
