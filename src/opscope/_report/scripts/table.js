// A sortable table with expandable rows. Its rows are one Tab stop, and the arrow keys move among
// them.

import { ResizeObserver } from "./browser.js";
import { onKeys } from "./canvas.js";
import { button, element, fill } from "./dom.js";
import { whole } from "./text.js";

const COLLATOR = new Intl.Collator("en", { numeric: true });

/**
 * Creates a table. Each column has:
 * - `title`, and `text(row)`, which returns the content of a cell;
 * - `kind`, which is a CSS class. The column of kind "name" holds each row's button;
 * - `value(row)`, if the column can be sorted.
 *
 * No column is ever hidden. If the columns do not fit side by side even when they are set tight,
 * each row is stacked: its name on one line, and its other cells below with their titles. A row with
 * `isLast` stays at the end.
 *
 * If `onPick` is given, pressing a row's button calls `onPick(row)`. Otherwise the row expands to
 * show its `children`, or `detail(row)` if it has no children.
 */
export function table({ label, columns, rows, sortBy, limit = 25, footer = [], detail, onPick }) {
  const [head, body, foot] = ["thead", "tbody", "tfoot"].map((tag) => element(tag));
  const grid = element("table", { "aria-label": label }, head, body, foot);
  // It has the table's room and no height, so stacking the rows does not resize it again.
  const ruler = element("div");
  const opened = new Set();
  const unlimited = new Set();
  let sorted = columns.find((column) => column.title === sortBy);
  let descending = true;
  let picked = null;
  let buttons = new Map();

  function heading(column) {
    const sort = () => {
      descending = column === sorted ? !descending : column.kind === "figure";
      sorted = column;
      draw();
    };
    const title = column.value ? button(column.title, sort) : column.title;
    return element(`th.${column.kind}`, { scope: "col", title: column.hint }, title);
  }

  function inOrder(list) {
    if (!sorted) return list;
    const keyed = list.map((row) => ({ row, key: sorted.value(row) }));
    keyed.sort(({ key: a }, { key: b }) => {
      if (a == null || b == null) return (a == null) - (b == null);
      return (typeof a === "string" ? COLLATOR.compare(a, b) : a - b) * (descending ? -1 : 1);
    });
    return keyed.map(({ row }) => row);
  }

  function activate(row) {
    if (onPick) picked = row;
    else if (!opened.delete(row)) opened.add(row);
    draw(row);
    onPick?.(row);
  }

  function rowButton(row, content, depth) {
    const opens = row.children || detail;
    if (!opens && !onPick) return content;
    const node = button(content, () => activate(row), {
      tabindex: -1,
      "aria-expanded": opens ? String(opened.has(row)) : null,
    });
    node.style.paddingLeft = `${depth * 1.1}em`;
    buttons.set(row, node);
    return node;
  }

  function line(row, depth) {
    const cell = ({ kind, text, title }) => {
      const isButton = kind === "name" && depth !== null;
      const content = isButton ? rowButton(row, text(row), depth) : text(row);
      return element(`td.${kind}`, { "data-title": title }, content);
    };
    const attributes = { "aria-current": row === picked && "true" };
    return element(row.children ? "tr.group" : "tr", attributes, columns.map(cell));
  }

  function wide(kind, content) {
    return element(`tr.${kind}`, {}, element("td", { colspan: columns.length }, content));
  }

  function lines(list, depth) {
    const ordered = inOrder(list.filter((row) => !row.isLast));
    const shown = unlimited.has(list) ? ordered : ordered.slice(0, limit);
    const linesOf = (row) => [
      line(row, depth),
      opened.has(row) &&
      (row.children ? lines(row.children, depth + 1) : wide("detail", detail(row))),
    ];
    const result = shown.map(linesOf);
    if (shown.length < ordered.length) {
      const showAll = () => {
        unlimited.add(list);
        draw(ordered[limit]);
      };
      result.push(wide("more", button(`Show ${whole(ordered.length - limit)} more`, showAll)));
    }
    return [result, list.filter((row) => row.isLast).map(linesOf)];
  }

  function draw(focused) {
    buttons = new Map();
    fill(body, lines(rows, 0));
    fill(foot, footer.map((row) => line(row, null)));
    columns.forEach((column, at) => {
      const direction = descending ? "descending" : "ascending";
      head.rows[0].cells[at].ariaSort = column === sorted ? direction : null;
    });
    const stop = buttons.get(focused ?? picked) ?? buttons.values().next().value;
    if (stop) stop.tabIndex = 0;
    fit();
    if (focused) stop?.focus({ preventScroll: true });
  }

  function fit() {
    const fits = (layout) => {
      grid.className = layout;
      return grid.offsetWidth <= ruler.offsetWidth + 1;
    };
    if (!fits("") && !fits("tight")) grid.className = "stacked";
  }

  function move(event, step) {
    const all = [...buttons.values()];
    const at = all.indexOf(event.target);
    if (at < 0 || !all[at + step]) return;
    all[at].tabIndex = -1;
    all[at + step].tabIndex = 0;
    all[at + step].focus();
  }

  if (detail || onPick) {
    onKeys(body, { ArrowUp: (event) => move(event, -1), ArrowDown: (event) => move(event, 1) });
  }
  head.append(element("tr", {}, columns.map(heading)));
  new ResizeObserver(fit).observe(ruler);
  draw();
  return {
    node: element("div.table", {}, ruler, grid),
    show(newRows, newFooter, open) {
      [rows, footer] = [newRows, newFooter];
      opened.clear();
      unlimited.clear();
      for (const row of open) opened.add(row);
      draw();
    },
    redraw: () => draw(),
    mark(row) {
      if (row === picked) return;
      picked = row;
      draw();
    },
  };
}

export function figureColumn(title, value, format) {
  return { title, kind: "figure", value, text: (row) => format(value(row), row) };
}

export function textColumn(title, value, kind = "text") {
  return { title, kind, value, text: (row) => nameCell(value(row)) };
}

/** Returns a cell in which a long name can wrap after each slash. */
export function nameCell(text, title = text) {
  const pieces = text.split(/(?<=.\/)/).map((piece, at) => [at > 0 && element("wbr"), piece]);
  return element("span", { title }, pieces);
}
