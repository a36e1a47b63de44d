// The Timeline section, which shows any kept run above an ordinary run for comparison.

import { legend } from "./canvas.js";
import { absent, element, fill, note, section } from "./dom.js";
import { typeColours } from "./track-drawing.js";
import { layOut } from "./tracks.js";
import { excessTable, runFacts, runName, runTitle } from "./run-details.js";
import { runPicker } from "./run-picker.js";
import { slowerParts, usualRun } from "./usual.js";
import { zoomableTracks } from "./zoom.js";

export function timelineSection(profile, first) {
  if (!first) {
    const why = profile.isImported
      ? "The imported file has totals only, and no single run to draw."
      : "No run is kept, so there is none to draw.";
    return { node: section("timeline", "Timeline", absent(why)) };
  }
  const colours = typeColours(profile.operators);
  const tracks = zoomableTracks(colours);
  const picker = runPicker(profile, selectRun);
  const caveats = element("div");
  const details = element("div.pair");

  function selectRun(run) {
    const usual = usualRun(profile, run);
    const shown = [[run, ""], [usual, "Usual: "]].filter(([each]) => each).map(([each, prefix]) => (
      { ...layOut(each), title: runTitle(each, prefix), label: prefix + runName(each) }
    ));
    picker.mark(run);
    tracks.show(shown);
    fill(caveats, caveatsOf(profile, shown).map((text) => note(text)));
    const parts = run.isAbandoned ? [] : slowerParts(run, usual);
    const excess = parts.length > 0 && [
      element("h3", {}, `Where it took longer than run ${usual.id}`),
      excessTable(parts, (part) => tracks.find(part.operator)),
    ];
    fill(details, excess && element("div", {}, excess), runFacts(run));
  }

  selectRun(first);
  const key = [...colours].map(([type, colour]) => [colour, type]);
  if (profile.operators.some((each) => !each.isParent && !colours.has(each.type))) {
    key.push(["hue-other", "other types"]);
  }
  if (profile.operators.some((each) => each.isParent)) key.push(["hue-parent", "holds others"]);
  if (profile.operators.length) key.push(["run", "outside operators"]);
  const content = [picker.node, tracks.controls, tracks.node, legend(key), caveats, details];
  return { node: section("timeline", "Timeline", content), selectRun, find: tracks.find };
}

function caveatsOf(profile, [track, usual]) {
  const { run } = track;
  const tracks = [track, usual].filter(Boolean);
  return [
    !usual && "There is no other ordinary run to show beside it.",
    usual && usual.run.inputs !== run.inputs &&
    `No ordinary run with the same input shapes is kept. The usual one had ${usual.run.inputs}.`,
    !run.eventCount && whyNoEvents(profile, run),
    run.isSampled && "Sampled: only some runs have their operators timed, which can slow them.",
    tracks.some((each) => each.run.isTruncated) &&
    "Truncated: the run had more events than were kept, so operators ran where none is drawn.",
    tracks.some((each) => each.spans.some((span) => !span.isPlaced)) &&
    "The runtime gave durations without starts, so operators are laid end to end. " +
      "Their order and lengths are measured, and their positions are not.",
    track.spans.some((span) => span.operator.onDevice) &&
    "Operators were timed on the device, and the run on the host.",
  ].filter(Boolean);
}

function whyNoEvents({ saved, operators }, run) {
  if (!operators.length) return "Only whole runs were timed, so there are no operators to draw.";
  if (run.error !== null) return "No operator of this run is known to have ended.";
  const rate = saved.sample_every > 1 ? `: they were in one run of ${saved.sample_every}` : "";
  return `Operators were not timed in this run${rate}.`;
}
