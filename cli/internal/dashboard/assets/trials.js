// How trials look, and the charts of them.
import { count, tellingApart } from "../web/format.js";
import { exact, stateColor, stateName } from "./parts.js";

const bestColor = "c1";
export const frontColor = "c6";
const crowd = 60;

export const metricName = (search) => search.metric || "score";

// metrics returns the search's metrics, each with of, which gives a trial's value.
export const metrics = (search) => [
  { name: metricName(search), minimize: search.minimize, of: (t) => t.score },
  ...(search.others ?? []).map((m) => ({ ...m, of: (t) => t.numbers?.[m.name] })),
];

// settingFormat returns a format for some values of a setting. A flag is on or off.
export function settingFormat(values) {
  const format = tellingApart(values, { digits: 3, padded: false });
  return (v) => {
    if (typeof v === "boolean") return v ? "on" : "off";
    return typeof v === "number" && !Number.isInteger(v) ? format(v) : exact(v);
  };
}

// layered returns the trials that are drawn, worst first so that the best lie on top, each with its look.
function layered(search) {
  return search.drawn.toReversed().map((trial) => {
    const best = trial.number === search.best?.number;
    const crowded = search.drawn.length > crowd && trial.state !== "running";
    const end = trial.state === "stopped" || trial.state === "failed" ? "cross" : "dot";
    const look = best
      ? { color: bestColor, style: "strong", end: "ring" }
      : { color: stateColor(trial.state), style: crowded ? "faint" : "", end };
    return { trial, look };
  });
}

const heading = (trial) => `Trial ${trial.number} · ${trial.state}${trial.front ? ", on the front" : ""}`;

const settingRows = (trial) => Object.entries(trial.config ?? {}).map(([name, value]) => [name, exact(value)]);

// valueAxis is logarithmic when values to be minimised lie far apart, lest a trial that diverged flatten the rest.
const valueAxis = (values, minimize) => ({ log: minimize && Math.max(...values) > 100 * Math.min(...values) });

const scoreAxis = (search) => valueAxis(search.drawn.flatMap((t) => t.points ?? []).map((p) => p[1]), search.minimize);

// curve returns a trial's series. The best one's ring is a series of its own, at its best step.
function curve({ trial, look }) {
  const series = (points, more) => ({
    ...look,
    ...more,
    points,
    describe: (i) => [heading(trial), [`At step ${count(points[i][0])}`, exact(points[i][1])], ...settingRows(trial)],
  });
  const points = trial.points?.map((p) => p.slice(0, 2)) ?? [];
  if (look.end !== "ring") return series(points);
  return [series(points, { end: null }), series([[trial.best_step, trial.score]], { loose: true })];
}

export function curvesChart(search) {
  const sampled = search.drawn.length < search.total;
  return {
    title: `Each trial's ${metricName(search)}`,
    x: { integer: true, label: "Step" },
    y: scoreAxis(search),
    series: layered(search).flatMap(curve),
    legend: [
      ...(sampled ? [[`${count(search.drawn.length)} of ${count(search.total)} drawn`]] : []),
      ...(search.best ? [["Best", bestColor]] : []),
      ...Object.keys(search.states).map((state) => [stateName(state), stateColor(state)]),
    ],
    blank: "No trial has reported yet.",
  };
}

// frontChart returns the chart of one metric against another. With only those two, a line joins the front.
export function frontChart(search, x, y) {
  const trials = layered(search).filter(({ trial }) => x.of(trial) != null && y.of(trial) != null)
    .sort((a, b) => Boolean(a.trial.front) - Boolean(b.trial.front));
  const point = (trial) => [x.of(trial), y.of(trial)];
  const axis = (metric) => valueAxis(trials.map(({ trial }) => metric.of(trial)), metric.minimize);
  const named = (metric) => `${metric.name} (${metric.minimize ? "lower" : "higher"} is better)`;
  const front = trials.filter(({ trial }) => trial.front).map(({ trial }) => point(trial)).sort((a, b) => a[0] - b[0]);
  const lookOf = (trial, look) => {
    if (look.end === "ring") return look;
    return trial.front ? { color: frontColor, end: "dot" } : { ...look, style: "faint" };
  };
  return {
    title: `The front: ${named(y)}`,
    x: { ...axis(x), label: named(x) },
    y: axis(y),
    series: [
      { color: frontColor, style: "dashed", points: search.others.length === 1 ? front : [] },
      ...trials.map(({ trial, look }) => ({
        ...lookOf(trial, look),
        loose: true,
        points: [point(trial)],
        describe: () => [
          heading(trial), ...metrics(search).map((m) => [m.name, exact(m.of(trial))]), ...settingRows(trial),
        ],
      })),
    ],
    legend: [["Best", bestColor], [`${count(search.front)} on the front`, frontColor]],
    blank: "No trial has reported both yet.",
  };
}

// settingAxis gives choices an axis of categories, and numbers that crowd towards zero a logarithmic one.
function settingAxis(values) {
  const distinct = [...new Set(values)];
  if (!values.every((v) => typeof v === "number")) {
    const setting = settingFormat(distinct);
    const categories = [...new Set(values.map(setting))].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    return { categories, place: (v) => categories.indexOf(setting(v)) };
  }
  distinct.sort((a, b) => a - b);
  const integer = distinct.every(Number.isInteger);
  if (distinct.length <= 8 && distinct.length < values.length) {
    return { categories: distinct.map(settingFormat(distinct)), place: (v) => distinct.indexOf(v) };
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
      describe: () => [heading(trial), [name, exact(trial.config[name])], [metricName(search), exact(trial.score)]],
    })),
    legend: [
      ...(having.length < search.drawn.length ? [["where it is used"]] : []),
      ...(x.log ? [["log scale"]] : []),
    ],
    blank: "No trial has reported yet.",
  };
}
