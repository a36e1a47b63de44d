// Says what is usual for a run. The page works out no baseline itself. A run that is explained has
// the baseline of `opscope explain`, from _report/explanations.py. Any other run has only the
// running median that the recorder stored with it.

import { greatest } from "./stats.js";

/** Returns the one duration that the page calls usual for `run`, or null if none is known. */
export function usualTime(run) {
  if (run.isAbandoned) return null;
  return run.explanation ? run.explanation.usual_ns : run.runningMedian;
}

export function timesUsual(run) {
  return usualTime(run) ? run.duration / usualTime(run) : null;
}

export function lostTime(run) {
  return run.duration - (usualTime(run) ?? 0);
}

/**
 * Returns the run to draw beneath `run`, or null. It is one of the baseline's runs, if those are
 * known. Otherwise it is an example, and no "× usual" is worked out from it.
 */
export function usualRun(profile, run) {
  return run.explanation?.usualRun ?? exampleFor(profile, run);
}

/** Whether nothing shows that `usual` is an ordinary run. It may be an outlier itself. */
export function isDoubtful({ explanation }, usual) {
  return explanation?.usualRun === usual ? explanation.is_doubtful : usual.isKept;
}

function exampleFor(profile, run) {
  let pool = profile.runs.filter((each) => each !== run && each.error === null && !each.isFirst);
  const preferences = [
    (each) => !each.isKept,
    (each) => each.eventCount > 0 === run.eventCount > 0,
    (each) => each.inputs === run.inputs && !each.isNewShape,
    (each) => each.shapeClass === run.shapeClass,
    (each) => !each.isTruncated,
    (each) => each.host === run.host,
  ];
  for (const prefers of preferences) {
    if (pool.some(prefers)) pool = pool.filter(prefers);
  }
  if (!pool.length) return null;
  pool.sort((a, b) => a.duration - b.duration);
  const wanted = usualTime(run) ?? pool[(pool.length - 1) >> 1].duration;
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
  const explained = profile.runAt(profile.account?.worst);
  const contenders =
    [profile.slowRuns.filter((run) => !run.isFirst), profile.slowRuns, profile.runs]
      .find((runs) => runs.length) ?? [];
  const most = greatest(contenders.map(lostTime));
  return explained ?? contenders.find((run) => lostTime(run) === most);
}
