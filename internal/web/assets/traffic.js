// A model's requests, as charts and as figures.
import { html } from "./dom.js";
import { count, latency, number } from "./format.js";
import { stat } from "./parts.js";

const failureColors = ["c4", "c1", "c3", "c6", "c5", "grey"];
const sum = (counts) => Object.values(counts ?? {}).reduce((a, b) => a + b, 0);

// failures lists the statuses in a history's points: the model's own, and then those of requests that reached no model.
function failures(history) {
  const of = (key, name) => [...new Set(history.flatMap((h) => Object.keys(h[key] ?? {})))].sort()
    .map((status) => ({ name: name(status), rate: (h) => h[key]?.[status] ?? 0 }));
  return [...of("failed", (status) => status), ...of("strays", (status) => `${status}, for no model`)];
}

export function trafficCharts(history) {
  const secondsAgo = {
    range: [-Math.max(Math.ceil(history.length / 20) * 20, 20), 0],
    tick: (s) => (s === 0 ? "now" : `−${-s} s`),
    format: (s) => (s === 0 ? "Now" : `${-s} s ago`),
  };
  const points = (value) => history.map((h) => [h.time - history.at(-1).time, value(h)]).filter(([s]) => s >= secondsAgo.range[0]);
  const failed = failures(history).map(({ name, rate }, i) => ({ name, color: failureColors[i % failureColors.length], points: points(rate) }));
  const busy = failed.length > 0 || history.some((h) => h.rate > 0);
  const rates = busy ? [...failed, { name: "Answered", color: "c0", area: true, points: points((h) => h.rate) }] : [];
  const quantile = (name, key, color) => ({ name, color, points: points((h) => h[key] || null) });
  return [{
    title: "Requests a second", x: secondsAgo, y: { zero: true, integer: true, format: count },
    blank: "No requests in the last two minutes.",
    series: rates, legend: rates.map((s) => [s.name, s.color]),
  }, {
    title: "Latency", x: secondsAgo, y: { zero: true, tick: latency, format: latency },
    blank: "No answers in the last two minutes.",
    series: [quantile("99th percentile", "p99", "c1"), quantile("Median", "p50", "c0")],
    legend: [["Median", "c0"], ["99th percentile", "c1"]],
  }];
}

function byStatus(counts) {
  const failed = Object.entries(counts).filter(([status, n]) => status !== "200" && n > 0);
  if (failed.length === 0) return "no failures";
  return html("span", { class: "bad" }, failed.map(([status, n]) => `${count(n)} got ${status}`).join(", "));
}

export function trafficStats({ history, latency: { p50, p99 }, queued, requests, statuses }, strays) {
  const now = history.at(-1);
  const failing = sum(now?.failed);
  const span = `over the last ${number(history.length)} s`;
  return [
    stat("Requests/s", count((now?.rate ?? 0) + failing),
      [failing > 0 && [html("span", { class: "bad" }, `${count(Math.max(failing, 1))} failing`), ", "], `${count(queued)} queued`]),
    stat("Median latency", latency(p50 || null), p50 > 0 && `99% within ${latency(p99)}, ${span}`),
    stat("Requests", count(requests), byStatus(statuses ?? {})),
    sum(strays) > 0 && stat("For no model", count(sum(strays)), byStatus(strays)),
  ];
}
