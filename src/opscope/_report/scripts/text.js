// Formats names and numbers for the page. The rules follow _text/values.py and _words.py.

export const MISSING = "–";
export const UNKNOWN = "(unknown)";
const UNITS = [["ns", 1], ["us", 1e3], ["ms", 1e6], ["s", 1e9]];
const BYTE_UNITS = [["B", 1], ["KiB", 2 ** 10], ["MiB", 2 ** 20], ["GiB", 2 ** 30]];
const PREFIXES = [["", 1], ["k", 1e3], ["M", 1e6], ["G", 1e9], ["T", 1e12]];
const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 9 });

let inTicks = false;

/** Returns the text on one line, with control, bidi and invisible characters escaped. */
export function printable(text) {
  return text.replace(/(?! )[\p{C}\p{Z}]/gu, (character) => {
    const code = character.codePointAt(0);
    const [letter, digits] = code < 0x100 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
    return ESCAPES[character] ?? `\\${letter}${code.toString(16).padStart(digits, "0")}`;
  });
}

/** Quotes the text if needed, for a command that the user may paste into a shell. */
export function shellWord(text) {
  return /^[\w./][\w./-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** Returns a function that tells whether a text holds every word of a search, in any case. */
export function searchFor(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}

export function whole(number) {
  return number == null ? MISSING : WHOLE.format(number);
}

export function counted(count, noun) {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Sets the unit for all durations. One global is enough, as one profile is shown at a time. */
export function useTimeUnit(unit) {
  inTicks = unit === "ticks";
}

function unitOf(amount, units) {
  return units.find(([, scale]) => Math.abs(amount) < 999.5 * scale) ?? units.at(-1);
}

function inUnits(amount, units) {
  if (amount == null) return MISSING;
  const [unit, scale] = unitOf(amount, units);
  const size = Math.abs(amount / scale);
  if (scale === 1 || size >= 99.95) return `${whole(amount / scale)} ${unit}`;
  return `${(amount / scale).toFixed(size >= 9.995 ? 1 : 2)} ${unit}`;
}

export function duration(ns) {
  return inUnits(ns, inTicks ? [["ticks", 1]] : UNITS);
}

export function bytes(count) {
  return inUnits(count, BYTE_UNITS);
}

/** Formats an amount with a decimal prefix before its unit, such as "1.20 GB/s". */
export function withPrefix(amount, unit) {
  return inUnits(amount, PREFIXES.map(([prefix, scale]) => [prefix + unit, scale]));
}

export function flops(count) {
  return withPrefix(count, "FLOP");
}

/** Formats a duration for an axis label. It is not rounded to three digits as `duration` is. */
export function exactDuration(ns) {
  if (inTicks) return COMPACT.format(ns);
  const [unit, scale] = unitOf(ns, UNITS);
  return ns ? `${Number((ns / scale).toPrecision(12))} ${unit}` : "0";
}

export function signed(value, format) {
  return value == null
    ? MISSING
    : (value > 0 ? "+" : value < 0 ? "−" : "") + format(Math.abs(value));
}

export function percent(fraction) {
  return Number.isFinite(fraction) ? `${(100 * fraction).toFixed(2)}%` : MISSING;
}

export function roughPercent(fraction) {
  return `${Math.round(100 * fraction)}%`;
}

export function times(ratio) {
  if (!Number.isFinite(ratio)) return MISSING;
  return `${ratio < 9.95 ? ratio.toFixed(1) : whole(ratio)}×`;
}

/** Formats milliseconds since the Unix epoch in UTC, such as "2026-01-31 23:59:59.999". */
export function moment(ms) {
  return ms == null ? MISSING : new Date(ms).toISOString().replace("T", " ").slice(0, -1);
}

/** Formats a moment without its year and its milliseconds. */
export function shortMoment(ms) {
  return moment(ms).slice(5, 19);
}

export function minuteOf(ms) {
  return moment(ms).slice(0, 16);
}

/** Returns a text that is equal for two runs only if their inputs have the same shapes. */
export function shapesKey(inputs) {
  return inputs.map(tensorText).sort().join();
}

export function tensorText({ name, dtype, shape }) {
  const sizes = shape && `[${shape.map((size) => size ?? "?").join(", ")}]`;
  return printable([name, dtype, sizes].filter(Boolean).join(" "));
}
