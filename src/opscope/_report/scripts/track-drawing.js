// Drawing one run's track of the timeline.

import { linearScale } from "./scales.js";
import { grouped, sum } from "./stats.js";
import { exactDuration } from "./text.js";

export const TRACK_TOP = 24;
export const ROW_HEIGHT = 26;
const HUES = 7;
const SHORTEST_LABEL = 6;
const NARROWEST_LABELLED = 36;

/** Returns a map from each of the costliest operator types to the name of its colour. */
export function typeColours(operators) {
  const types = [...grouped(operators.filter((each) => !each.isParent), (each) => each.type)];
  const cost = ([, members]) => sum(members.map((each) => each.own));
  types.sort((a, b) => cost(b) - cost(a));
  return new Map(types.slice(0, HUES).map(([type], at) => [type, `hue-${at + 1}`]));
}

export function colourOf({ isParent, type }, colours) {
  return isParent ? "hue-parent" : colours.get(type) ?? "hue-other";
}

export function trackHeight(track) {
  return TRACK_TOP + track.rows * ROW_HEIGHT + 6;
}

/** Draws the track between the times `from` and `to`, and outlines the `marked` operator. */
export function drawTrack(pen, width, track, { from, to, colours, marked }) {
  const x = linearScale(from, to, 0, width);
  const clamped = (time) => Math.min(Math.max(x.at(time), -4), width + 4);
  const top = (span) => TRACK_TOP + span.row * ROW_HEIGHT;
  const height = trackHeight(track);
  const [start, end] = [clamped(0), clamped(track.run.duration)];
  pen.box(
    track.spans.length ? "run" : "hue-other",
    start,
    TRACK_TOP - 4,
    Math.max(end - start, 2),
    height,
  );
  for (const mark of x.marks(Math.max(width / 110, 2)).filter((time) => time >= 0)) {
    const at = Math.round(x.at(mark));
    const text = exactDuration(mark);
    pen.box("grid", at, 4, 1, height);
    if (at + 4 + pen.measure(text) < width) pen.text("muted", text, at + 4, 10);
  }

  const visible = track.spans.filter((span) => span.to >= from && span.from <= to);
  const filledTo = [];
  for (const span of visible) {
    const [left, right] = [clamped(span.from), clamped(span.to)];
    // Skip an event that would add nothing visible. A long loop puts thousands in one pixel.
    if (right - left < 1 && left < filledTo[span.row] && right <= filledTo[span.row]) continue;
    const size = Math.max(right - left - (right - left > 3 ? 1 : 0), 0.75);
    filledTo[span.row] = left + size;
    pen.box(colourOf(span.operator, colours), left, top(span), size, ROW_HEIGHT - 2);
    if (size >= NARROWEST_LABELLED) {
      const label = fitted(pen, span.operator.name, size - 12);
      pen.text("on-hue", label, Math.max(left, 0) + 5, top(span) + ROW_HEIGHT / 2);
    }
  }
  let outlinedTo = -Infinity;
  for (const span of visible.filter((each) => each.operator === marked)) {
    const [left, right] = [clamped(span.from), clamped(span.to)];
    if (right < outlinedTo + 1) continue;
    pen.outline("ink", left, top(span), Math.max(right - left - 1, 1), ROW_HEIGHT - 2);
    outlinedTo = right;
  }
}

/** Shortens a name to `room` pixels. It keeps the end, which says more than the start. */
function fitted(pen, name, room) {
  const width = pen.measure(name);
  if (width <= room) return name;
  const kept = Math.floor(name.length * room / width) - 2;
  return kept >= SHORTEST_LABEL ? `…${name.slice(-kept)}` : "";
}
