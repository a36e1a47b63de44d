// A canvas that draws itself again when its width or the theme changes.

import { getComputedStyle, ResizeObserver } from "./browser.js";
import { element } from "./dom.js";

/**
 * Returns the canvas and its `redraw` function. The canvas handles keys itself, so it has the role
 * "application", which tells a screen reader to pass keys through.
 */
export function drawnCanvas(label, draw) {
  const canvas = element("canvas", { tabindex: 0, role: "application", "aria-label": label });
  function redraw() {
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!width) return;
    const density = globalThis.devicePixelRatio;
    canvas.width = Math.round(width * density);
    canvas.height = Math.round(height * density);
    const context = canvas.getContext("2d");
    context.scale(density, density);
    draw(pen(context, getComputedStyle(canvas)), width, height);
  }
  new ResizeObserver(redraw).observe(canvas);
  canvas.addEventListener("themechange", redraw);
  return { canvas, redraw };
}

/** Returns drawing functions. A colour is the name of a CSS custom property, without "--". */
function pen(context, style) {
  const known = {};
  const use = (name) => {
    context.fillStyle = context.strokeStyle = known[name] ??= style.getPropertyValue(`--${name}`);
  };
  context.font = `11px ${style.fontFamily}`;
  context.textBaseline = "middle";
  context.lineJoin = "round";
  return {
    measure: (text) => context.measureText(text).width,
    box(colour, x, y, width, height) {
      use(colour);
      context.fillRect(x, y, width, height);
    },
    outline(colour, x, y, width, height) {
      use(colour);
      context.lineWidth = 2;
      context.strokeRect(x, y, width, height);
    },
    line(colour, points, width = 1) {
      use(colour);
      context.lineWidth = width;
      context.beginPath();
      for (const [x, y] of points) context.lineTo(x, y);
      context.stroke();
    },
    dot(colour, x, y, radius) {
      use(colour);
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      context.fill();
    },
    text(colour, text, x, y, align = "left") {
      use(colour);
      context.textAlign = align;
      context.fillText(text, x, y);
    },
  };
}

/** Runs the action for a key, unless the key is part of one of the browser's shortcuts. */
export function onKeys(node, actions) {
  node.addEventListener("keydown", (event) => {
    if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

export function legend(entries) {
  const entry = ([colour, text]) => {
    const swatch = element("span.swatch");
    swatch.style.background = `var(--${colour})`;
    return element("span", {}, swatch, text);
  };
  return element("span.legend", {}, entries.map(entry));
}
