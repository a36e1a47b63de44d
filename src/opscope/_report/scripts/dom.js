// Helpers that build DOM elements. A string always becomes a text node, so text from a profile is
// never parsed as HTML.

import { document } from "./browser.js";

/**
 * Creates an element. `tag` may include classes, as in "p.note". An attribute whose name starts
 * with "on" adds an event listener. An attribute that is false, null or undefined is left out.
 */
export function element(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  if (classes.length) node.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(key, value);
  }
  fill(node, children);
  return node;
}

export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) node.append(child);
}

export function button(label, onclick, attributes = {}) {
  return element("button", { type: "button", onclick, ...attributes }, label);
}

export function labelled(text, control) {
  return element("label", {}, text, control);
}

export function checkbox(text, onChange) {
  const box = element("input", { type: "checkbox", onchange: () => onChange(box.checked) });
  return element("label", {}, box, text);
}

export function section(id, title, ...children) {
  const heading = element("h2", { id: `${id}-title`, tabindex: -1 }, title);
  return element("section", { id, "aria-labelledby": heading.id }, heading, children);
}

export function note(...children) {
  return element("p.note", {}, children);
}

/** Returns a placeholder that says why there is nothing to show. */
export function absent(...children) {
  return element("p.absent", {}, children);
}

export function badge(text, kind = "plain") {
  return element(`span.badge.${kind}`, {}, text);
}

/** Returns a description list of [label, value] pairs. Pairs without a value are left out. */
export function facts(pairs, kind = "facts") {
  const fact = ([label, value]) =>
    element("div", {}, element("dt", {}, label), element("dd", {}, value));
  return element(`dl.${kind}`, {}, pairs.filter(([, value]) => value).map(fact));
}

/** Returns `text` with a bar before it. `fraction` of its width is filled, starting at `offset`. */
export function meter(fraction, text, kind = "plain", offset = 0) {
  const bar = element(`span.${kind}`);
  bar.style.width = `${100 * Math.min(Math.abs(fraction) || 0, 1)}%`;
  bar.style.marginLeft = `${100 * offset}%`;
  return element("span.meter", {}, element("span.meter-bar", {}, bar), element("span", {}, text));
}

/**
 * Scrolls to a section and focuses its heading. It does not use a link or scrollIntoView, because
 * in a notebook both would also move the notebook's page.
 */
export function goTo(id) {
  const heading = document.getElementById(`${id}-title`);
  const barHeight = document.querySelector("nav").offsetHeight;
  globalThis.scrollBy(0, heading.parentElement.getBoundingClientRect().top - barHeight - 8);
  heading.focus({ preventScroll: true });
}
