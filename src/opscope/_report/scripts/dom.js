// Building elements. A string always becomes a text node, so nothing in a profile can be markup.

import { document } from "./browser.js";

/** `tag` is such as "p.note". An attribute named on* is a listener; a false one is left out. */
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

/** Stands where there is nothing to show, and says why. */
export function absent(...children) {
  return element("p.absent", {}, children);
}

export function badge(text, kind = "plain") {
  return element(`span.badge.${kind}`, {}, text);
}

/** Pairs of label and value. Those without a value are left out. */
export function facts(pairs, kind = "facts") {
  const fact = ([label, value]) =>
    element("div", {}, element("dt", {}, label), element("dd", {}, value));
  return element(`dl.${kind}`, {}, pairs.filter(([, value]) => value).map(fact));
}

/** A figure with a bar before it, filled to a fraction of its width. */
export function meter(fraction, text, kind = "plain") {
  const bar = element(`span.${kind}`);
  bar.style.width = `${100 * Math.min(Math.abs(fraction) || 0, 1)}%`;
  return element("span.meter", {}, element("span.meter-bar", {}, bar), element("span", {}, text));
}

/** Neither a link nor scrollIntoView: in a notebook, both would move the notebook's own page. */
export function goTo(id) {
  const heading = document.getElementById(`${id}-title`);
  const barHeight = document.querySelector("nav").offsetHeight;
  globalThis.scrollBy(0, heading.parentElement.getBoundingClientRect().top - barHeight - 8);
  heading.focus({ preventScroll: true });
}
