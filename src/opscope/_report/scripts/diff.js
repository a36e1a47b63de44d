// The section that compares two profiles. Its words and figures are those of `opscope diff`.

import { absent, badge, element, facts, labelled, meter, section } from "./dom.js";
import { greatest } from "./stats.js";
import { figureColumn, nameCell, table, textColumn } from "./table.js";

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
    diff.operators.length
      ? [changesTable("Family", "Operators", diff.families).node, operatorChanges(diff.operators)]
      : absent("One of the profiles has no operators, so only whole runs are compared."),
  );
}

function operatorChanges(lines) {
  const list = changesTable("Operator", "Family", lines);
  function find() {
    const wanted = search.value.trim().toLowerCase();
    const matches = (row) =>
      [row.name, row.was, row.kind, row.note, row.figures.at(-1)].join(" ").toLowerCase().includes(
        wanted,
      );
    list.show(lines.slice(0, -1).filter(matches), wanted ? [] : lines.slice(-1), []);
  }
  const search = element("input", { type: "search", placeholder: "Name or family", oninput: find });
  return [element("div.controls", {}, labelled("Search changes", search)), list.node];
}

/** Returns a table of changes. The last of `lines` is the total, and becomes the footer. */
function changesTable(nameTitle, kindTitle, lines) {
  const rows = lines.slice(0, -1);
  const largest = greatest(rows.map((row) => Math.abs(row.values[CHANGE])));
  const figure = (title, at) =>
    figureColumn(title, (row) => row.values[at], (value, row) => {
      const hasBar = at === CHANGE && row !== lines.at(-1);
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
      { ...textColumn(kindTitle, (row) => row.kind), fit: "wide" },
      { ...figure("Before", 0), fit: "medium" },
      { ...figure("After", 1), fit: "medium" },
      figure("Change", CHANGE),
      figure("%", 3),
      { ...textColumn("Note", (row) => row.note), text: (row) => row.note && badge(row.note) },
    ],
    rows,
    footer: lines.slice(-1),
    limit: 10,
  });
}
