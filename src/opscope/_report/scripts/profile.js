// Validates a saved profile, and converts it into the object that the page's sections draw.
// docs/file-format.md describes the input. _storage/json_reader.py is the Python reader of the same
// format.

import { readRuns } from "./runs.js";
import { demand, isCount, isList, isMoment, isText, maybe } from "./checks.js";
import { readDescribedRun } from "./described-run.js";
import { sum } from "./stats.js";
import { printable, tensorText, UNKNOWN } from "./text.js";

/**
 * Reads one entry of the content's `profiles`, from _report/content.py. `saved` is the document of
 * a saved file. `account` is Python's analysis of the profile. It is null when the user has opened
 * a saved file, because a saved file holds no analysis.
 */
export function readProfile({ file, label, saved, account }) {
  demand(isText(saved.model?.name) && isText(saved.backend), "model or backend");
  demand(isText(saved.capture) && isText(saved.capture_reason), "capture");
  demand(isCount(saved.timed_runs) && isCount(saved.timed_ns), "timed_runs or timed_ns");
  demand(isList(saved.operators) && isList(saved.history), "operators or history");
  checkStats(saved.latency, "latency");
  const operators = readOperators(saved.operators, account?.known_names);
  const [ring, slow, usual] = ["runs", "slow_runs", "usual_runs"].map((key) =>
    readRuns(saved[key], key, operators)
  );
  const { runAt, ...lists } = eachOnce(ring, slow, usual);
  for (const each of account?.explanations ?? []) {
    runAt(each.run).explanation = { ...each, usualRun: runAt(each.usual_run) };
  }
  const classes = saved.shape_classes ?? [];
  demand(isList(classes), "shape_classes");
  const { since = null, until = null, unplaced_runs: unplaced = 0 } = saved.window ?? {};
  const isMinute = maybe((minute) => Number.isInteger(minute) && isMoment(minute * 60_000));
  demand(isMinute(since) && isMinute(until) && isCount(unplaced), "window");
  const timed = saved.latency.count > 0 && saved.window?.has_subsets !== false;
  return {
    file: file && printable(file),
    name: printable(saved.model.name),
    label: printable(label || saved.model.name),
    saved,
    account,
    operators,
    isImported: saved.model.fingerprint == null,
    remainder: timed ? saved.timed_ns - sum(operators.map((each) => each.own)) : null,
    minutes: saved.history.map((minute, at) => readMinute(minute, `history[${at}]`, operators)),
    classes: classes.map((each, at) =>
      readClass(each, `shape_classes[${at}]`, operators, account?.rates[at])
    ),
    runAt,
    ...lists,
  };
}

function checkStats(stats, where) {
  const { count, total_ns, min_ns, max_ns, buckets, bucket_counts: counts } = stats ?? {};
  demand(isCount(count) && isCount(total_ns) && [min_ns, max_ns].every(maybe(isCount)), where);
  demand(isList(buckets, isCount) && isList(counts, isCount, buckets.length), `${where}.buckets`);
}

/** An operator's `name` is the one that the user knows, which can differ from its `runtimeName`. */
function readOperators(saved, knownNames) {
  const operators = [];
  saved.forEach((each, at) => {
    const where = `operators[${at}]`;
    demand(isText(each?.name) && [each.op_type, each.placement].every(maybe(isText)), where);
    demand(isList(each.sources, isText) && isList(each.inputs), where);
    const figures = [each.output_bytes, each.host_ns, each.flops, each.moved_bytes];
    demand(figures.every((figure) => isCount(figure ?? 0)), where);
    const { outputs = [], weights = [], attributes = [] } = each;
    demand(isList(outputs) && isList(weights) && isList(attributes, isText), where);
    demand(each.parent === null || (isCount(each.parent) && each.parent < at), `${where}.parent`);
    checkStats(each.time, `${where}.time`);
    const parent = operators[each.parent] ?? null;
    if (parent) {
      parent.own -= each.time.total_ns;
      parent.isParent = true;
    }
    operators.push({
      position: at,
      name: knownNames?.[at] ?? printable(each.name),
      runtimeName: printable(each.name),
      index: each.index,
      type: printable(each.op_type ?? UNKNOWN),
      placement: printable(each.placement ?? UNKNOWN),
      onDevice: each.timed_on === "device",
      inputs: each.inputs.map(tensorText),
      outputs: outputs.map(tensorText),
      weights: weights.map(tensorText),
      attributes: attributes.map(printable),
      firstCall: {
        flops: each.flops ?? null,
        movedBytes: each.moved_bytes ?? null,
        outputBytes: each.output_bytes ?? null,
      },
      hostTime: each.host_ns ?? null,
      sources: each.sources.map(printable),
      parent,
      depth: parent ? parent.depth + 1 : 0,
      isParent: false,
      time: each.time,
      own: each.time.total_ns,
    });
  });
  return operators;
}

function readMinute(saved, where, { length }) {
  const { minute, latency, operator_calls: calls, operator_ns: totals } = saved ?? {};
  demand(
    Number.isInteger(minute) && isMoment(minute * 60_000) && isList(totals, isCount, length),
    where,
  );
  demand(isCount(calls) || isList(calls, isCount, length), `${where}.operator_calls`);
  checkStats(latency, `${where}.latency`);
  return { minute, latency, totals, callsOf: (at) => isCount(calls) ? calls : calls[at] };
}

/** Reads a shape class. `own` has each operator's time without that of its children. */
function readClass(saved, where, operators, rates) {
  const { label, latency, timed_runs: timedRuns, operator_ns: totals } = saved ?? {};
  demand(isText(label) && isCount(timedRuns) && isList(totals, isCount, operators.length), where);
  checkStats(latency, `${where}.latency`);
  const own = [...totals];
  for (const { parent, position } of operators) {
    if (parent) own[parent.position] -= totals[position];
  }
  const described = saved.described_run &&
    readDescribedRun(saved.described_run, `${where}.described_run`, operators, rates);
  return { label: printable(label), latency, timedRuns, own, described };
}

/**
 * Merges the three lists of runs, so that each run is one object. If a slow run is still in the
 * ring, the ring's copy is used, because it may have more of the events. `runAt` finds a run by the
 * position that _report/page_runs.py gave it.
 */
function eachOnce(ring, slow, usual) {
  const identity = (run) => [run.session, run.host, run.pid, run.id, run.duration].join(" ");
  const ids = new Set([...slow, ...usual].map((run) => run.id));
  const known = new Map(ring.filter((run) => ids.has(run.id)).map((run) => [identity(run), run]));
  const once = (run) => {
    if (!known.has(identity(run))) known.set(identity(run), run);
    return known.get(identity(run));
  };
  // Abandoned runs are not merged. They all have the id 0, and are never in the ring.
  const slowRuns = slow.map((run) =>
    Object.assign(run.isAbandoned ? run : once(run), { isKept: true })
  );
  const listed = [...ring, ...slowRuns, ...usual.map(once)];
  return {
    ring,
    slowRuns,
    runs: [...new Set(listed)].sort((a, b) => a.startedAt - b.startedAt),
    runAt: (position) => listed[position] ?? null,
  };
}
