// Turns the saved file's columns of runs into an object for each run. A run's events are decoded
// only when `events()` is called. _storage/saved_runs.py writes the columns.

import { demand, isCount, isList, isMoment, maybe } from "./checks.js";
import { printable, shapesKey, tensorText } from "./text.js";

const NEW_SHAPE = 1;
const FIRST_RUN = 2;

export function readRuns(saved, where, operators) {
  demand(isList(saved?.id_delta, Number.isInteger), where);
  const count = saved.id_delta.length;

  function column(values, key, accepts = maybe(isCount)) {
    const list = isList(values) ? values : Array(count).fill(values);
    demand(isList(list, accepts, count), `${where}.${key}`);
    return list;
  }

  function lookedUp(key, convert) {
    demand(isList(saved[key]?.values), `${where}.${key}`);
    const values = saved[key].values.map((value) => value === null ? null : convert(value));
    const isKnown = (position) => isCount(position) && position < values.length;
    return column(saved[key].positions, key, isKnown).map((position) => values[position]);
  }

  const numbers = (key, accepts) => column(saved[key], key, accepts);
  const [duration, eventCount] = ["duration_ns", "event_count"].map((key) => numbers(key, isCount));
  const [pid, thread, idle, concurrency, cpu, runningMedian] = [
    "pid",
    "thread",
    "idle_ns",
    "concurrency",
    "cpu_ns",
    "usual_ns",
  ].map((key) => numbers(key));
  const [sampled, truncated, novelty] = ["sampled", "truncated", "novelty"].map((key) =>
    numbers(key)
  );
  const [host, tag, error] = ["host", "tag", "error"].map((key) => lookedUp(key, printable));
  // Files of format 1.0 lack these columns.
  const [session, shapeClass, traceId] = ["session_id", "shape_class", "trace_id"].map((key) =>
    key in saved ? lookedUp(key, printable) : []
  );
  const [waiting, throttled, pageFaults, launchOnly] = [
    "waiting_ns",
    "throttled_ns",
    "page_faults",
    "launch_only",
  ].map(
    (key) => key in saved ? numbers(key) : [],
  );
  const inputs = lookedUp("input_shapes", (shapes) => shapes.map(tensorText).join(", "));
  const shapesKeys = lookedUp("input_shapes", shapesKey);
  const steps = saved.origin_s !== null && numbers("started_at_delta_ns", Number.isInteger);

  let [id, sinceOrigin, eventsBefore] = [0, 0, 0];
  const runs = saved.id_delta.map((step, at) => {
    const first = eventsBefore;
    id += step;
    eventsBefore += eventCount[at];
    if (steps) sinceOrigin += steps[at];
    return {
      id,
      startedAt: steps ? saved.origin_s * 1000 + Math.floor(sinceOrigin / 1e6) : null,
      duration: duration[at],
      session: session[at] ?? null,
      host: host[at],
      pid: pid[at],
      thread: thread[at],
      tag: tag[at],
      traceId: traceId[at] ?? null,
      error: error[at],
      inputs: inputs[at],
      shapesKey: shapesKeys[at],
      shapeClass: shapeClass[at] ?? null,
      idle: idle[at],
      concurrency: concurrency[at],
      cpu: cpu[at],
      waiting: waiting[at] ?? null,
      throttled: throttled[at] ?? null,
      pageFaults: pageFaults[at] ?? null,
      runningMedian: runningMedian[at],
      isSampled: sampled[at] === 1,
      isTruncated: truncated[at] === 1,
      isLaunchOnly: launchOnly[at] === 1,
      isFirst: novelty[at] === FIRST_RUN,
      isNewShape: novelty[at] === NEW_SHAPE,
      isAbandoned: id === 0 && error[at] !== null,
      eventCount: eventCount[at],
      events: () => readEvents(saved.events, first, eventCount[at], operators),
    };
  });
  demand(runs.every((run) => isMoment(run.startedAt)), `${where}.started_at_delta_ns`);

  const isOperator = (position) => isCount(position) && position < operators.length;
  const { operator, gap_ns, duration_ns } = saved.events ?? {};
  demand(isList(operator, isOperator, eventsBefore), `${where}.events.operator`);
  demand(isList(gap_ns, maybe(Number.isInteger), eventsBefore), `${where}.events.gap_ns`);
  demand(isList(duration_ns, isCount, eventsBefore), `${where}.events.duration_ns`);
  return runs;
}

function readEvents(saved, first, count, operators) {
  let end = 0;
  return Array.from({ length: count }, (_, at) => {
    const [gap, duration] = [saved.gap_ns[first + at], saved.duration_ns[first + at]];
    const start = gap === null ? null : end + gap;
    if (start !== null) end = start + duration;
    return { operator: operators[saved.operator[first + at]], start, duration };
  });
}
