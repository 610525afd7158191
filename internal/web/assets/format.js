// Numbers and times, as text. A missing value is a dash.

const orDash = (format) => (v, ...more) => (v == null ? "–" : format(v, ...more));

export const count = orDash((v) => Math.round(v).toLocaleString("en"));

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const number = orDash((v, digits = 4) => {
  const size = Math.abs(v);
  if (v !== 0 && (size < 1e-4 || size >= 1e9)) return v.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  return v.toLocaleString("en", size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
});

const maxDigits = 17;

// withDigits keeps at least so many significant digits, and more where 0.99999 would pass for 1.
function withDigits(v, digits, padded) {
  const size = Math.abs(v);
  if (size < 1e-4 || size >= 1e15) return number(v, digits);
  let n = Math.max(digits, Math.floor(Math.log10(size)) + 1);
  while (n < maxDigits && size < 1000 && !Number.isInteger(v) && Number.isInteger(Number(v.toPrecision(n)))) n++;
  return v.toLocaleString("en", { minimumSignificantDigits: padded ? n : 1, maximumSignificantDigits: n });
}

// tellingApart returns a format with the fewest digits, from those given, in which values that differ look different.
// If padded, it keeps trailing zeros, so that a column lines up.
export function tellingApart(values, { digits = 4, padded = true } = {}) {
  const distinct = [...new Set(values.filter(Number.isFinite))];
  const alike = () => new Set(distinct.map((v) => withDigits(v, digits, false))).size < distinct.length;
  while (digits < maxDigits && alike()) digits++;
  return orDash((v) => withDigits(v, digits, padded));
}

// short is for an axis, where room is scarce but neighbours must differ.
export function short(v) {
  if (Math.abs(v) < 1e4 || Math.abs(v) >= 1e12) return number(v, 6);
  return v.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 6 });
}

export const percent = orDash((v) => `${(100 * v).toFixed(1)}%`);

export const shortPercent = (v) => `${short(100 * v)}%`;

export const latency = orDash((s) => {
  if (s === 0) return "0";
  if (s < 0.9995e-3) return `${number(s * 1e6, 3)} µs`;
  return s < 0.9995 ? `${number(s * 1e3, 3)} ms` : `${number(s, 3)} s`;
});

export const setting = orDash((v) => {
  if (typeof v === "number") return Number.isSafeInteger(v) ? String(v) : number(v, 3);
  return typeof v === "string" ? v : JSON.stringify(v);
});

// date takes milliseconds or RFC 3339. Go's zero time is missing.
export function date(time) {
  const d = new Date(time);
  return d > 0 ? d.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }) : "–";
}

export function ago(time) {
  const minutes = (Date.now() - new Date(time)) / 60e3;
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${Math.floor(minutes)} min ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h ago` : `${plural(Math.floor(minutes / 1440), "day")} ago`;
}
