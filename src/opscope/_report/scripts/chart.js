// A chart with axes. A line of text describes the item that the pointer or the arrow keys select.

import { document } from "./browser.js";
import { drawnCanvas, onKeys } from "./canvas.js";
import { element } from "./dom.js";

const MARGIN = { left: 56, right: 18, top: 18, bottom: 22 };

/**
 * Creates a chart. `draw(pen, area)` draws it, and returns its items from left to right. Each item
 * has `x`, `text()` and optionally `y`. One with `isPoint` is marked by a cross. `onPick` is called with an item when the user clicks it or
 * presses Enter on it.
 */
export function chart({ title, extras, hint, draw, onPick, kind = "chart" }) {
  const readout = element("p.readout", { "aria-live": "polite" }, hint);
  let items = [];
  let current = null;
  let area;
  const label = `${title}. Left and right arrows step through it${onPick ? "; Enter picks" : ""}.`;
  const { canvas, redraw } = drawnCanvas(label, (pen, width, height) => {
    area = { ...MARGIN, right: width - MARGIN.right, bottom: height - MARGIN.bottom };
    items = draw(pen, area);
    const item = items[current];
    if (item) pen.box("muted", item.x - 0.5, area.top, 1, area.bottom - area.top);
    if (item?.isPoint) pen.box("muted", area.left, item.y - 0.5, area.right - area.left, 1);
  });

  function show(at) {
    if (at === current || !items.length) return;
    current = at === null ? null : Math.min(Math.max(at, 0), items.length - 1);
    readout.textContent = at === null ? hint : items[current].text();
    redraw();
  }

  function point({ offsetX, offsetY }) {
    const distance = ({ x, y }) => Math.hypot(x - offsetX, (y ?? offsetY) - offsetY);
    show(items.reduce((best, item, at) => distance(item) < distance(items[best]) ? at : best, 0));
  }

  const pick = () => current !== null && onPick?.(items[current]);
  canvas.addEventListener("pointermove", point);
  canvas.addEventListener("pointerleave", () => document.activeElement !== canvas && show(null));
  canvas.addEventListener("blur", () => show(null));
  canvas.addEventListener("click", (event) => {
    point(event);
    pick();
  });
  onKeys(canvas, {
    ArrowLeft: () => show((current ?? items.length) - 1),
    ArrowRight: () => show((current ?? -1) + 1),
    Home: () => show(0),
    End: () => show(items.length - 1),
    Enter: pick,
  });
  const caption = element("figcaption", {}, element("h3", {}, title), extras);
  /** Draws again when the items are others, so that none stays selected. */
  function reset() {
    current = null;
    readout.textContent = hint;
    redraw();
  }
  return { node: element(`figure.${kind}`, {}, caption, canvas, readout), redraw, reset };
}

export function leftAxis(pen, area, scale, format) {
  for (const mark of scale.marks(Math.max((area.bottom - area.top) / 28, 2))) {
    const y = Math.round(scale.at(mark));
    pen.box("grid", area.left, y, area.right - area.left, 1);
    pen.text("muted", format(mark), area.left - 8, y, "right");
  }
}

export function bottomAxis(pen, area, scale, format, steps = null) {
  pen.box("rule", area.left, area.bottom, area.right - area.left, 1);
  for (const mark of scale.marks(Math.max((area.right - area.left) / 76, 2), steps)) {
    const x = Math.round(scale.at(mark));
    const text = format(mark);
    const furthest = area.right + MARGIN.right - pen.measure(text) / 2;
    pen.box("rule", x, area.bottom, 1, 4);
    pen.text("muted", text, Math.min(x, furthest), area.bottom + 14, "center");
  }
}
