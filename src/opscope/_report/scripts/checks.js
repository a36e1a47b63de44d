// Checking a file as it is read, so that nothing fails when it is looked at later.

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

/** Milliseconds since the Unix epoch that a Date can hold. */
export function isMoment(value) {
  return Math.abs(value) <= 8.64e15;
}

export function maybe(accepts) {
  return (value) => value === null || accepts(value);
}
