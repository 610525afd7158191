// A chart in a card, which fits its box and reads out the values under the pointer.
import { fill, html, svg } from "./dom.js";
import { number } from "./format.js";
import { axes, frame, marks } from "./marks.js";
import { head, swatch } from "./parts.js";

const row = (name, value, color) => html("div", {}, html("span", { class: "soft" }, color && swatch(color), name), html("b", {}, value));

function nearest(items, distance) {
  let [best, least] = [undefined, Infinity];
  for (const item of items) {
    const d = distance(item);
    if (d < least) [best, least] = [item, d];
  }
  return best;
}

// A finger leaves a chart as soon as it is lifted, so its read-out stays until the next touch, which calls this.
let dismiss;
addEventListener("pointerdown", () => dismiss?.(), { capture: true });

export class Chart {
  #head = html("figcaption");
  #svg = svg("svg", { role: "img" });
  #overlay = svg("g");
  #blank = html("p", { class: "blank" });
  #readout = html("div", { class: "readout", hidden: true });
  #plot = html("div", { class: "plot" }, this.#svg, this.#blank, this.#readout);
  #spec;
  #frame;
  #pointer;
  element = html("figure", { class: "card chart" }, this.#head, this.#plot);

  constructor() {
    const track = (event) => {
      const box = this.#plot.getBoundingClientRect();
      this.#pointer = [event.clientX - box.left, event.clientY - box.top];
      this.#read();
    };
    const leave = () => {
      this.#pointer = null;
      this.#read();
    };
    for (const type of ["pointerdown", "pointermove"]) this.#plot.addEventListener(type, track);
    this.#plot.addEventListener("pointercancel", leave);
    this.#plot.addEventListener("pointerleave", (event) => (event.pointerType === "mouse" ? leave() : (dismiss = leave)));
    new ResizeObserver(() => this.#render()).observe(this.#plot);
  }

  // draw takes a title, the axes x and y (see scale.js), series (see marks.js), a legend of [name, color], and blank,
  // the text for when there are no points. The read-out has every series at the pointer's x, in the axes' formats;
  // or the nearest point alone, if the series have describe, which maps its index to [title, ...[name, value]].
  draw(spec) {
    this.#spec = spec;
    this.#svg.setAttribute("aria-label", spec.title);
    const legend = (spec.legend ?? []).map(([name, color]) => html("span", {}, color && swatch(color), name));
    fill(this.#head, head(spec.title, html("div", { class: "legend" }, legend)));
    this.#render();
  }

  #render() {
    const spec = this.#spec;
    const { clientWidth: width, clientHeight: height } = this.#plot;
    if (!spec || width === 0) return;
    const any = spec.series.some((s) => s.points.some((p) => p[1] != null));
    const f = (this.#frame = any && frame(spec, width, height));
    this.#blank.hidden = any;
    this.#blank.textContent = spec.blank ?? "Nothing yet";
    this.#svg.replaceChildren(svg("g", {}, f && [axes(f, spec.x.label), spec.series.map((s) => marks(s, f))]), this.#overlay);
    this.#read();
  }

  #read() {
    const f = this.#frame;
    this.#readout.hidden = !f || !this.#pointer;
    if (this.#readout.hidden) return fill(this.#overlay);
    const { x, hits, title, rows, traced } = this.#spec.series.some((s) => s.describe) ? this.#point() : this.#column();
    fill(this.#overlay,
      svg("line", { class: "cursor", x1: x, x2: x, y1: f.top, y2: f.bottom }),
      traced && marks({ ...traced, style: "strong" }, f),
      hits.map(({ s, p }) => svg("circle", { class: `dot ${s.color}`, cx: f.x(p[0]), cy: f.y(p[1]), r: 5 })));
    fill(this.#readout, html("b", {}, title), rows);
    const { offsetWidth: width, offsetHeight: height } = this.#readout;
    this.#readout.style.left = `${Math.max(x + 14 + width < this.#plot.clientWidth ? x + 14 : x - 14 - width, 0)}px`;
    this.#readout.style.top = `${Math.max(Math.min(this.#pointer[1] - height / 2, f.bottom - height), 0)}px`;
  }

  #hits(s) {
    return s.points.map((p, i) => ({ s, p, i })).filter(({ p }) => p[1] != null);
  }

  #point() {
    const [f, [px, py]] = [this.#frame, this.#pointer];
    const all = this.#spec.series.filter((s) => s.describe).flatMap((s) => this.#hits(s)).reverse();
    const hit = nearest(all, ({ p }) => Math.hypot(f.x(p[0]) - px, f.y(p[1]) - py));
    const [title, ...rows] = hit.s.describe(hit.i);
    return { x: f.x(hit.p[0]), hits: [hit], title, rows: rows.map((r) => row(...r)), traced: !hit.s.loose && hit.s };
  }

  #column() {
    const [f, { x: xAxis, y: yAxis, series }] = [this.#frame, this.#spec];
    const closest = (hits, x) => nearest(hits, ({ p }) => Math.abs(f.x(p[0]) - x));
    const all = series.map((s) => this.#hits(s));
    const at = closest(all.flat(), this.#pointer[0]).p[0];
    const x = f.x(at);
    const hits = all.map((h) => closest(h, x)).filter((h) => h && Math.abs(f.x(h.p[0]) - x) <= 6);
    return { x, hits, title: xAxis.format(at), rows: hits.map(({ s, p }) => row(s.name, (yAxis.format ?? number)(p[1]), s.color)) };
  }
}
