// The entry point. It draws the page from the JSON content that _report/page.py embedded, or from a
// file that the user opens (opening.js). _report/content.py defines that content. profile.js turns
// each of its profiles into the object that the sections draw.

import { document } from "./browser.js";
import { diffSection } from "./diff.js";
import { button, element, fill, goTo } from "./dom.js";
import { latencySection } from "./latency.js";
import { contentElement, contentOf, onFileChosen } from "./opening.js";
import { operatorsSection } from "./operators.js";
import { headerOf, recordingSection, summarySection } from "./overview.js";
import { readProfile } from "./profile.js";
import { slowRunsSection } from "./slow-runs.js";
import { printable, useTimeUnit } from "./text.js";
import { followTheme } from "./theme.js";
import { timelineSection } from "./timeline.js";
import { worstRun } from "./usual.js";

const part = (id) => document.getElementById(id);
let shownProfile = null;

function sectionsOf(profile, diff) {
  const worst = worstRun(profile);
  const timeline = timelineSection(profile, worst);
  const showInTimeline = (run, operator) => {
    timeline.selectRun(run);
    timeline.find(operator);
    goTo("timeline");
  };
  return [
    diff && diffSection(diff),
    summarySection(profile, worst),
    latencySection(profile),
    slowRunsSection(profile, worst, { selectRun: timeline.selectRun, showInTimeline }),
    timeline.node,
    operatorsSection(profile),
    recordingSection(profile),
  ].filter(Boolean);
}

function switcher(content, profiles, current) {
  const choice = (profile, at) => {
    const choose = () => {
      show(content, profiles, at);
      document.querySelector(".switcher [aria-pressed=true]").focus({ preventScroll: true });
    };
    const label = printable(content.profiles[at].label);
    return button(label, choose, { "aria-pressed": String(profile === current) });
  };
  const attributes = { role: "group", "aria-label": "Profile to show" };
  return profiles.length > 1 && element("div.switcher", attributes, profiles.map(choice));
}

/**
 * Shows the profile at position `at`. All elements are built before any are replaced, so a failure
 * leaves the page unchanged.
 */
function show(content, profiles = content.profiles.map(readProfile), at = content.diff ? 1 : 0) {
  const profile = profiles[at];
  try {
    useTimeUnit(profile.saved.time_unit);
    const header = [headerOf(profile), switcher(content, profiles, profile)];
    const sections = sectionsOf(profile, content.diff);
    const link = (each) => button(each.firstChild.textContent, () => goTo(each.id));
    fill(part("header"), header);
    fill(part("contents"), sections.map(link));
    fill(part("sections"), sections);
    const names = new Set([profile.name, profile.file, "opscope"]);
    document.title = [...names].filter(Boolean).join(" · ");
    shownProfile = profile;
  } finally {
    useTimeUnit(shownProfile?.saved.time_unit);
  }
}

async function openFile(file) {
  const damaged = (error) =>
    `${printable(file.name)} is damaged: ${error.message}. Copy or save it again.`;
  let problem = null;
  const content = await contentOf(file).catch((error) => void (problem = error.message));
  try {
    if (!problem) show(content);
  } catch (error) {
    problem = damaged(error);
  }
  fill(part("message"), problem && element("p", {}, `${problem} The page is as it was.`));
  globalThis.scrollTo(0, 0);
}

followTheme(part("theme"));
onFileChosen(openFile);
show(JSON.parse(contentElement().textContent));
