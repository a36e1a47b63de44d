// A line chart of durations by the minute. The lines have a gap at each minute without data.

import { legend } from "./canvas.js";
import { bottomAxis, chart, leftAxis } from "./chart.js";
import { linearScale, logScale } from "./scales.js";
import { greatest, least } from "./stats.js";
import { counted, duration, exactDuration, minuteOf } from "./text.js";

const MINUTE_MS = 60_000;
const DAY_MINUTES = 1440;
const STEPS_IN_MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, DAY_MINUTES];

/**
 * Returns the chart. Each of `lines` is a [colour, name] pair. Each of `points` has `minute`,
 * `count`, and `durations` with a value for each line.
 */
export function historyChart(title, points, lines, noun) {
  const durations = points.flatMap((point) => point.durations);
  const [first, last] = [points[0].minute, points.at(-1).minute];
  const mark = (minute) => {
    const text = minuteOf(minute * MINUTE_MS);
    return last - first > 2 * DAY_MINUTES ? text.slice(5, 10) : text.slice(11);
  };

  function draw(pen, area) {
    const x = linearScale(first - 0.4, last + 0.4, area.left, area.right);
    const y = logScale(least(durations) / 1.25, greatest(durations) * 1.25, area.bottom, area.top);
    leftAxis(pen, area, y, exactDuration);
    bottomAxis(pen, area, x, mark, STEPS_IN_MINUTES);
    const radius = x.at(1) - x.at(0) > 8 ? 2.5 : 1.2;
    for (let line = lines.length - 1; line >= 0; line--) {
      const [colour] = lines[line];
      const place = (point) => [x.at(point.minute), y.at(point.durations[line])];
      points.forEach((point, at) => {
        pen.dot(colour, ...place(point), radius);
        const before = points[at - 1];
        if (before?.minute === point.minute - 1) pen.line(colour, [before, point].map(place), 1.75);
      });
    }
    return points.map((point) => ({ x: x.at(point.minute), text: () => describe(point) }));
  }

  function describe({ minute, count, durations }) {
    const figures = lines.map(([, name], at) => `${name} ${duration(durations[at])}`);
    return `${minuteOf(minute * MINUTE_MS)}: ${counted(count, noun)}, ${figures.join(", ")}`;
  }

  const hint = `${counted(points.length, "minute")} from ${minuteOf(first * MINUTE_MS)} UTC`;
  return chart({ title, draw, hint, extras: legend(lines) }).node;
}
