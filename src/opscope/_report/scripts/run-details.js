// The descriptions of a run that several sections share.

import { badge, element, facts, meter } from "./dom.js";
import { figureColumn, table, textColumn } from "./table.js";
import { duration, moment, signed, whole } from "./text.js";

const MAX_PARTS = 5;

export function runName(run) {
  return run.isAbandoned ? "A run that never ended" : `Run ${run.id}`;
}

export function runTook(run) {
  return run.isAbandoned ? `at least ${duration(run.duration)}` : duration(run.duration);
}

export function runLine(run) {
  const when = run.startedAt !== null && moment(run.startedAt);
  return [runName(run), runTook(run), run.tag, when, run.error !== null && "failed"]
    .filter(Boolean).join(" · ");
}

export function runTitle(run, prefix = "") {
  return [
    element("strong", {}, prefix + runName(run)),
    element("span", {}, runTook(run)),
    run.tag && element("code", {}, run.tag),
    run.error !== null && badge("failed", "bad"),
    run.isFirst && badge("first run"),
    run.isNewShape && badge("new shapes"),
    run.isSampled && badge("sampled", "warn"),
    run.isTruncated && badge("truncated", "warn"),
    run.isLaunchOnly && badge("launch only", "warn"),
  ];
}

export function runFacts(run) {
  const host = run.host === null ? "" : ` on ${run.host}`;
  const thread = run.thread === null ? "" : `, thread ${run.thread}`;
  return facts([
    ["Started", run.startedAt !== null && `${moment(run.startedAt)} UTC`],
    ["Process", run.pid !== null && `${run.pid}${host}${thread}`],
    ["Session", run.session],
    ["Trace", run.traceId],
    ["Size", run.shapeClass],
    ["Inputs", run.inputs],
    ["On the CPU", run.cpu !== null && duration(run.cpu)],
    ["Waited for a CPU", run.waiting > 0 && `at least ${duration(run.waiting)}`],
    ["Throttled", run.throttled > 0 && `at least ${duration(run.throttled)}`],
    ["Page faults", run.pageFaults > 0 && whole(run.pageFaults)],
    ["Idle before", run.idle !== null && duration(run.idle)],
    ["Runs in flight", run.concurrency > 1 && whole(run.concurrency)],
    ["Error", run.error],
  ]);
}

/**
 * Returns a table of where a run took longer. Each of `parts` has an `operator`, which is null for
 * the remainder, and that operator's `usual` and `actual` times.
 */
export function excessTable(parts, onPick) {
  const excess = (part) => part.actual - part.usual;
  const bar = (time) => meter(time / excess(parts[0]), signed(time, duration), "bad");
  const columns = [
    textColumn("Operator", (part) => part.operator?.name ?? "(outside operators)", "name"),
    figureColumn("Usual", (part) => part.usual, duration),
    figureColumn("This run", (part) => part.actual, duration),
    figureColumn("Excess", excess, bar),
  ];
  const label = "Where the run took longer than usual";
  return table({ label, columns, rows: parts.slice(0, MAX_PARTS), onPick }).node;
}
