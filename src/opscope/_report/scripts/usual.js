// Picks one ordinary run to show beside a run, and compares the two. The page calls that run
// "usual". It can be any run of the profile, and not only one from `usual_runs`. Causes are named
// only in Python, by _analysis/causes.py.

import { greatest } from "./stats.js";

/**
 * Returns the ordinary run to compare `run` with, or null. Among the runs that are most like `run`,
 * it picks the one nearest to the baseline's duration. If `run` has no explanation, the median of
 * those runs is used instead.
 */
export function usualRun(profile, run) {
  let pool = profile.runs.filter((each) => each !== run && each.error === null && !each.isFirst);
  const preferences = [
    (each) => each.eventCount > 0 === run.eventCount > 0,
    (each) => each.inputs === run.inputs && !each.isNewShape,
    (each) => !each.isKept,
    (each) => !each.isTruncated,
    (each) => each.host === run.host,
  ];
  for (const prefers of preferences) {
    if (pool.some(prefers)) pool = pool.filter(prefers);
  }
  if (!pool.length) return null;
  pool.sort((a, b) => a.duration - b.duration);
  const wanted = run.explanation?.usual_ns ?? pool[(pool.length - 1) >> 1].duration;
  const distance = (each) => Math.abs(each.duration - wanted);
  return pool.reduce((best, each) => distance(each) < distance(best) ? each : best);
}

/**
 * Returns the operators whose own time was longer in `run` than in `usual`, largest excess first. A
 * part whose `operator` is null is the remainder.
 */
export function slowerParts(run, usual) {
  if (!run.eventCount || !usual?.eventCount) return [];
  const [actual, ordinary] = [run, usual].map(ownTimes);
  return [...actual]
    .map(([operator, own]) => ({ operator, actual: own, usual: ordinary.get(operator) ?? 0 }))
    .filter((part) => part.actual > part.usual)
    .sort((a, b) => (b.actual - b.usual) - (a.actual - a.usual));
}

function ownTimes(run) {
  const own = new Map([[null, run.duration]]);
  const add = (operator, time) => own.set(operator, (own.get(operator) ?? 0) + time);
  const events = run.events();
  const seen = new Set(events.map((event) => event.operator));
  for (const { operator, duration } of events) {
    // A failed or truncated run may lack the event of a parent.
    let holder = operator.parent;
    while (holder && !seen.has(holder)) holder = holder.parent;
    add(operator, duration);
    add(holder, -duration);
  }
  return own;
}

/**
 * Returns the run to show first, which is the run that `opscope explain` picks. Without Python's
 * analysis, it is the run with the largest excess over its running median.
 */
export function worstRun(profile) {
  const explained = profile.slowRuns[profile.account?.worst];
  const contenders =
    [profile.slowRuns.filter((run) => !run.isFirst), profile.slowRuns, profile.runs]
      .find((runs) => runs.length) ?? [];
  const excess = (run) => run.duration - (run.runningMedian ?? 0);
  const most = greatest(contenders.map(excess));
  return explained ?? contenders.find((run) => excess(run) === most);
}
