// The section that compares two profiles. Its words and figures are those of `opscope diff`.

import { absent, badge, element, facts, labelled, meter, section } from "./dom.js";
import { greatest, sum } from "./stats.js";
import { figureColumn, nameCell, table, textColumn } from "./table.js";
import { counted, duration, MISSING, searchFor, whole } from "./text.js";

// The position of the change in a row's `values` and `figures`: before, after, change, percent.
const CHANGE = 2;
const TONES = { slower: "bad", faster: "good", noise: "faint" };

export function diffSection(diff) {
  const warning = (text) =>
    element("li", {}, element("b", {}, "Warning"), element("span", {}, text));
  return section(
    "diff",
    "Diff",
    element(`p.headline.${TONES[diff.verdict]}`, {}, diff.text),
    facts(diff.facts),
    diff.warnings.length > 0 && element("ul.points", {}, diff.warnings.map(warning)),
    diff.classes.length > 0 && changesTable("Size", "Runs", diff.classes).node,
    diff.operators.length
      ? [
        changesTable("Family", "Operators", diff.families.slice(0, -1), diff.families.at(-1)).node,
        operatorChanges(diff.operators.slice(0, -1), diff.operators.at(-1)),
        diff.work.length > 0 && workChanges(diff.work, diff.work_shapes),
      ]
      : absent("One of the profiles has no operators, so only whole runs are compared."),
  );
}

function operatorChanges(all, total) {
  const list = changesTable("Operator", "Family", all, total);
  const search = element("input", {
    type: "search",
    placeholder: "Name, family, slower or faster",
    oninput: update,
  });
  const count = element("output.range");

  function update() {
    const [isSearch, matches] = [search.value.trim() !== "", searchFor(search.value)];
    const found = all.filter(({ name, was, kind, note, verdict, figures }) =>
      matches([name, was, kind, note, verdict, figures.at(-1)].join(" "))
    );
    const rows = withNoiseFolded(found);
    // If a search finds only noise, that is what the user looks for.
    const open = isSearch && rows.length === 1 ? rows.filter((row) => row.children) : [];
    list.show(rows, isSearch ? [] : [total], open);
    list.node.hidden = !found.length;
    count.textContent = found.length
      ? (isSearch ? `${whole(found.length)} of ` : "") + counted(all.length, "row")
      : "No operator has all of those words.";
  }

  update();
  return [element("div.controls", {}, labelled("Search changes", search), count), list.node];
}

/** Tells the operators that do more work from those that became slower. */
function workChanges(rows, shapes) {
  const figures = ["Work before", "Work after", "Rate before", "Rate after"].map((title, at) => (
    { title, kind: "figure", text: (row) => row.figures[at] }
  ));
  const columns = [
    textColumn("Operator", (row) => row.name, "name"),
    ...figures,
    textColumn("Note", (row) => row.note),
  ];
  return [
    table({ label: "Changes by work", columns, rows, limit: 10 }).node,
    shapes && element("p.faint", {}, `In runs with ${shapes}.`),
  ];
}

/** Puts the rows that are within noise into one row that adds them up, as the terminal does. */
function withNoiseFolded(rows) {
  const children = rows.filter((row) => row.verdict === "noise");
  if (children.length < 2) return rows;
  const [before, after, change] = [0, 1, CHANGE].map((at) =>
    sum(children.map((row) => row.values[at]))
  );
  const ratio = before ? change / before : null;
  const plus = change > 0 ? "+" : "";
  const share = ratio === null ? MISSING : `${plus}${(100 * ratio).toFixed(1)}%`;
  const folded = {
    name: `(${whole(children.length)} within noise)`,
    kind: "",
    verdict: "noise",
    values: [before, after, change, ratio],
    figures: [duration(before), duration(after), plus + duration(change), share],
    children,
    isLast: true,
  };
  return [...rows.filter((row) => row.verdict !== "noise"), folded];
}

/** Returns a table of changes. A size that only one side ran has no `values`. */
function changesTable(nameTitle, kindTitle, rows, total = null) {
  const largest = greatest(rows.map((row) => Math.abs(row.values[CHANGE] ?? 0)));
  const figure = (title, at) =>
    figureColumn(title, (row) => row.values[at], (value, row) => {
      const hasBar = at === CHANGE && row !== total;
      return hasBar ? meter(value / largest, row.figures[at], TONES[row.verdict]) : row.figures[at];
    });
  const name = (row) => [
    nameCell(row.name),
    row.was && element("span.was", { title: row.was }, `was ${row.was}`),
  ];
  return table({
    label: `Changes by ${nameTitle.toLowerCase()}`,
    columns: [
      { ...textColumn(nameTitle, (row) => row.name, "name"), text: name },
      textColumn(kindTitle, (row) => row.kind),
      figure("Before", 0),
      figure("After", 1),
      figure("Change", CHANGE),
      figure("%", 3),
      { ...textColumn("Note", (row) => row.note), text: (row) => row.note && badge(row.note) },
    ],
    rows,
    footer: total ? [total] : [],
    limit: 10,
  });
}
