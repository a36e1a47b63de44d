// The section on the runs that were kept for being slow or failing.

import { absent, button, element, fill, note, section } from "./dom.js";
import { excessTable, runFacts, runTitle, runTook } from "./run-details.js";
import { figureColumn, table, textColumn } from "./table.js";
import { counted, duration, MISSING, moment, shellWord, times } from "./text.js";
import { slowerParts, usualRun } from "./usual.js";

/**
 * `selectRun(run)` draws a run in the timeline. `showInTimeline(run, operator)` does the same, and
 * also marks the operator and scrolls to the timeline.
 */
export function slowRunsSection(profile, first, { selectRun, showInTimeline }) {
  const runs = profile.slowRuns;
  if (!runs.length) return section("slow-runs", "Slow runs", absent(whyNoSlowRuns(profile)));

  const pane = element("div.explanation", { "aria-live": "polite" });
  const explain = (run) => fill(pane, explanationOf(profile, run, showInTimeline));
  const usualTime = (run) => run.explanation ? run.explanation.usual_ns : run.runningMedian;
  const ratio = (run) => usualTime(run) && !run.isAbandoned ? run.duration / usualTime(run) : null;
  const cause = (run) => run.explanation?.cause ?? (run.error === null ? MISSING : "failed");
  const when = (ms) => moment(ms).slice(5, 19);
  const columns = [
    textColumn("Run", (run) => run.tag ?? (run.id ? `run ${run.id}` : MISSING), "name"),
    runs[0].startedAt !== null &&
    { ...figureColumn("When (UTC)", (run) => run.startedAt, when), fit: "medium" },
    figureColumn("Took", (run) => run.duration, (_, run) => runTook(run)),
    figureColumn("× usual", ratio, times),
    textColumn("Cause", cause),
  ].filter(Boolean);
  const rank = (run) => run === first ? Infinity : run.duration - (usualTime(run) ?? 0);
  const list = table({
    label: "Slow runs",
    columns,
    rows: runs.toSorted((a, b) => rank(b) - rank(a)),
    limit: 12,
    onPick(run) {
      explain(run);
      selectRun(run);
    },
  });
  list.mark(first);
  explain(first);
  const lead = `${counted(runs.length, "run")} kept as the slowest, as outliers or as failures.`;
  return section(
    "slow-runs",
    "Slow runs",
    note(lead, " Pick one to read about it."),
    element("div.pair", {}, list.node, pane),
  );
}

function explanationOf(profile, run, showInTimeline) {
  const { explanation } = run;
  const usual = !explanation && !run.isAbandoned && usualRun(profile, run);
  const parts = explanation?.parts.map(({ operator, usual_ns, actual_ns }) => (
    { operator: profile.operators[operator] ?? null, usual: usual_ns, actual: actual_ns }
  )) ?? slowerParts(run, usual);
  return [
    element("h3.run", {}, runTitle(run)),
    explanation ? element("p.verdict", {}, explanation.text) : unexplained(profile, run, usual),
    parts.length > 0 && excessTable(parts, (part) => showInTimeline(run, part.operator)),
    runFacts(run),
    button("See it in the timeline", () => showInTimeline(run, null), { class: "action" }),
  ];
}

function unexplained(profile, run, usual) {
  const shapes = usual?.inputs === run.inputs ? "the same" : "other";
  const process = run.pid ? ` --pid ${run.pid}` : "";
  const which = `--run ${run.id}${run.session ? ` --session ${shellWord(run.session)}` : process}`;
  const command = profile.file
    ? `opscope explain ${shellWord(profile.file)} ${which}`
    : `profile.explain(${run.id})`;
  return [
    usual && element(
      "p.verdict",
      {},
      `It took ${duration(run.duration)}, ${times(run.duration / usual.duration)} the ` +
        `${duration(usual.duration)} of run ${usual.id}, a usual one with ${shapes} input shapes.`,
    ),
    note(
      profile.account ? "Only the worst runs are explained here." : "A saved file holds no causes.",
      " For this one's, run ",
      element("code", {}, command),
      ".",
    ),
  ];
}

function whyNoSlowRuns({ runs, isImported, saved }) {
  if (isImported && !runs.length) return "The imported file does not list single runs.";
  if (!saved.latency.count && !runs.length) return "No runs were recorded.";
  return "No run was kept as slow or as a failure.";
}
