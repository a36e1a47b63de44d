// Says why a run took as long as it did. Slow runs, Requests and Timeline all show it.

import { button, element, note } from "./dom.js";
import { excessTable, runFacts, runTitle } from "./run-details.js";
import { duration, MISSING, shellWord, times } from "./text.js";
import { slowerParts, timesUsual, usualRun, usualTime } from "./usual.js";

export function causeOf(run) {
  return run.explanation?.cause ?? (run.error === null ? MISSING : "failed");
}

/** Returns a run's whole explanation. `showInTimeline(run, operator)` is for its buttons. */
export function explanationOf(profile, run, showInTimeline) {
  const parts = run.explanation?.parts.map(({ operator, usual_ns, actual_ns }) => (
    { operator: profile.operators[operator] ?? null, usual: usual_ns, actual: actual_ns }
  )) ?? (run.isAbandoned ? [] : slowerParts(run, usualRun(profile, run)));
  return [
    element("h3.run", {}, runTitle(run)),
    verdictOf(profile, run),
    parts.length > 0 && excessTable(parts, (part) => showInTimeline(run, part.operator)),
    runFacts(run),
    button("See it in the timeline", () => showInTimeline(run, null), { class: "action" }),
  ];
}

/** Returns the paragraph of `opscope explain`, or else the command that prints it. */
export function verdictOf(profile, run) {
  if (run.explanation) return element("p.verdict", {}, run.explanation.text);
  const process = run.pid ? ` --pid ${run.pid}` : "";
  const which = `--run ${run.id}${run.session ? ` --session ${shellWord(run.session)}` : process}`;
  const command = profile.file
    ? `opscope explain ${shellWord(profile.file)} ${which}`
    : `profile.explain(${run.id})`;
  const comparison = timesUsual(run) === null
    ? ". The recorder had no usual time for inputs of its size."
    : `, ${times(timesUsual(run))} the usual ${duration(usualTime(run))}, which is the ` +
      "recorder's running median for inputs of about its size.";
  return [
    !run.isAbandoned && element("p.verdict", {}, `It took ${duration(run.duration)}${comparison}`),
    note(
      profile.account ? "Only the worst runs are explained here." : "A saved file holds no causes.",
      " For this one's, run ",
      element("code", {}, command),
      ".",
    ),
  ];
}
