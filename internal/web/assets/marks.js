// Draws a chart's axes and series as SVG.
import { svg } from "./dom.js";
import { scale } from "./scale.js";

const letterWidth = 6.6;

// frame fits the axes into a box. It returns the plot's edges, and x and y, which map values to pixels.
export function frame(spec, width, height) {
  const points = spec.series.flatMap((s) => s.points).filter((p) => p[1] != null);
  const [top, bottom, right] = [8, height - (spec.x.label ? 38 : 22), width - 14];
  const ys = scale(spec.y, points.flatMap((p) => p.slice(1)), Math.max((bottom - top) / 42, 2));
  const left = 12 + letterWidth * Math.max(3, ...ys.ticks.map((t) => ys.format(t).length));
  const xs = scale({ tight: true, ...spec.x }, points.map((p) => p[0]), Math.max((right - left) / 80, 2));
  const inset = spec.x.range ? 0 : 8;
  const round = (v) => (Number.isFinite(v) ? Math.round(v * 10) / 10 : 0);
  return {
    xs, ys, top, bottom, left, right,
    x: (v) => round(left + inset + xs.share(v) * (right - left - 2 * inset)),
    y: (v) => round(bottom - ys.share(v) * (bottom - top)),
  };
}

export function axes({ xs, ys, x, y, bottom, left, right }, label) {
  return [
    ys.ticks.map((t) => [
      svg("line", { class: "rule", x1: left, x2: right, y1: y(t), y2: y(t) }),
      svg("text", { x: left - 8, y: y(t) + 4, "text-anchor": "end" }, ys.format(t)),
    ]),
    svg("line", { class: "axis", x1: left, x2: right, y1: bottom, y2: bottom }),
    xs.ticks.map((t) => [
      svg("line", { class: "axis", x1: x(t), x2: x(t), y1: bottom, y2: bottom + 4 }),
      svg("text", { x: x(t), y: bottom + 18, "text-anchor": "middle" }, xs.format(t)),
    ]),
    label && svg("text", { x: (left + right) / 2, y: bottom + 35, "text-anchor": "middle" }, label),
  ];
}

// path joins points, and breaks where a value is missing.
function path(points, { x, y }) {
  return points.map(([px, py], i) => {
    if (py == null) return "";
    return points[i - 1]?.[1] == null ? `M${x(px)} ${y(py)}` : `L${x(px)} ${y(py)}`;
  }).join("");
}

function band(points, f) {
  const edge = (i) => points.map((p) => `${f.x(p[0])} ${f.y(p[i] ?? p[1])}`);
  return svg("path", { class: "band", d: `M${[...edge(2), ...edge(3).reverse()].join("L")}Z` });
}

// marks draws a series. Its points are [x, y], or [x, mean, least, most] where they stand for many.
// It may have: loose, for no line; dots; area; end, which is "dot", "ring" or "cross"; and style, a class.
export function marks(s, f) {
  const points = s.points.filter((p) => p[1] != null);
  if (points.length === 0) return null;
  const dot = (p) => svg("circle", { class: "dot", cx: f.x(p[0]), cy: f.y(p[1]), r: s.style === "faint" ? 2.5 : 4 });
  const lone = s.points.filter((p, i, all) => p[1] != null && all[i - 1]?.[1] == null && all[i + 1]?.[1] == null);
  const last = points.at(-1);
  const [x, y] = [f.x(last[0]), f.y(last[1])];
  return svg("g", { class: `${s.color} ${s.style ?? ""}` },
    s.area && svg("path", { class: "band", d: `${path(points, f)}V${f.bottom}H${f.x(points[0][0])}Z` }),
    points[0].length > 2 && band(points, f),
    !s.loose && svg("path", { class: "line", d: path(s.points, f) }),
    s.end !== "cross" && (s.dots ? points : s.end ? [last] : lone).map(dot),
    s.end === "ring" && svg("circle", { class: "ring", cx: x, cy: y, r: 7 }),
    s.end === "cross" && svg("path", { class: "cross", d: `M${x - 3} ${y - 3}l6 6m0 -6l-6 6` }));
}
