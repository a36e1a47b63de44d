// The Roofline section: each operator's rate, against the arithmetic that it does for a byte.

import { legend } from "./canvas.js";
import { bottomAxis, chart, leftAxis } from "./chart.js";
import { element, fill, note, section } from "./dom.js";
import { logScale } from "./scales.js";
import { greatest, least } from "./stats.js";
import { duration, flops, withPrefix } from "./text.js";
import { colourOf, typeColours } from "./track-drawing.js";
import { flopRate, rateText, workScope } from "./work.js";

// logScale starts at 1, so the bottom axis counts FLOPs for a thousand bytes.
const BYTES = 1000;
const RADIUS = { least: 2.5, most: 13 };
const HINT = "A dot's area follows the time of its call. Click one to open its operator.";

const intensity = (call) => call.flops / call.movedBytes;
const threeDigits = (number) => Number(number.toPrecision(3)).toLocaleString("en-US");

function plotted({ calls }) {
  return [...calls.values()].filter((call) => flopRate(call) && call.movedBytes)
    .sort((a, b) => intensity(a) - intensity(b));
}

/** Returns null if no operator has a rate in FLOPs. `onPick` is called with an operator. */
export function rooflineSection(profile, choice, onPick) {
  if (!choice.runs.some((run) => plotted(run).length)) return null;
  const colours = typeColours(profile.operators);
  const roofs = roofsOf(profile);
  const [scope, key] = [note(), element("span")];
  let calls = [];
  const plot = chart({
    title: "Rate, by the arithmetic for each byte read or written",
    kind: "roofline",
    extras: key,
    hint: HINT,
    draw: (pen, area) => calls.length ? draw(pen, area, calls, roofs, colours) : [],
    onPick: (item) => onPick(item.operator),
  });

  function update() {
    calls = plotted(choice.run());
    const shown = new Set(calls.map((call) => colourOf(call.operator, colours)));
    const entries = [...colours, ["other types", "hue-other"]].map(([type, hue]) => [hue, type]);
    fill(key, legend(entries.filter(([hue]) => shown.has(hue))));
    fill(scope, workScope(choice.run(), profile));
    plot.node.hidden = !calls.length;
    plot.reset();
  }

  const menu = choice.control("Size", update);
  update();
  const controls = menu && element("div.controls", {}, menu);
  return section("roofline", "Roofline", scope, controls, plot.node, note(roofsText(roofs)));
}

/** Returns the rate of main memory and the peaks, or null if none was measured. */
function roofsOf({ saved, account }) {
  const peaks = Object.entries(account.peak_flops).filter(([, rate]) => rate);
  return peaks.length ? { memory: saved.machine_peak.memory_bytes, peaks } : null;
}

function roofsText(roofs) {
  if (!roofs) return "There are no roofs, because only opscope bench measures the machine's peak.";
  const peaks = roofs.peaks.map(([name, rate]) => `${flops(rate)}/s in ${name}`).join(" and ");
  return `This machine's peak is ${peaks}. One thread reads ${withPrefix(roofs.memory, "B/s")} ` +
    "from main memory. An operator whose data is in the cache can lie above main memory's roof.";
}

function draw(pen, area, calls, roofs, colours) {
  const peaks = roofs?.peaks.map(([, rate]) => rate) ?? [];
  const across = [...calls.map(intensity), ...peaks.map((rate) => rate / roofs.memory)];
  const up = [...calls.map(flopRate), ...peaks];
  const [left, right] = [least(across) / 3, greatest(across) * 3];
  const [bottom, top] = [least(up) / 2.5, greatest(up) * 2];
  const x = logScale(left * BYTES, right * BYTES, area.left, area.right);
  const y = logScale(bottom, top, area.bottom, area.top);
  const at = (perByte, rate) => [x.at(perByte * BYTES), y.at(rate)];
  leftAxis(pen, area, y, (rate) => withPrefix(rate, "").replace(/\.0+ /, " "));
  bottomAxis(pen, area, x, (mark) => threeDigits(mark / BYTES));
  pen.text("muted", "FLOP/s", area.left - 8, 6, "right");
  pen.text("muted", "FLOPs a byte", area.right, area.bottom - 9, "right");

  const longest = greatest(calls.map((call) => call.ns));
  // Small dots are drawn last, so that large ones do not hide them.
  for (const call of calls.toSorted((a, b) => b.ns - a.ns)) {
    const radius = Math.max(RADIUS.most * Math.sqrt(call.ns / longest), RADIUS.least);
    const centre = at(intensity(call), flopRate(call));
    pen.dot("muted", ...centre, radius + 0.75);
    pen.dot(colourOf(call.operator, colours), ...centre, radius);
  }

  if (roofs) {
    const { memory } = roofs;
    const [start, highest] = [Math.max(left, bottom / memory), greatest(peaks)];
    const ridge = at(highest / memory, highest);
    pen.line("ink", [at(start, start * memory), ridge], 1.5);
    pen.text("ink", "main memory", ridge[0] - 10, ridge[1] - 5, "right");
    for (const [name, rate] of roofs.peaks) {
      pen.line("ink", [at(rate / memory, rate), at(right, rate)], 1.5);
      pen.text("ink", `${name} peak`, area.right, y.at(rate) - 9, "right");
    }
  }

  return calls.map((call) => {
    const { operator } = call;
    const [x, y] = at(intensity(call), flopRate(call));
    const text = () =>
      `${operator.name} (${operator.type}): ${rateText(call)}. ${flops(call.flops)} in ` +
      `${duration(call.ns)}, ${threeDigits(intensity(call))} FLOPs a byte.`;
    return { operator, x, y, text, isPoint: true };
  });
}
