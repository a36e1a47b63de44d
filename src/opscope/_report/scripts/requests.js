// The section on requests: the runs that share a tag, in order of time and across models.
// _report/requests.py has laid them out.

import { badge, button, element, fill, goTo, labelled, meter, note, section } from "./dom.js";
import { causeOf, explanationOf } from "./explanation.js";
import { figureColumn, nameCell, table, textColumn } from "./table.js";
import {
  counted,
  duration,
  MISSING,
  moment,
  searchFor,
  shellWord,
  shortMoment,
  whole,
} from "./text.js";

const NO_MATCH = "No request here has that tag. To find a tag that has only one run, use Timeline.";

/** Reads one entry of the content's `requests`, and marks the runs that lost most. */
export function readRequests(content, profiles) {
  const { first_model: firstModel, models, listed, left_out: leftOut } = content;
  const requests = listed.map((request) => {
    const steps = request.steps.map((step) => {
      const profile = profiles[firstModel + step.model];
      return { ...step, model: models[step.model], profile, run: profile.runAt(step.longest) };
    });
    const owner = request.worst && profiles[firstModel + request.worst.model];
    const worst = owner &&
      { model: models[request.worst.model], profile: owner, run: owner.runAt(request.worst.run) };
    if (worst) worst.run.lostMost = true;
    return { ...request, steps, worst };
  });
  return { firstModel, requests, leftOut };
}

/**
 * Returns the section's `node`, and `linkTo(run)`, which returns a button that leads to the run's
 * request. `showInTimeline(profile, run, operator)` draws a run of any model.
 */
export function requestsSection({ requests, leftOut }, showInTimeline) {
  if (!requests.length) return { node: null, linkTo: () => null };
  const pane = element("div.request");
  const list = table({
    label: "Requests",
    columns: [
      textColumn("Tag", (request) => request.tag, "name"),
      figureColumn("When (UTC)", (request) => request.started_at_ms, shortMoment),
      figureColumn("Runs", (request) => request.runs, whole),
      figureColumn("Took", (request) => request.duration_ns, duration),
      figureColumn("In models", (request) => request.inside_ns, duration),
      figureColumn("Outside", (request) => request.outside_ns, duration),
      textColumn("Cause", ({ worst }) => worst ? causeOf(worst.run) : MISSING),
    ],
    rows: [],
    sortBy: "Took",
    limit: 6,
    onPick: show,
  });
  const search = element("input", { type: "search", placeholder: "Tag", oninput: () => update() });
  const count = element("output.range");
  const longestFirst = requests.toSorted((a, b) => b.duration_ns - a.duration_ns);

  function show(request) {
    list.mark(request);
    fill(pane, request ? requestDetail(request, showInTimeline) : note(NO_MATCH));
  }

  function update(wanted) {
    const [query, matches] = [search.value.trim().toLowerCase(), searchFor(search.value)];
    const found = longestFirst.filter((request) => matches(request.tag));
    list.show(found, [], []);
    list.node.hidden = !found.length;
    count.textContent = (query ? `${whole(found.length)} of ` : "") +
      counted(requests.length, "request");
    show(wanted ?? found.find((request) => request.tag.toLowerCase() === query) ?? found[0]);
  }

  function linkTo(run) {
    const [tag, startedAt] = [run.tag ?? run.traceId, run.startedAt];
    const request = requests.find((each) => {
      const since = startedAt - each.started_at_ms;
      return each.tag === tag && since >= 0 && since <= each.duration_ns / 1e6 + 1;
    });
    const follow = () => {
      search.value = tag;
      update(request);
      goTo("requests");
    };
    return request && button("See its request", follow, { class: "action" });
  }

  update();
  const content = [
    note(
      "Runs that share a tag or a trace, from the start of the first to the end of the last.",
      leftOut > 0 && ` The page leaves out ${counted(leftOut, "request")} with less lost time.`,
    ),
    element("div.controls", {}, labelled("Tagged", search), count),
    list.node,
    pane,
  ];
  return { node: section("requests", "Requests", content), linkTo };
}

function requestDetail(request, showInTimeline) {
  const { tag, worst, steps } = request;
  const heading = steps.some((step) => step.is_worst)
    ? "The run that lost most"
    : "No run lost much time against the usual. This is the longest";
  const lostMost = worst
    ? element(
      "div.explanation",
      {},
      element("h3", {}, `${heading}, in ${worst.model}`),
      explanationOf(worst.profile, worst.run, (...args) => showInTimeline(worst.profile, ...args)),
    )
    : note(
      "Only the worst requests are explained here. For this one, run ",
      element("code", {}, explainCommand(steps[0].profile, tag)),
      ".",
    );
  return [
    element("h3.run", {}, element("strong", {}, tag), `${moment(request.started_at_ms)} UTC`),
    element("p.totals", {}, request.text),
    stepsTable(request, ({ profile, run }) => run && showInTimeline(profile, run, null)),
    steps.some((step) => step.runs > 1) &&
    note("A folded step adds up its runs and the gaps before them. Pick it to draw its longest."),
    steps.some((step) => !step.run) && note("A step whose run this page lacks cannot be drawn."),
    request.caveats.map((text) => note(text)),
    lostMost,
  ];
}

function explainCommand({ file }, tag) {
  return `opscope explain ${file ? shellWord(file) : "PATH"} --tag ${shellWord(tag)}`;
}

function stepsTable(request, onPick) {
  const name = (step) =>
    step.isFooter ? step.name : [
      nameCell(stepName(step)),
      step.takes_turns && badge("in turns"),
      step.failures > 0 &&
      badge(step.runs > 1 ? `${whole(step.failures)} failed` : "failed", "bad"),
      step.is_worst && badge("lost most", "warn"),
    ];
  const time = (title, value) => figureColumn(title, value, (ns) => ns == null ? "" : duration(ns));
  const bar = ({ start_ns: start, end_ns: end, runs, is_worst: isWorst, isFooter }) => {
    const tone = isWorst ? "warn" : runs > 1 ? "folded" : "plain";
    const scale = request.duration_ns;
    return !isFooter && meter((end - start) / scale, "", tone, start / scale);
  };
  const total = (name, ns) => ({ name, runs_ns: ns, isFooter: true });
  return table({
    label: "Steps of the request",
    columns: [
      { title: "Step", kind: "name", text: name },
      { title: "In time", kind: "span", text: bar },
      time("Starts at", (step) => step.start_ns),
      time("Gap before", (step) => step.gaps_ns),
      time("Median", (step) => step.runs > 1 ? step.median_ns : null),
      time("Took", (step) => step.runs_ns),
    ],
    rows: request.steps,
    footer: [
      total("Inside models", request.inside_ns),
      total("Outside models", request.outside_ns),
      total("Whole request", request.duration_ns),
    ],
    onPick,
  }).node;
}

function stepName({ model, runs, longest_id: id, run }) {
  if (runs > 1) return `${model} ×${whole(runs)}`;
  return [model, id > 0 && `run ${id}`, run?.shapeClass].filter(Boolean).join(" · ");
}
