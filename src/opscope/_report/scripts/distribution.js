// The histogram of a duration, with its percentiles marked.

import { bottomAxis, chart, leftAxis } from "./chart.js";
import { linearScale, logScale } from "./scales.js";
import { bucketStart, greatest, percentile, sum } from "./stats.js";
import { counted, duration, exactDuration, percent, whole } from "./text.js";

const MAX_BARS = 72;
// The minimum height of a bar, in pixels. A few very slow runs matter most in an incident, so their
// bars must stay visible.
const LOWEST_BAR = 3;

export function distributionChart(title, stats, noun) {
  const bars = barsOf(stats);
  const total = sum(stats.bucket_counts);

  function draw(pen, area) {
    const x = logScale(bars[0].from / 1.1, bars.at(-1).to * 1.1, area.left, area.right);
    const y = linearScale(0, greatest(bars.map((bar) => bar.count)), area.bottom, area.top + 4);
    leftAxis(pen, area, y, whole);
    bottomAxis(pen, area, x, exactDuration);
    const items = bars.map(({ from, to, count, below }) => {
      const [left, right] = [x.at(from), x.at(to)];
      const height = Math.max(area.bottom - y.at(count), LOWEST_BAR);
      pen.box("accent", left, area.bottom - height, Math.max(right - left - 1, 1), height);
      const text = () =>
        `${duration(from)} to ${duration(to)}: ${counted(count, noun)}, ` +
        `${percent(count / total)}; ${percent((total - below - count) / total)} took longer`;
      return { x: (left + right) / 2, text };
    });
    const marked = [];
    for (const q of [50, 99, 90]) {
      const at = Math.round(x.at(percentile(stats, q)));
      if (marked.some((other) => Math.abs(at - other) < pen.measure(" p99 "))) continue;
      marked.push(at);
      for (let top = area.top; top < area.bottom; top += 6) pen.box("ink", at, top, 1, 3);
      pen.text("ink", `p${q}`, at, area.top - 9, "center");
    }
    return items;
  }

  return chart({ title, draw, hint: `${counted(total, noun)}, on a logarithmic axis` }).node;
}

function barsOf({ buckets, bucket_counts: counts }) {
  const width = Math.ceil((buckets.at(-1) - buckets[0] + 1) / MAX_BARS);
  const bars = [];
  let below = 0;
  buckets.forEach((bucket, at) => {
    const first = bucket - (bucket - buckets[0]) % width;
    const [from, to] = [bucketStart(first), bucketStart(first + width)];
    if (bars.at(-1)?.from !== from) bars.push({ from, to, count: 0, below });
    bars.at(-1).count += counts[at];
    below += counts[at];
  });
  return bars;
}
