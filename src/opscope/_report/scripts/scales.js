// Scales that map values to pixels, and choose round values for the ticks of an axis.

export function linearScale(low, high, from, to) {
  const span = high - low || 1;
  return {
    at: (value) => from + (value - low) / span * (to - from),
    marks(most, steps = null) {
      const rough = Math.max(span / most, 1);
      const power = 10 ** Math.floor(Math.log10(rough));
      const step = steps?.find((each) => each >= rough) ??
        [1, 2, 5, 10].map((each) => each * power).find((each) => each >= rough);
      const first = Math.ceil(low / step);
      const count = Math.floor(high / step) - first + 1;
      return Array.from({ length: count }, (_, at) => (first + at) * step);
    },
  };
}

export function logScale(low, high, from, to) {
  const log = (value) => Math.log10(Math.max(value, 0.5));
  const inner = linearScale(log(low), log(high), from, to);
  return {
    at: (value) => inner.at(log(value)),
    marks(most) {
      if (high < 4 * low) return linearScale(low, high, from, to).marks(most);
      const decades = Array.from({ length: 19 }, (_, power) => 10 ** power);
      const inside = (value) => value >= low && value <= high;
      const fine = decades.flatMap((each) => [each, 2 * each, 5 * each]).filter(inside);
      if (fine.length <= most) return fine;
      const coarse = decades.filter(inside);
      return coarse.filter((_, at) => at % Math.ceil(coarse.length / most) === 0);
    },
  };
}
