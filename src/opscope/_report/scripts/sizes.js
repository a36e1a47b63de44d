// The section on shape classes: which sizes of input take the time, and in which operators.

import { distributionChart } from "./distribution.js";
import { element, meter, note, section } from "./dom.js";
import { greatest, percentile, sum } from "./stats.js";
import { figureColumn, table, textColumn } from "./table.js";
import { bytes, counted, duration, percent, whole } from "./text.js";
import { hasRate, rateColumn } from "./work.js";

// The labels of _profile/shape_classes.py for a model whose runs have no sizes to tell apart.
const WITHOUT_SIZES = ["fixed shape", "unknown sizes"];
const OPERATORS_SHOWN = 6;

const timeOf = (each) => each.latency.total_ns;
const runsOf = (each) => each.latency.count;

/** Returns null if the profile has no sizes to show. */
export function sizesSection(profile) {
  const { classes, saved, account } = profile;
  if (classes.every((each) => WITHOUT_SIZES.includes(each.label))) return null;
  const [runs, time] = [runsOf, timeOf].map((figure) => sum(classes.map(figure)));
  const largest = greatest(classes.map(timeOf));
  const ofLatency = (title, q) =>
    figureColumn(title, (each) => percentile(each.latency, q), duration);
  const ofMemory = (title, hint, figure) =>
    classes.some(figure) && { ...figureColumn(title, figure, bytes), hint };
  const list = table({
    label: "Sizes",
    columns: [
      textColumn("Size", (each) => each.label, "name"),
      figureColumn("Runs", runsOf, whole),
      figureColumn("Of runs", (each) => runsOf(each) / runs, percent),
      ofLatency("p50", 50),
      ofLatency("p99", 99),
      figureColumn("Max", (each) => each.latency.max_ns, duration),
      ofMemory(
        "Peak memory",
        "Of live tensors, in one run",
        (each) => each.described?.peak?.liveBytes,
      ),
      ofMemory("Arena", "What the runtime held in that run", (each) => each.described?.arenaBytes),
      figureColumn("Total", timeOf, duration),
      figureColumn("Of time", timeOf, (ns) => meter(ns / largest, percent(ns / time))),
    ].filter(Boolean),
    rows: [],
    sortBy: "Of time",
    limit: 10,
    detail: (each) => classDetail(profile, each),
  });
  const top = costliestClass(classes);
  list.show(classes, [], top.timedRuns ? [top] : []);
  const lead = "Runs by the free dimensions of their inputs, each rounded up to a power of two.";
  const gap = runs < saved.latency.count &&
    ` The size is known for ${whole(runs)} of ${counted(saved.latency.count, "run")}.`;
  const more = account?.has_inferred_classes
    ? " The file has no totals by size, so these are of the ring's runs, without their operators."
    : " Open one to see its operators.";
  return section("sizes", "Sizes", note(lead, gap, more), list.node);
}

/** Returns a sentence on the class that takes the most time, or null if there is no choice. */
export function sizesFinding({ classes, account }) {
  if (classes.length < 2) return null;
  const top = costliestClass(classes);
  const share = (figure) => percent(figure(top) / sum(classes.map(figure)));
  const scope = account?.has_inferred_classes ? " in the ring" : "";
  return `Of ${whole(classes.length)} sizes${scope}, ${top.label} takes the most: ` +
    `${share(timeOf)} of the time, in ${share(runsOf)} of the runs.`;
}

function costliestClass(classes) {
  return classes.reduce((best, each) => timeOf(each) > timeOf(best) ? each : best);
}

function classDetail({ operators }, { label, latency, timedRuns, own, described }) {
  const ownOf = (operator) => own[operator.position];
  const [largest, total] = [greatest(own), sum(own)];
  const timed = operators.filter((operator) => ownOf(operator) > 0);
  const callOf = (operator) => described?.calls.get(operator);
  const costs = !timed.length || !timedRuns
    ? note("No operator's time is known for these runs.")
    : [
      table({
        label: `Operators of ${label}`,
        columns: [
          textColumn("Operator", (operator) => operator.name, "name"),
          textColumn("Type", (operator) => operator.type),
          figureColumn("Per run", (operator) => ownOf(operator) / timedRuns, duration),
          timed.map(callOf).some(hasRate) && rateColumn(callOf),
          figureColumn("Share", ownOf, (ns) => meter(ns / largest, percent(ns / total))),
        ].filter(Boolean),
        rows: timed,
        sortBy: "Share",
        limit: OPERATORS_SHOWN,
      }).node,
      note(`Own time over ${counted(timedRuns, "timed run")}. Shares are of all operators' time.`),
    ];
  const distribution = latency.buckets.length > 0 && distributionChart("Latency", latency, "run");
  const peak = described?.peak && note(
    `Memory peaks during ${described.peak.operator.name}`,
    described.inputs && `, in a run with the inputs ${described.inputs}`,
    ".",
  );
  return element("div.pair.wide-first", {}, element("div", {}, costs, peak), distribution);
}
