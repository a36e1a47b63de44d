// Lets the user choose a kept run, from a plot of all runs or by its id, tag or trace id.

import { legend } from "./canvas.js";
import { bottomAxis, chart, leftAxis } from "./chart.js";
import { element, fill, labelled } from "./dom.js";
import { runLine } from "./run-details.js";
import { linearScale, logScale } from "./scales.js";
import { greatest, least } from "./stats.js";
import { counted, exactDuration, moment } from "./text.js";
import { lostTime } from "./usual.js";

const MAX_LISTED = 200;

/** `onPick` is called with the chosen run, or with null if a search matches no run. */
export function runPicker({ runs }, onPick) {
  let picked = null;
  let beforeSearch = null;
  const durations = runs.map((run) => run.duration);
  const [shortest, longest] = [least(durations), greatest(durations)];

  // If the runs cover only a short time, the axis is labelled with run ids. Labels with the time of
  // day would all show about the same second.
  const showsTime = runs[Math.floor(runs.length * 0.9)].startedAt -
      runs[Math.floor(runs.length * 0.1)].startedAt > 30_000;
  const markOf = (run) => showsTime ? moment(run.startedAt).slice(11, 19) : `run ${run.id}`;
  const size = runs.length > 400 ? 2 : 4;
  let laidOut = { width: null };

  /**
   * Returns the runs' positions in the plot. The result is cached until the width changes, because
   * a ring can hold very many runs. `places` keeps only one run for each square of 2 by 2 pixels.
   */
  function placed(x, y, width) {
    if (laidOut.width === width) return laidOut;
    const items = runs.map((run, at) => (
      { run, x: x.at(at + 1), y: y.at(run.duration), text: () => runLine(run) }
    ));
    const places = new Map(items.map((item) => [(item.x >> 1) * 1000 + (item.y >> 1), item]));
    const notable = items.filter(({ run }) => run.isKept || run.error !== null);
    return laidOut = { width, items, places, notable };
  }

  function draw(pen, area) {
    const x = linearScale(0.5, runs.length + 0.5, area.left, area.right);
    const y = logScale(shortest / 1.25, longest * 1.25, area.bottom, area.top - 10);
    leftAxis(pen, area, y, exactDuration);
    bottomAxis(pen, area, x, (place) => markOf(runs[place - 1]));
    const { items, places, notable } = placed(x, y, area.right);
    for (const { x, y } of places.values()) {
      pen.box("accent", x - size / 2, y - size / 2, size, size);
    }
    for (const { run, x, y } of notable) pen.dot(run.error === null ? "warn" : "bad", x, y, 3);
    const chosen = items[runs.indexOf(picked)];
    if (chosen) pen.outline("ink", chosen.x - 5, chosen.y - 5, 10, 10);
    return items;
  }

  const plot = chart({
    title: "Kept runs, in order",
    kind: "strip",
    extras: legend([["warn", "kept as slow"], ["bad", "failed"], ["accent", "others"]]),
    hint: `${counted(runs.length, "run")}. Click one to see it below.`,
    draw,
    onPick: (item) => onPick(item.run),
  });

  let listed = [];
  const search = element("input", { type: "search", placeholder: "Id or tag", oninput: find });
  const choice = element("select", { onchange: () => onPick(listed[choice.selectedIndex]) });
  // Of a request's runs, the one that `opscope explain --tag` explains comes first.
  const worstFirst = runs.toSorted((a, b) =>
    Boolean(b.lostMost) - Boolean(a.lostMost) || lostTime(b) - lostTime(a)
  );

  function matches() {
    const wanted = search.value.trim().toLowerCase();
    const isExact = (run) =>
      String(run.id) === wanted || run.tag?.toLowerCase() === wanted || run.traceId === wanted;
    const isPartial = (run) =>
      !isExact(run) && (!wanted || run.tag?.toLowerCase().includes(wanted));
    return [...worstFirst.filter(isExact), ...worstFirst.filter(isPartial)];
  }

  function find() {
    onPick(search.value.trim() ? matches()[0] ?? null : beforeSearch);
  }

  function list() {
    listed = matches().slice(0, MAX_LISTED);
    choice.disabled = !listed.length;
    if (listed.length && !listed.includes(picked)) listed.unshift(picked);
    const lines = listed.length ? listed.map(runLine) : ["No kept run has that id or tag"];
    fill(choice, lines.map((line) => element("option", {}, line)));
    choice.selectedIndex = Math.max(listed.indexOf(picked), 0);
  }

  return {
    node: [
      plot.node,
      element("div.controls", {}, labelled("Find", search), labelled("Run", choice)),
    ],
    mark(run) {
      picked = run;
      if (run && !matches().includes(run)) search.value = "";
      if (!search.value.trim()) beforeSearch = run;
      list();
      plot.redraw();
    },
  };
}
