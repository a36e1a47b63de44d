// Tracks that share one time scale. The pointer, the keys and the buttons zoom and pan them all.
// Zooming lines the tracks up at an operator, which can start at another time in each run.

import { drawnCanvas, onKeys } from "./canvas.js";
import { button, checkbox, element, fill } from "./dom.js";
import { drawTrack, ROW_HEIGHT, TRACK_TOP, trackHeight } from "./track-drawing.js";
import { counterpart } from "./tracks.js";
import { greatest, sum } from "./stats.js";
import { counted, duration } from "./text.js";

const NARROWEST_VIEW = 20;
const DRAG_PIXELS = 4;
const TRACK_HINT = "Drag to move, Ctrl+wheel to zoom, double-click to zoom to an operator. " +
  "Keys: ← → operator, Enter zoom to it, + − zoom, Shift+← → move, 0 fit.";

const middleOf = (span) => (span.from + span.to) / 2;

export function zoomableTracks(colours) {
  const node = element("div.tracks");
  const readout = element("p.readout", { "aria-live": "polite" }, TRACK_HINT);
  const range = element("output.range");
  let tracks = [];
  let strip = null; // What is drawn under the tracks, in step with the first; see memory.js.
  let redraws = [];
  let stretched = false;
  let marked = null; // The selected event, as { track, span }.
  let view = [0, 1]; // The visible range as [start, length], in fractions of the timeline.
  let shifts = new Map(); // How far a track's visible range is from `view`, in the same fractions.

  const extent = (track) => stretched ? track.end : greatest(tracks.map((each) => each.end));
  /** Returns a track's visible range as [start, length], in its own time. */
  const visible = (track) =>
    [view[0] + (shifts.get(track) ?? 0), view[1]].map((fraction) => fraction * extent(track));
  const redrawAll = () => redraws.forEach((redraw) => redraw());

  function look(from, size) {
    if (!tracks.length) return;
    size = Math.min(Math.max(size, NARROWEST_VIEW / extent(tracks[0])), 1);
    from = Math.min(Math.max(from, 0), 1 - size);
    view = [from, size];
    if (size === 1) shifts = new Map();
    const [start, length] = visible(tracks[0]);
    range.textContent = `${duration(length)} from ${start ? duration(start) : "the start"}`;
    redrawAll();
  }

  /** Shifts the other tracks, so that the same part of the same operator is in line with `time`. */
  function lineUp({ track, span }, time) {
    const part = Math.min(Math.max((time - span.from) / (span.to - span.from || 1), 0), 1);
    const place = (each, { from, to }) => (from + part * (to - from)) / extent(each);
    view[0] += shifts.get(track) ?? 0;
    shifts = new Map(tracks.map((other) => {
      const same = counterpart(span, track, other);
      return [other, same ? place(other, same) - place(track, span) : 0];
    }));
  }

  /** Zooms by `factor`. `pivot` is the point that stays in place, as a fraction of the view. */
  function zoom(factor, pivot = markedPivot() ?? 0.5) {
    if (!tracks.length) return;
    const track = marked?.track ?? tracks[0];
    const [start, length] = visible(track);
    const time = start + pivot * length;
    const isAtPivot = (span) => span && span.from <= time && time <= span.to;
    const span = isAtPivot(marked?.span) ? marked.span : track.spans.findLast(isAtPivot);
    if (span) lineUp({ track, span }, time);
    const [from, size] = view;
    const wanted = Math.max(size / factor, NARROWEST_VIEW / extent(tracks[0]));
    look(from + pivot * (size - wanted), wanted);
  }

  function markedPivot() {
    if (!marked) return null;
    const [start, length] = visible(marked.track);
    const pivot = (middleOf(marked.span) - start) / length;
    return pivot >= 0 && pivot <= 1 ? pivot : null;
  }

  function zoomToMarked() {
    if (!marked) return;
    lineUp(marked, middleOf(marked.span));
    const [from, to] = [marked.span.from, marked.span.to].map((at) => at / extent(marked.track));
    look(from - (to - from) / 4, (to - from) * 1.5);
  }

  function mark(track, span) {
    if (span === marked?.span) return;
    marked = span && { track, span };
    readout.textContent = span ? describe(track, span) : TRACK_HINT;
    redrawAll();
  }

  function describe(track, { operator, from, to, isPlaced }) {
    const other = tracks.find((each) => each !== track && each.spans.length);
    const calls = other?.spans.filter((span) => span.operator === operator);
    const more = strip?.textOf(operator);
    return [
      `${operator.name} (${operator.type}): ${duration(to - from)}`,
      isPlaced && ` at ${duration(from)}`,
      operator.onDevice && ", timed on the device",
      more && `, ${more}`,
      calls && `. In run ${other.run.id}: `,
      calls && duration(sum(calls.map((span) => span.to - span.from))),
      calls && calls.length !== 1 && ` in ${counted(calls.length, "call")}`,
    ].filter(Boolean).join("");
  }

  function step(track, by) {
    const { spans } = track;
    const [from, size] = visible(track);
    const at = marked?.track === track
      ? spans.indexOf(marked.span) + by
      : spans.findIndex((span) => span.to > from);
    if (!spans[at]) return;
    mark(track, spans[at]);
    lineUp(marked, spans[at].from);
    const isHidden = spans[at].to < from || spans[at].from > from + size;
    look(isHidden ? spans[at].from / extent(track) - view[1] / 2 : view[0], view[1]);
  }

  function spanAt(track, { offsetX, offsetY, target }) {
    const [from, size] = visible(track);
    const pixel = size / target.clientWidth;
    const time = from + offsetX * pixel;
    const row = Math.floor((offsetY - TRACK_TOP) / ROW_HEIGHT);
    const within = (slack) => (span) =>
      span.row === row && span.from - slack <= time && time <= span.to + slack;
    return track.spans.find(within(0)) ?? track.spans.find(within(2 * pixel));
  }

  function followPointer(canvas, track, pointedAt) {
    let grip = null;
    canvas.addEventListener("pointerdown", (event) => {
      grip = { x: event.clientX, from: view[0] };
      canvas.setPointerCapture(event.pointerId);
      mark(track, pointedAt(event));
    });
    canvas.addEventListener("lostpointercapture", () => grip = null);
    canvas.addEventListener("pointermove", (event) => {
      const pixels = grip && grip.x - event.clientX;
      if (!grip) {
        mark(track, pointedAt(event) ?? (marked?.track === track ? marked.span : null));
      } else if (Math.abs(pixels) >= DRAG_PIXELS || view[0] !== grip.from) {
        look(grip.from + pixels / canvas.clientWidth * view[1], view[1]);
      }
    });
    canvas.addEventListener("dblclick", zoomToMarked);
    canvas.addEventListener("wheel", (event) => {
      // The wheel alone scrolls the page. Browsers report a touchpad pinch as Ctrl+wheel.
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const turn = Math.min(Math.max(-event.deltaY, -30), 30);
      zoom(2 ** (turn / 50), event.offsetX / canvas.clientWidth);
    }, { passive: false });
  }

  function followKeys(canvas, track) {
    const sideways = (by) => (event) =>
      event.shiftKey ? look(view[0] + by * view[1] / 4, view[1]) : step(track, by);
    onKeys(canvas, {
      ArrowLeft: sideways(-1),
      ArrowRight: sideways(1),
      Enter: zoomToMarked,
      "+": () => zoom(2),
      "=": () => zoom(2),
      "-": () => zoom(0.5),
      "0": () => look(0, 1),
    });
  }

  /** Returns a canvas that shows the visible part of a track, and that zooms and moves it. */
  function canvasOf(track, { label, height, draw, pointedAt }) {
    const { canvas, redraw } = drawnCanvas(`${label}. ${TRACK_HINT}`, (pen, width) => {
      const [from, size] = visible(track);
      draw(pen, width, { from, to: from + size, colours, marked: marked?.span.operator });
    });
    canvas.style.height = `${height}px`;
    followPointer(canvas, track, pointedAt);
    followKeys(canvas, track);
    redraws.push(redraw);
    return canvas;
  }

  function trackNode(track) {
    const canvas = canvasOf(track, {
      label: track.label,
      height: trackHeight(track),
      draw: (pen, width, range) => drawTrack(pen, width, track, range),
      pointedAt: (event) => spanAt(track, event),
    });
    return element("div.track", {}, element("h3.run", {}, track.title), canvas);
  }

  function stripNode(track) {
    const pointedAt = ({ offsetX, target }) => {
      const [from, size] = visible(track);
      return strip.spanAt(from + offsetX / target.clientWidth * size);
    };
    const canvas = canvasOf(track, { ...strip, pointedAt });
    return element("div.under-tracks", {}, element("h3", {}, strip.label), canvas);
  }

  const stretch = (isOn) => {
    stretched = isOn;
    if (marked) lineUp(marked, middleOf(marked.span));
    look(...view);
  };
  return {
    node: [node, readout],
    controls: element(
      "div.controls",
      {},
      button("Zoom in", () => zoom(2)),
      button("Zoom out", () => zoom(0.5)),
      button("Fit", () => look(0, 1)),
      checkbox("Stretch each run to the width", stretch),
      range,
    ),
    show(newTracks, newStrip = null) {
      [tracks, strip, redraws] = [newTracks, newStrip, []];
      mark(null, undefined);
      fill(node, tracks.map(trackNode), strip && stripNode(tracks[0]));
      range.textContent = "";
      look(0, 1);
    },
    /** Marks an operator's longest event in the first track, and zooms to it if it is small. */
    find(operator) {
      const length = (span) => span.to - span.from;
      const [longest] = tracks[0].spans.filter((span) => span.operator === operator)
        .sort((a, b) => length(b) - length(a));
      mark(tracks[0], longest);
      if (longest && length(longest) < extent(tracks[0]) / 20) zoomToMarked();
      else look(0, 1);
    },
  };
}
