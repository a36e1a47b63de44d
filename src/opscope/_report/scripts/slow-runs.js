// The section on the runs that were kept for being slow or failing.

import { absent, element, fill, note, section } from "./dom.js";
import { causeOf, explanationOf } from "./explanation.js";
import { runTook } from "./run-details.js";
import { grouped } from "./stats.js";
import { figureColumn, table, textColumn } from "./table.js";
import { counted, MISSING, shortMoment, times } from "./text.js";
import { lostTime, timesUsual } from "./usual.js";

/**
 * Returns the section's `node`, and `show(run)`, which explains a run, or none if it is null.
 * `select(run)` makes the whole page show a run. `showInTimeline(run, operator)` does the same, and
 * also marks the operator and scrolls to the timeline.
 */
export function slowRunsSection(profile, first, { select, showInTimeline }) {
  const runs = profile.slowRuns;
  if (!runs.length) {
    return { node: section("slow-runs", "Slow runs", absent(whyNoSlowRuns(profile))), show() {} };
  }
  const byTag = grouped(runs, (run) => run.tag);
  const name = ({ tag, id }) => {
    if (tag === null) return id ? `run ${id}` : MISSING;
    return id && byTag.get(tag).length > 1 ? `${tag} · run ${id}` : tag;
  };
  const columns = [
    textColumn("Run", name, "name"),
    runs[0].startedAt !== null && figureColumn("When (UTC)", (run) => run.startedAt, shortMoment),
    figureColumn("Took", (run) => run.duration, (_, run) => runTook(run)),
    figureColumn("× usual", timesUsual, times),
    textColumn("Cause", causeOf),
  ].filter(Boolean);
  const rank = (run) => run === first ? Infinity : lostTime(run);
  const list = table({
    label: "Slow runs",
    columns,
    rows: runs.toSorted((a, b) => rank(b) - rank(a)),
    limit: 12,
    onPick: select,
  });
  const pane = element("div.explanation", { "aria-live": "polite" });
  const lead = `${counted(runs.length, "run")} kept as the slowest, as outliers or as failures.`;
  const content = [
    note(lead, " Pick one to read about it."),
    element("div.pair", {}, list.node, pane),
  ];
  return {
    node: section("slow-runs", "Slow runs", content),
    show(run) {
      list.mark(run);
      fill(
        pane,
        run ? explanationOf(profile, run, showInTimeline) : note("No run is picked."),
        run && !run.isKept && note("It is not in the table, because it was not kept as slow."),
      );
    },
  };
}

function whyNoSlowRuns({ runs, isImported, saved }) {
  if (isImported && !runs.length) return "The imported file does not list single runs.";
  if (!saved.latency.count && !runs.length) return "No runs were recorded.";
  return "No run was kept as slow or as a failure.";
}
