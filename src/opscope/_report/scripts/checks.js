// Helpers that validate a file while it is read, so that drawing it cannot fail later.

export function demand(holds, where) {
  if (!holds) throw new Error(`${where} is not as the format says`);
}

export function isCount(value) {
  return Number.isInteger(value) && value >= 0;
}

export function isText(value) {
  return typeof value === "string";
}

export function isList(value, accepts = null, length = null) {
  return Array.isArray(value) && (!accepts || value.every(accepts)) &&
    (length === null || value.length === length);
}

/** Whether a Date can hold this number of milliseconds since the Unix epoch. */
export function isMoment(value) {
  return Math.abs(value) <= 8.64e15;
}

export function maybe(accepts) {
  return (value) => value === null || accepts(value);
}
