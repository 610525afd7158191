// Chooses an axis's range and ticks.
import { short, tellingApart } from "./format.js";

const multiples = (step, low, high) => {
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.min(Math.floor(high / step + 1e-9) - first + 1, 50);
  return Array.from({ length }, (_, i) => (first + i) * step || 0);
};

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * ([1, 2, 5].find((m) => m * power >= rough * 0.8) ?? 10);
}

function linear(axis, low, high, room) {
  if (axis.zero) low = Math.min(low, 0);
  if (high - low <= Math.abs(high) * 1e-9) {
    const margin = axis.integer ? 1 : Math.abs(high) / 20 || 1;
    [low, high] = [low >= 0 ? Math.max(low - margin, 0) : low - margin, high + margin];
  }
  const step = Math.max(roundStep(high / room - low / room), axis.integer ? 1 : 0);
  if (!axis.tight) [low, high] = [Math.floor(low / step + 1e-9) * step, Math.ceil(high / step - 1e-9) * step];
  const ticks = multiples(step, low, high);
  if (ticks.length < 2 && room < 5) return linear(axis, low, high, room + 1);
  return { ticks, share: (v) => (v - low) / (high - low) };
}

function logarithmic(least, most, room) {
  const margin = (Math.log10(most) - Math.log10(least)) / 30;
  const [low, high] = [Math.log10(least) - margin, Math.log10(most) + margin];
  const powers = multiples(Math.ceil((high - low) / (room + 1)), Math.floor(low), high);
  const factors = (high - low) * 3 <= room + 1 ? [1, 2, 5] : high - low < 2 ? [1, 3] : [1];
  const ticks = most / least < 8 ? linear({}, least, most, room).ticks : powers.flatMap((p) => factors.map((f) => Number(`${f}e${p}`)));
  const share = (v) => (Math.log10(v) - low) / (high - low);
  return { ticks: ticks.filter((v) => share(v) >= 0 && share(v) <= 1), share };
}

function categorical(names, room) {
  const every = Math.ceil(names.length / (room * 2));
  const letters = Math.max(Math.floor((room * 11 * every) / names.length), 4);
  return {
    ticks: multiples(every, 0, names.length - 1),
    share: (v) => (v + 0.5) / names.length,
    format: (v) => (names[v].length > letters ? `${names[v].slice(0, letters - 1)}…` : names[v]),
  };
}

const minute = 60e3;
const day = 1440 * minute;

function calendar(first, last, room) {
  const margin = Math.max((last - first) / 30, minute);
  const [low, high] = [first - margin, last + margin];
  const rough = (high - low) / room;
  const step = [1, 5, 15, 30, 60, 180, 360, 720].map((m) => m * minute).find((s) => s >= rough) ?? Math.ceil(rough / day) * day;
  const zone = new Date(low).getTimezoneOffset() * minute;
  return {
    ticks: multiples(step, low - zone, high - zone).map((t) => t + zone),
    share: (v) => (v - low) / (high - low),
    format: (t) => ((t - zone) % day === 0
      ? new Date(t + day / 2).toLocaleDateString(undefined, { month: "short", day: "numeric" })
      : new Date(t).toLocaleTimeString(undefined, { timeStyle: "short" })),
  };
}

// scale returns about room ticks, their format, and share, which maps a value to 0..1. An axis may have categories,
// time or log; and otherwise zero, integer, or tight, which ends it at the values and not at ticks.
export function scale(axis, values, room) {
  const all = axis.range ?? values;
  const low = all.reduce((a, b) => Math.min(a, b));
  const high = all.reduce((a, b) => Math.max(a, b));
  if (axis.categories) return categorical(axis.categories, room);
  if (axis.time) return calendar(low, high, room);
  const isLog = axis.log && low > 0 && high > low;
  const { ticks, share } = isLog ? logarithmic(low, high, room) : linear(axis, low, high, room);
  const alike = new Set(ticks.map(short)).size < ticks.length;
  return { ticks, share, format: axis.tick ?? (alike ? tellingApart(ticks, { digits: 7, padded: false }) : short) };
}
