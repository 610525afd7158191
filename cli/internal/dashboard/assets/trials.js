// How trials look, and the charts of them.
import { count, number, setting } from "../web/format.js";

const colors = new Map([["finished", "c0"], ["running", "c2"], ["stopped", "grey"], ["failed", "c4"]]);
const bestColor = "c1";
const crowd = 60;

export const stateColor = (state) => colors.get(state) ?? "c3";

// stateName does not call a trial running once its journal has fallen silent, since the search may have been killed.
export function stateName(state, search) {
  const silent = Date.now() - Date.parse(search.modified) > 10 * 60e3;
  return state === "running" && silent ? "Unfinished" : state[0].toUpperCase() + state.slice(1);
}

export const metricName = (search) => search.metric || "score";

// layered returns the trials that are drawn, worst first so that the best lie on top, each with its look.
function layered(search) {
  return search.drawn.toReversed().map((trial) => {
    const best = trial.number === search.best?.number;
    const crowded = search.drawn.length > crowd && trial.state !== "running";
    const end = trial.state === "stopped" || trial.state === "failed" ? "cross" : "dot";
    const look = best ? { color: bestColor, style: "strong", end: "ring" } : { color: stateColor(trial.state), style: crowded ? "faint" : "", end };
    return { trial, look };
  });
}

const heading = (trial, search) => `Trial ${trial.number} · ${stateName(trial.state, search).toLowerCase()}`;

// scoreAxis is logarithmic when scores to be minimised lie far apart, lest a trial that diverged flatten the rest.
function scoreAxis(search) {
  const scores = search.drawn.flatMap((t) => t.points ?? []).map((p) => p[1]);
  return { log: search.minimize && Math.max(...scores) > 100 * Math.min(...scores) };
}

export function curvesChart(search) {
  const sampled = search.drawn.length < search.total;
  return {
    title: `Each trial's ${metricName(search)}`,
    x: { integer: true, label: "Step" },
    y: scoreAxis(search),
    series: layered(search).map(({ trial, look }) => ({
      ...look,
      points: trial.points?.map((p) => p.slice(0, 2)) ?? [],
      describe: (i) => [
        heading(trial, search),
        [`At step ${count(trial.points[i][0])}`, number(trial.points[i][1])],
        ...Object.entries(trial.config ?? {}).map(([name, value]) => [name, setting(value)]),
        ...(trial.reason ? [[trial.reason, ""]] : []),
      ],
    })),
    legend: [
      ...(sampled ? [[`${count(search.drawn.length)} of ${count(search.total)} drawn`]] : []),
      ...(search.best ? [["Best", bestColor]] : []),
      ...Object.keys(search.states).map((state) => [stateName(state, search), stateColor(state)]),
    ],
    blank: "No trial has reported yet.",
  };
}

// settingAxis gives choices an axis of categories, and numbers that crowd towards zero a logarithmic one.
function settingAxis(values) {
  const distinct = [...new Set(values)];
  if (!values.every((v) => typeof v === "number")) {
    const categories = [...new Set(values.map(setting))].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    return { categories, place: (v) => categories.indexOf(setting(v)) };
  }
  distinct.sort((a, b) => a - b);
  const integer = distinct.every(Number.isInteger);
  if (distinct.length <= 8 && distinct.length < values.length) {
    return { categories: distinct.map(setting), place: (v) => distinct.indexOf(v) };
  }
  const [least, middle, most] = [distinct[0], distinct[distinct.length >> 1], distinct.at(-1)];
  return { integer, log: least > 0 && most / least >= 10 && middle < most / 3, place: (v) => v };
}

// settingChart returns the chart of score against a setting, or null if the setting does not vary.
export function settingChart(search, name) {
  const having = layered(search).filter(({ trial }) => trial.config && Object.hasOwn(trial.config, name));
  const values = having.map(({ trial }) => trial.config[name]);
  if (new Set(values.map((v) => JSON.stringify(v))).size < 2) return null;
  const x = settingAxis(values);
  const spread = x.categories ? Math.min(values.length / 100, 0.6) : 0; // so that equal choices do not hide each other
  return {
    title: name,
    x,
    y: scoreAxis(search),
    series: having.map(({ trial, look }) => ({
      ...look,
      loose: true,
      points: [[x.place(trial.config[name]) + spread * (((trial.number * 0.618) % 1) - 0.5), trial.score]],
      describe: () => [heading(trial, search), [name, setting(trial.config[name])], [metricName(search), number(trial.score)]],
    })),
    legend: x.log ? [["log scale"]] : [],
    blank: "No trial has reported yet.",
  };
}
