// Small pieces that both pages use.
import { html } from "./dom.js";
import { setting } from "./format.js";

export const stat = (name, value, note) =>
  html("div", {}, html("dt", {}, name), html("dd", {}, value), html("dd", {}, note));

export const badge = (text, color) => html("span", { class: `badge ${color}` }, text);

export const swatch = (color) => html("span", { class: `swatch ${color}` });

export function bar(share) {
  const filled = html("span");
  filled.style.width = `${100 * share}%`;
  return html("div", { class: "bar" }, filled);
}

export const notice = (text) => html("p", { class: "notice", role: "alert" }, text);

export const head = (title, ...more) => html("div", { class: "head" }, html("h2", {}, title), more);

export const empty = (title, text, ...more) =>
  html("div", { class: "empty" }, html("h1", {}, title), html("p", {}, text), more);

export const pairs = (config) =>
  html("div", { class: "pairs" }, Object.entries(config ?? {}).map(([name, value]) =>
    html("span", {}, html("span", { class: "soft" }, name), " ", setting(value))));
