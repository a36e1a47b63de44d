// The section with the table of operators.

import { distributionChart } from "./distribution.js";
import { absent, badge, element, facts, labelled, meter, note, section } from "./dom.js";
import { dominantScopes, GROUPINGS, groupsIn } from "./groups.js";
import { historyChart } from "./history.js";
import { greatest, mean, percentile, sum } from "./stats.js";
import { figureColumn, nameCell, table, textColumn } from "./table.js";
import { counted, duration, percent, searchFor, UNKNOWN, whole } from "./text.js";

const MAX_OPENED_BY_A_SEARCH = 100;

export function operatorsSection(profile) {
  if (!profile.operators.length) {
    return section("operators", "Operators", absent(whyNoOperators(profile)));
  }
  const all = profile.operators.map(operatorRow);
  let largest = 1;
  const list = table({
    label: "Operators",
    columns: operatorColumns(profile, () => largest),
    rows: [],
    sortBy: "Share",
    detail: (row) => operatorDetail(profile, row.operator),
  });
  const search = element("input", {
    type: "search",
    placeholder: "Name, type, placement or source",
    oninput: update,
  });
  const choices = Object.keys(GROUPINGS).map((name) => element("option", {}, name));
  const grouping = element("select", { onchange: update }, choices);
  const count = element("output.range");

  function update() {
    const [isSearch, matches] = [search.value.trim() !== "", searchFor(search.value)];
    const found = all.filter((row) => matches(row.searched));
    const rows = GROUPINGS[grouping.value](found);
    largest = greatest(rows.map((row) => row.own));
    const opensAll = isSearch && found.length <= MAX_OPENED_BY_A_SEARCH;
    const open = opensAll ? groupsIn(rows) : dominantScopes(rows);
    list.show(rows, footerOf(profile, isSearch ? found : null), open);
    count.textContent = (isSearch ? `${whole(found.length)} of ` : "") +
      counted(all.length, "operator");
  }

  update();
  return section(
    "operators",
    "Operators",
    note(howTimed(profile)),
    element("div.controls", {}, labelled("Search", search), labelled("Group by", grouping), count),
    list.node,
  );
}

function operatorRow(operator) {
  const { name, type, placement, position, own, time, sources } = operator;
  const searched = [name, type, placement, ...sources].join(" ");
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
function operatorColumns({ saved, operators }, largest) {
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
  ].filter(Boolean);
}

function onePlacement([{ placement }, ...others]) {
  return others.every((each) => each.placement === placement) && placement;
}

function operatorDetail({ minutes }, operator) {
  const { position, time } = operator;
  const points = minutes.filter((each) => each.callsOf(position)).map((each) => {
    const count = each.callsOf(position);
    return { minute: each.minute, count, durations: [each.totals[position] / count] };
  });
  const about = facts([
    ["Name", operator.name],
    ["Type", operator.type],
    ["Node", operator.index !== null && String(operator.index)],
    ["Placement", `${operator.placement}, timed on the ${operator.onDevice ? "device" : "host"}`],
    ["Inside", operator.parent?.name],
    ["Calls", `${whole(time.count)}, ${duration(time.total_ns)} in all`],
    ["On the host", operator.hostTime !== null && `${duration(operator.hostTime)} in all`],
    ["Inputs, when first seen", operator.inputs.join("; ")],
    ["Outputs", operator.outputs.join("; ")],
    ["Bytes of output", operator.outputBytes !== null && whole(operator.outputBytes)],
    ["Sources", operator.sources.join(", ")],
  ]);
  const charts = [
    time.buckets.length > 0 && distributionChart("Time of a call", time, "call"),
    points.length > 1 && historyChart("By the minute", points, [["accent", "mean"]], "call"),
  ];
  return [about, element("div.pair", {}, charts)];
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
