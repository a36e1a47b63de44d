// The memory of a run's tensors: a strip under the timeline, and the peak beside the arena.

import { button, element, facts, meter, note } from "./dom.js";
import { greatest } from "./stats.js";
import { figureColumn, table, textColumn } from "./table.js";
import { bytes, times } from "./text.js";

const STRIP = { height: 96, top: 18 };
// A larger arena is not drawn, because it would flatten the live bytes.
const MAX_ARENA_TO_PEAK = 4;

export const hasMemory = (each) => Boolean(each.described?.peak || each.described?.arenaBytes);

/** Returns the described run that has this run's shapes, or else the one of its class, or null. */
export function memoryOf({ classes }, run) {
  const known = classes.filter(hasMemory);
  const found = known.find((each) => each.described.shapesKey === run.shapesKey) ??
    known.find((each) => each.label === run.shapeClass);
  return found?.described ?? null;
}

/** Returns a sentence on the class that needs the most memory, or null. */
export function memoryFinding({ classes }) {
  const known = classes.filter(hasMemory);
  const need = ({ described }) => described.peak?.liveBytes ?? described.arenaBytes;
  const most = greatest(known.map(need));
  const top = known.find((each) => need(each) === most);
  if (!top) return null;
  const { peak, arenaBytes } = top.described;
  const size = classes.length > 1 ? ` for ${top.label}` : "";
  const arena = arenaBytes ? `The runtime's arena holds ${bytes(arenaBytes)}` : null;
  if (!peak) return `${arena}${size}.`;
  const live = `Live tensors peak at ${bytes(most)}${size}, during ${peak.operator.name}.`;
  return arena ? `${live} ${arena}.` : live;
}

/** Returns the strip that zoom.js draws under the tracks, or null if there is nothing to draw. */
export function memoryStrip({ calls, peak, arenaBytes }, track) {
  // A step lasts from the end of the one before it. A parent's step follows those of its children.
  const steps = track.spans.filter((span) => calls.has(span.operator))
    .sort((a, b) => a.to - b.to || b.row - a.row)
    .map((span, at, all) => (
      { span, from: all[at - 1]?.to ?? span.from, live: calls.get(span.operator).liveBytes }
    ));
  if (!steps.length || !peak.liveBytes) return null;
  const showsArena = arenaBytes > 0 && arenaBytes <= MAX_ARENA_TO_PEAK * peak.liveBytes;
  const most = Math.max(peak.liveBytes, showsArena ? arenaBytes : 0);
  const floor = STRIP.height - 1;
  const y = (size) => Math.round(floor - size / most * (floor - STRIP.top));

  function draw(pen, width, { from, to, marked }) {
    const x = (time) => Math.min(Math.max((time - from) / (to - from) * width, 0), width);
    const visible = steps.filter((step) => step.span.to >= from && step.from <= to);
    // Each pixel shows the largest of its steps, so that a short peak is never lost.
    const paint = (colour, chosen) => {
      const columns = new Float64Array(width + 1);
      for (const { span, from, live } of chosen) {
        const first = Math.round(x(from));
        for (let at = first; at === first || at < Math.round(x(span.to)); at++) {
          columns[at] = Math.max(columns[at], live);
        }
      }
      columns.forEach((live, at) => live && pen.box(colour, at, y(live), 1, floor - y(live)));
    };
    const of = (operator) => visible.filter((step) => step.span.operator === operator);
    paint("live", visible);
    paint("warn", of(peak.operator));
    paint("ink", of(marked));
    pen.box("rule", 0, floor, width, 1);

    pen.box("warn", 0, y(peak.liveBytes), width, 1);
    pen.text("warn-ink", `peak ${bytes(peak.liveBytes)}`, 2, y(peak.liveBytes) - 8);
    if (!showsArena) return;
    pen.box("muted", 0, y(arenaBytes), width, 1);
    pen.text("muted", `arena ${bytes(arenaBytes)}`, width - 2, y(arenaBytes) - 8, "right");
  }

  return {
    label: `Live memory, along run ${track.run.id}`,
    height: STRIP.height,
    draw,
    spanAt: (time) => steps.find((step) => step.from <= time && time <= step.span.to)?.span,
    textOf: (operator) => calls.has(operator) && `${bytes(calls.get(operator).liveBytes)} live`,
  };
}

/** Returns the peak and the arena, and the tensors at the peak. `find` shows an operator. */
export function memoryDetails(described, run, find) {
  const { peak, peakTensors, arenaBytes, inputs } = described;
  const during = peak &&
    (find
      ? button(peak.operator.name, () => find(peak.operator), { class: "link" })
      : peak.operator.name);
  const ratio = peak?.liveBytes ? `, ${times(arenaBytes / peak.liveBytes)} the peak` : "";
  const about = [
    element("h3", {}, "Memory"),
    facts([
      ["Peak", peak && bytes(peak.liveBytes)],
      ["During", during],
      ["Arena", arenaBytes > 0 && bytes(arenaBytes) + ratio],
    ]),
    described.shapesKey !== run.shapesKey && element(
      "p.caution",
      {},
      `These figures are of a run with the inputs ${inputs}. This run had other shapes, so its ` +
        "own figures differ.",
    ),
    peak && note(
      "A tensor is live from the operator that writes it to the last that reads it. " +
        "Weights, the model's inputs and a kernel's scratch memory do not count.",
    ),
  ];
  const bar = (size) => meter(size / peakTensors[0].bytes, bytes(size));
  const tensors = peak && peakTensors.length > 0 && table({
    label: "Largest tensors at the peak",
    columns: [
      textColumn("Largest tensors at the peak", (tensor) => tensor.text, "name"),
      figureColumn("Size", (tensor) => tensor.bytes, bar),
    ],
    rows: peakTensors,
  }).node;
  return element("div.pair.memory", {}, element("div", {}, about), tensors);
}
