// The entry point. It draws the page from the JSON content that _report/page.py embedded, or from a
// file that the user opens (opening.js). _report/content.py defines that content. profile.js turns
// each of its profiles into the object that the sections draw.

import { adviceSection } from "./advice.js";
import { document } from "./browser.js";
import { diffSection } from "./diff.js";
import { button, element, fill, goTo } from "./dom.js";
import { latencySection } from "./latency.js";
import { contentElement, contentOf, onFileChosen } from "./opening.js";
import { operatorsSection } from "./operators.js";
import { headerOf, recordingSection, summarySection } from "./overview.js";
import { readProfile } from "./profile.js";
import { readRequests, requestsSection } from "./requests.js";
import { rooflineSection } from "./roofline.js";
import { sizesSection } from "./sizes.js";
import { slowRunsSection } from "./slow-runs.js";
import { printable, useTimeUnit } from "./text.js";
import { followTheme } from "./theme.js";
import { timelineSection } from "./timeline.js";
import { worstRun } from "./usual.js";
import { sizeChoice } from "./work.js";

const part = (id) => document.getElementById(id);
let shown = null; // The profile on the page, as { profile, showInTimeline }.

/** Returns a profile's sections. Slow runs and Timeline always show the same run. */
function sectionsOf({ diff }, profile, requests) {
  const worst = worstRun(profile);
  const select = (run) => [slowRuns, timeline].forEach((each) => each.show(run));
  const showInTimeline = (run, operator) => {
    select(run);
    timeline.find(operator);
    goTo("timeline");
  };
  const slowRuns = slowRunsSection(profile, worst, { select, showInTimeline });
  const timeline = timelineSection(profile, {
    select,
    linkToRequest: (run) => requests?.linkTo(run),
  });
  select(worst);
  const choice = sizeChoice(profile);
  const operators = operatorsSection(profile, choice);
  const sections = [
    diff && diffSection(diff),
    summarySection(profile, worst),
    adviceSection(profile, operators.open),
    latencySection(profile),
    sizesSection(profile),
    requests?.node,
    slowRuns.node,
    timeline.node,
    rooflineSection(profile, choice, operators.open),
    operators.node,
    recordingSection(profile),
  ];
  return { sections: sections.filter(Boolean), showInTimeline };
}

function switcher(report, current) {
  const choice = (profile) => {
    const choose = () => {
      show(report, profile);
      document.querySelector(".switcher [aria-pressed=true]").focus({ preventScroll: true });
    };
    return button(profile.label, choose, { "aria-pressed": String(profile === current) });
  };
  const attributes = { role: "group", "aria-label": "Profile to show" };
  return report.profiles.length > 1 &&
    element("div.switcher", attributes, report.profiles.map(choice));
}

/**
 * Returns the Requests section for a profile, if it has one. The models of a folder share one
 * section, which keeps its request when the user switches among them.
 */
function requestsFor(report, profile) {
  const group = report.groups.findLast((each) =>
    each.firstModel <= report.profiles.indexOf(profile)
  );
  const showInTimeline = (owner, run, operator) => {
    if (owner !== shown.profile) show(report, owner);
    shown.showInTimeline(run, operator);
  };
  return group && (group.section ??= requestsSection(group, showInTimeline));
}

/** Shows a profile. All elements are built first, so a failure leaves the page unchanged. */
function show(report, profile) {
  try {
    useTimeUnit(profile.saved.time_unit);
    const header = [headerOf(profile), switcher(report, profile)];
    const { sections, showInTimeline } = sectionsOf(report, profile, requestsFor(report, profile));
    const link = (each) => button(each.firstChild.textContent, () => goTo(each.id));
    fill(part("header"), header);
    fill(part("contents"), sections.map(link));
    fill(part("sections"), sections);
    const names = new Set([profile.name, profile.file, "opscope"]);
    document.title = [...names].filter(Boolean).join(" · ");
    shown = { profile, showInTimeline };
  } finally {
    useTimeUnit(shown?.profile.saved.time_unit);
  }
}

function showContent(content) {
  const profiles = content.profiles.map(readProfile);
  const groups = content.requests.map((group) => readRequests(group, profiles));
  show({ diff: content.diff, profiles, groups }, profiles[content.diff ? 1 : 0]);
}

async function openFile(file) {
  const damaged = (error) =>
    `${printable(file.name)} is damaged: ${error.message}. Copy or save it again.`;
  let problem = null;
  const content = await contentOf(file).catch((error) => void (problem = error.message));
  try {
    if (!problem) showContent(content);
  } catch (error) {
    problem = damaged(error);
  }
  fill(part("message"), problem && element("p", {}, `${problem} The page is as it was.`));
  globalThis.scrollTo(0, 0);
}

followTheme(part("theme"));
onFileChosen(openFile);
showContent(JSON.parse(contentElement().textContent));
