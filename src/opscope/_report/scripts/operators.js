// The section with the table of operators.

import { absent, badge, element, fill, goTo, labelled, meter, note, section } from "./dom.js";
import { dominantScopes, GROUPINGS, groupsIn } from "./groups.js";
import { operatorDetail } from "./operator-detail.js";
import { greatest, mean, percentile, sum } from "./stats.js";
import { figureColumn, nameCell, table, textColumn } from "./table.js";
import {
  bytes,
  counted,
  duration,
  flops,
  percent,
  roughPercent,
  searchFor,
  UNKNOWN,
  whole,
} from "./text.js";
import { hasRate, rateColumn, workScope } from "./work.js";

const MAX_OPENED_BY_A_SEARCH = 100;

/** Returns the section's `node`, and `open(operator)`. `choice` is the `sizeChoice` of work.js. */
export function operatorsSection(profile, choice) {
  if (!profile.operators.length) {
    return { node: section("operators", "Operators", absent(whyNoOperators(profile))) };
  }
  const all = profile.operators.map(operatorRow);
  let largest = 1;
  const list = table({
    label: "Operators",
    columns: operatorColumns(profile, choice, () => largest),
    rows: [],
    sortBy: "Share",
    detail: (row) => operatorDetail(profile, row.operator, choice),
  });
  const search = element("input", {
    type: "search",
    placeholder: "Name, type, placement or source",
    oninput: update,
  });
  const choices = Object.keys(GROUPINGS).map((name) => element("option", {}, name));
  const grouping = element("select", { onchange: update }, choices);
  const count = element("output.range");

  const scope = note();

  function update() {
    const matches = searchFor(search.value);
    show(all.filter((row) => matches(row.searched)));
  }

  function show(found, opened = []) {
    const isSearch = search.value.trim() !== "";
    const rows = GROUPINGS[grouping.value](found);
    largest = greatest(rows.map((row) => row.own));
    const opensAll = isSearch && found.length <= MAX_OPENED_BY_A_SEARCH;
    const open = opensAll ? groupsIn(rows) : dominantScopes(rows);
    list.show(rows, footerOf(profile, isSearch ? found : null), [...open, ...opened]);
    count.textContent = (isSearch ? `${whole(found.length)} of ` : "") +
      counted(all.length, "operator");
  }

  function open(operator) {
    const row = all[operator.position];
    [search.value, grouping.selectedIndex] = [operator.name, 0];
    show([row], [row]);
    goTo("operators");
  }

  function describe() {
    fill(scope, howTimed(profile), choice.run() && ` ${workScope(choice.run(), profile)}`);
  }

  const size = choice.control("Work at", () => {
    describe();
    list.redraw();
  });
  describe();
  update();
  const controls = [labelled("Search", search), labelled("Group by", grouping), size, count];
  const content = [scope, element("div.controls", {}, controls), list.node];
  return { node: section("operators", "Operators", content), open };
}

function operatorRow(operator) {
  const { name, type, placement, position, own, time, sources, runtimeName } = operator;
  const searched = [name, runtimeName, type, placement, ...sources].join(" ");
  return {
    operator,
    name,
    type,
    placement,
    position,
    own,
    searched,
    calls: time.count,
    members: 1,
    work: [operator],
  };
}

function footerOf({ remainder, saved }, found) {
  const row = (name, own) => ({ name, own, isFooter: true, type: "", placement: "" });
  if (found) {
    return [row(found.length ? "Those found" : "None found", sum(found.map((r) => r.own)))];
  }
  if (remainder === null) return [row("All operators", saved.timed_ns)];
  return [
    row(remainder < 0 ? "Remainder: overlap" : "Remainder: outside operators", remainder),
    row("Whole run", saved.timed_ns),
  ];
}

/** Returns the table's columns. A column that would add no information is left out. */
function operatorColumns({ saved, operators }, choice, largest) {
  const blankOr = (format) => (value, row) => row.operator || value != null ? format(value) : "";
  const ofCalls = (title, figure) =>
    operators.some((each) => each.time.count > 1 && figure(each.time) !== null) && {
      ...figureColumn(title, (row) => row.operator && figure(row.operator.time), blankOr(duration)),
      hint: "Of one call, children included",
    };
  const isMixed = operators.some((each) => !each.onDevice);
  const perRun = (row) => saved.timed_runs ? row.own / saved.timed_runs : null;
  const share = (own, row) => {
    const text = percent(own / saved.timed_ns);
    return row.isFooter ? text : meter(own / largest(), text);
  };
  const name = (row) => [
    nameCell(row.label ?? row.name, row.name),
    row.children && badge(whole(row.members)),
    row.operator?.onDevice && isMixed && badge("device"),
  ];
  const order = (_, row) => row.operator ? whole(row.position + 1) : "";
  const position = figureColumn("#", (row) => row.position, order);
  return [
    { ...position, kind: "order", hint: "Order of execution" },
    { ...textColumn("Operator", (row) => row.name, "name"), text: name },
    textColumn("Type", (row) => row.type),
    !onePlacement(operators) && textColumn("Placement", (row) => row.placement),
    figureColumn("Calls", (row) => row.calls, blankOr(whole)),
    ofCalls("Mean", mean),
    ofCalls("p50", (time) => percentile(time, 50)),
    ofCalls("p99", (time) => percentile(time, 99)),
    ofCalls("Max", (time) => time.max_ns),
    { ...figureColumn("Per run", perRun, duration), hint: "Its own time, without its children's" },
    figureColumn("Share", (row) => row.own, share),
    ...workColumns(operators, choice),
  ].filter(Boolean);
}

/** A column is there if any size has a figure for it, so the columns stay when the size changes. */
function workColumns(operators, { runs, callOf }) {
  const calls = runs.length
    ? runs.flatMap((run) => [...run.calls.values()])
    : operators.map((each) => each.firstCall);
  const column = (title, key, format, hint, membersOf = (row) => row.work ?? []) => {
    const total = (row) => {
      const known = membersOf(row).map((each) => callOf(each)?.[key]).filter((n) => n != null);
      return known.length ? sum(known) : null;
    };
    const text = (value) => value === null ? "" : format(value);
    return calls.some((call) => call[key] != null) && { ...figureColumn(title, total, text), hint };
  };
  const alone = (row) => row.operator ? [row.operator] : [];
  return [
    column("Written", "outputBytes", bytes, "The outputs of one call"),
    column("FLOPs", "flops", (count) => flops(count).replace("FLOP", ""), "Of one call"),
    calls.some(hasRate) && rateColumn((row) => row.operator && callOf(row.operator)),
    column("Of peak", "shareOfPeak", roughPercent, "Of this machine's peak", alone),
  ];
}

function onePlacement([{ placement }, ...others]) {
  return others.every((each) => each.placement === placement) && placement;
}

function howTimed({ saved, operators }) {
  const onDevice = operators.filter((each) => each.onDevice).length;
  const where = onDevice === 0
    ? "the host"
    : onDevice === operators.length
    ? "the device"
    : "the device where marked, and else on the host";
  const isSampled = saved.timed_runs < saved.latency.count;
  const runs = isSampled
    ? `${saved.replayed_runs ? "" : "a sample of "}${whole(saved.timed_runs)} of ${
      counted(saved.latency.count, "run")
    }`
    : counted(saved.timed_runs, "run");
  const nesting = operators.some((each) => each.isParent)
    ? " A parent's time for a call includes its children; per run and share are its own."
    : "";
  const placement = onePlacement(operators);
  const placed = placement && placement !== UNKNOWN ? ` All ran on ${placement}.` : "";
  return `Timed on ${where}, over ${runs}.${placed}${nesting}`;
}

function whyNoOperators({ saved, isImported }) {
  if (isImported) return "The imported file times whole runs only.";
  if (saved.capture === "off") return "Recording was off, so nothing was timed.";
  if (!saved.latency.count) return "No runs were recorded.";
  if (saved.capture === "runs") return "Only whole runs are timed at this capture level.";
  return "No operator was timed in these runs.";
}
