// The section on the latency of whole runs.

import { distributionChart } from "./distribution.js";
import { absent, element, section } from "./dom.js";
import { historyChart } from "./history.js";
import { percentile } from "./stats.js";

const LINES = [["accent", "p50"], ["warn", "p99"], ["muted", "max"]];

export function latencySection({ saved: { latency }, minutes, isImported }) {
  if (!latency.count) {
    const why = isImported
      ? "The imported file times operators only, and not whole runs."
      : "No runs were recorded.";
    return section("latency", "Latency", absent(why));
  }
  const distribution = latency.buckets.length
    ? distributionChart("Distribution", latency, "run")
    : absent("The imported file has totals only, so there is no distribution.");
  const points = minutes.filter((each) => each.latency.buckets.length).map((each) => ({
    minute: each.minute,
    count: each.latency.count,
    durations: [50, 99, 100].map((q) => percentile(each.latency, q)),
  }));
  const history = points.length
    ? historyChart("History", points, LINES, "run")
    : absent(isImported ? "An imported file has no history." : "No history was kept.");
  return section("latency", "Latency", element("div.pair", {}, distribution, history));
}
