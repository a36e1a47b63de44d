// Reads a file that the user opens in the page: a saved profile, or another report.

import { document } from "./browser.js";
import { printable } from "./text.js";

// V8's longest string is a little shorter than the 512 MiB that opscope itself reads.
const MAX_MIB = 500;
const FORMAT = "opscope-profile";
const MAJOR_VERSION = 1;
const REPORT_CONTENT = /<script type="application\/json" id="opscope-(\d+)">([^<]*)(<?)/;
const WHAT_IS_READ = "Open a file written by Profile.save, opscope bench -o or opscope report. " +
  "For another tool's profile or a recording folder, run opscope report on it.";

/**
 * Returns the file's content in the form that _report/content.py makes. If the file cannot be read,
 * it throws an Error with a message for the user.
 */
export async function contentOf(file) {
  const refuse = (problem) => {
    throw new Error(`${printable(file.name)} ${problem}`);
  };
  const parsed = (text) => {
    try {
      return JSON.parse(text);
    } catch {
      if (!text.slice(0, 4096).includes(FORMAT)) return null;
      refuse("is cut off or damaged. Copy or save it again.");
    }
  };
  if (file.size > MAX_MIB * 2 ** 20) {
    refuse(`is larger than the ${MAX_MIB} MiB that this page reads. Run opscope report on it.`);
  }
  const text = await file.text().catch(() => refuse(`cannot be read. ${WHAT_IS_READ}`));
  if (!text.trim()) refuse(`is empty. ${WHAT_IS_READ}`);

  const report = text.startsWith("<") && REPORT_CONTENT.exec(text);
  if (report) {
    if (`opscope-${report[1]}` === contentElement().id) return parsed(report[2]);
    refuse("is a report by another version of opscope. Open it in the browser by itself.");
  }
  const saved = parsed(text);
  if (saved?.format !== FORMAT) refuse(`is not an opscope profile. ${WHAT_IS_READ}`);
  if (saved.version?.major > MAJOR_VERSION) {
    refuse("has a newer format than this page reads. Make a report of it with a newer opscope.");
  }
  return { profiles: [{ file: file.name, saved, account: null }], requests: [], diff: null };
}

export function contentElement() {
  return document.querySelector("script[type='application/json']");
}

/** Calls `open` with a file from the button or from a drop anywhere on the page. */
export function onFileChosen(open) {
  const input = document.getElementById("file");
  document.getElementById("open").addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    if (input.files.length) open(input.files[0]);
    input.value = "";
  });
  const highlight = (isOn) => document.body.classList.toggle("dropping", isOn);
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    highlight(true);
  });
  document.addEventListener("dragleave", (event) => event.relatedTarget || highlight(false));
  document.addEventListener("drop", (event) => {
    highlight(false);
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    open(event.dataTransfer.files[0]);
  });
}
