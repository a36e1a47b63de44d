// The Timeline section, which shows any kept run above an ordinary run for comparison.

import { legend } from "./canvas.js";
import { absent, element, fill, note, section } from "./dom.js";
import { verdictOf } from "./explanation.js";
import { hasMemory, memoryDetails, memoryOf, memoryStrip } from "./memory.js";
import { typeColours } from "./track-drawing.js";
import { layOut } from "./tracks.js";
import { excessTable, runFacts, runName, runTitle } from "./run-details.js";
import { runPicker } from "./run-picker.js";
import { isDoubtful, slowerParts, usualRun } from "./usual.js";
import { zoomableTracks } from "./zoom.js";

const NO_MATCH = "No kept run of this model has that id or tag, so none is drawn.";

/**
 * Returns the section's `node`, `find(operator)`, and `show(run)`, which draws a run, or none if it
 * is null. `select(run)` makes the whole page show a run. `linkToRequest(run)` returns a button
 * that leads to the run's request, if it has one.
 */
export function timelineSection(profile, { select, linkToRequest }) {
  if (!profile.runs.length) {
    const why = profile.isImported
      ? "The imported file has totals only, and no single run to draw."
      : "No run is kept, so there is none to draw.";
    return { node: section("timeline", "Timeline", absent(why)), show() {} };
  }
  const colours = typeColours(profile.operators);
  const tracks = zoomableTracks(colours);
  const cause = element("div.cause", { "aria-live": "polite" });
  const caveats = element("div");
  const memory = element("div.optional");
  const details = element("div.pair");
  // A run that is picked here also gets its cause here. Other sections already show it.
  const picker = runPicker(profile, (run) => {
    select(run);
    fill(cause, run ? [verdictOf(profile, run), linkToRequest(run)] : note(NO_MATCH));
  });

  function show(run) {
    picker.mark(run);
    for (const part of [cause, caveats, memory, details]) fill(part);
    if (!run) return tracks.show([]);
    const usual = usualRun(profile, run);
    const track = (each, prefix) => (
      { ...layOut(each), title: runTitle(each, prefix), label: prefix + runName(each) }
    );
    const shown = [track(run, "")];
    if (usual) shown.push(track(usual, isDoubtful(run, usual) ? "Compared with: " : "Usual: "));
    const described = memoryOf(profile, run);
    const strip = described && memoryStrip(described, shown[0]);
    tracks.show(shown, strip);
    fill(memory, described && memoryDetails(described, run, strip && tracks.find));
    fill(caveats, caveatsOf(profile, shown).map((text) => note(text)));
    const parts = run.isAbandoned ? [] : slowerParts(run, usual);
    const excess = parts.length > 0 && [
      element("h3", {}, `Where it took longer than run ${usual.id}`),
      excessTable(parts, (part) => tracks.find(part.operator)),
    ];
    fill(details, excess && element("div", {}, excess), runFacts(run));
  }

  const key = [...colours].map(([type, colour]) => [colour, type]);
  if (profile.operators.some((each) => !each.isParent && !colours.has(each.type))) {
    key.push(["hue-other", "other types"]);
  }
  if (profile.operators.some((each) => each.isParent)) key.push(["hue-parent", "holds others"]);
  if (profile.operators.length) key.push(["run", "outside operators"]);
  const drawing = [tracks.controls, tracks.node, legend(key), caveats];
  const content = [picker.node, cause, drawing, memory, details];
  return { node: section("timeline", "Timeline", content), show, find: tracks.find };
}

function caveatsOf(profile, [track, usual]) {
  const { run } = track;
  const tracks = [track, usual].filter(Boolean);
  return [
    !usual && "There is no other ordinary run to show beside it.",
    usual && usual.run.inputs !== run.inputs &&
    `Run ${usual.run.id} had other input shapes: ${usual.run.shapeClass ?? usual.run.inputs}.`,
    usual && isDoubtful(run, usual.run) &&
    `Run ${usual.run.id} may be an outlier too. Too few runs are kept to say what is usual.`,
    !run.eventCount && whyNoEvents(profile, run),
    run.isSampled && "Sampled: only some runs have their operators timed, which can slow them.",
    tracks.some((each) => each.run.isTruncated) &&
    "Truncated: the run had more events than were kept, so operators ran where none is drawn.",
    tracks.some((each) => each.spans.some((span) => !span.isPlaced)) &&
    "The runtime gave durations without starts, so operators are laid end to end. " +
      "Their order and lengths are measured, and their positions are not.",
    track.spans.some((span) => span.operator.onDevice) &&
    "Operators were timed on the device, and the run on the host.",
    profile.classes.some(hasMemory) && !memoryOf(profile, run) &&
    "No run of this size was described, so its memory is not known.",
  ].filter(Boolean);
}

function whyNoEvents({ saved, operators }, run) {
  if (!operators.length) return "Only whole runs were timed, so there are no operators to draw.";
  if (run.error !== null) return "No operator of this run is known to have ended.";
  const rate = saved.sample_every > 1 ? `: they were in one run of ${saved.sample_every}` : "";
  return `Operators were not timed in this run${rate}.`;
}
