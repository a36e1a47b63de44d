// The header, the Summary section and the Recording section. They show what was recorded, the main
// figures, and the limits of those figures.

import { badge, button, element, facts, goTo, section } from "./dom.js";
import { memoryFinding } from "./memory.js";
import { sizesFinding } from "./sizes.js";
import { mean, percentile } from "./stats.js";
import {
  counted,
  duration,
  minuteOf,
  percent,
  printable,
  shellWord,
  UNKNOWN,
  whole,
} from "./text.js";

export function headerOf(profile) {
  const { saved, minutes } = profile;
  const { runtime, runtime_version: version, threads } = saved.environment;
  const build = [runtime ?? saved.backend, version].filter(Boolean).join(" ");
  const backend = runtime && runtime !== saved.backend ? `${saved.backend} (${build})` : build;
  return [
    element("h1", {}, profile.name),
    facts([
      ["File", profile.file],
      ["Runtime", printable(backend) + (threads ? `, ${counted(threads, "thread")}` : "")],
      ["Capture", [printable(saved.capture), badgesOf(profile)]],
      ["When", !saved.window && minutes.length > 0 && periodOf(minutes)],
      ["Window", saved.window && windowOf(saved.window)],
    ], "identity"),
  ];
}

function periodOf(minutes) {
  const [from, to] = [minutes[0].minute, minutes.at(-1).minute + 1].map((m) =>
    minuteOf(m * 60_000)
  );
  return `${from} to ${from.slice(0, 10) === to.slice(0, 10) ? to.slice(11) : to} UTC`;
}

/** Says which runs the figures are of, as _analysis/coverage.py does. */
function windowOf({ since, until, unplaced_runs: unplaced }) {
  const [from, to] = [since, until].map((minute) => minute !== null && minuteOf(minute * 60_000));
  const span = from && to ? `from ${from} to ${to}` : from ? `since ${from}` : `before ${to}`;
  const more = `. Up to ${counted(unplaced, "more run")} may have ended then`;
  return `only the runs that ended ${span} UTC${unplaced > 0 ? more : ""}`;
}

function isSampled({ saved, operators }) {
  const others = saved.latency.count - saved.timed_runs - (saved.replayed_runs ?? 0);
  return operators.length > 0 && (saved.sample_every > 1 || others > 0);
}

function badgesOf(profile) {
  return [
    profile.isImported && "imported",
    profile.saved.time_unit === "ticks" && "in ticks",
    isSampled(profile) && "sampled",
    profile.saved.launch_only_runs > 0 && "launch only",
    profile.saved.replayed_runs > 0 && "replayed",
    profile.operators.some((each) => each.onDevice) && "device-timed",
    profile.runs.some((run) => run.isTruncated) && "truncated",
  ].filter(Boolean).map((text) => badge(text, "warn"));
}

export function summarySection(profile, worst) {
  const points = [...findings(profile, worst), ...limitations(profile)].filter(Boolean);
  const point = ([label, text, target]) =>
    element(
      "li",
      {},
      target ? button(label, () => goTo(target), { class: "link" }) : element("b", {}, label),
      element("span", {}, text),
    );
  const list = points.length > 0 && element("ul.points", {}, points.map(point));
  return section("summary", "Summary", mainFigures(profile), list);
}

function mainFigures({ saved, isImported, operators }) {
  const { latency, timed_runs, timed_ns, failed_runs } = saved;
  const known = (time) => time !== null && duration(time);
  const failed = element(failed_runs ? "span.failures" : "span", {}, whole(failed_runs));
  return facts([
    ["Runs", whole(latency.count || timed_runs)],
    ["Failed", !isImported && saved.window?.has_subsets !== false && failed],
    ["Operators", !latency.count && operators.length > 0 && whole(operators.length)],
    ["Their time in a run", !latency.count && timed_runs > 0 && duration(timed_ns / timed_runs)],
    ["Mean", known(mean(latency))],
    ...[50, 90, 99].map((q) => [`p${q}`, known(percentile(latency, q))]),
    ["Max", known(latency.max_ns)],
  ], "figures");
}

function findings(profile, worst) {
  const { saved, account, operators } = profile;
  const sizes = sizesFinding(profile);
  const memory = memoryFinding(profile);
  const costliest = operators.reduce(
    (best, each) => each.own > best.own ? each : best,
    operators[0],
  );
  const type = costliest?.type === UNKNOWN ? "" : ` (${costliest?.type})`;
  return [
    worst?.explanation?.is_notable && ["Worst run", worst.explanation.text, "slow-runs"],
    account?.change && ["Change", account.change, "latency"],
    sizes && ["Sizes", sizes, "sizes"],
    costliest && saved.timed_runs > 0 && [
      "Costliest",
      `${costliest.name}${type} takes ${duration(costliest.own / saved.timed_runs)} ` +
      `a run, ${percent(costliest.own / saved.timed_ns)} of the time.`,
      "operators",
    ],
    memory && ["Memory", memory, "timeline"],
    ...(account?.notices ?? []).map((text) => ["Notice", text]),
  ];
}

function limitations(profile) {
  const { saved, account, runs, isImported } = profile;
  const truncated = runs.filter((run) => run.isTruncated).length;
  const why = printable(saved.capture_reason);
  const ofAll = (count) => `${whole(count)} of ${counted(saved.latency.count, "run")}`;
  return [
    saved.launch_only_runs > 0 && [
      "Launch only",
      `${ofAll(saved.launch_only_runs)} left the outputs on the device, so the latency may cover ` +
      "only the launch of the work.",
    ],
    saved.replayed_runs > 0 && [
      "Replayed",
      `${ofAll(saved.replayed_runs)} replayed a captured graph, which calls no operator. ` +
      "Operators' figures cover only the other runs.",
    ],
    isImported && ["Source", why],
    !isImported && saved.capture !== "native" && why && ["Capture", `${saved.capture}: ${why}`],
    !account && saved.time_unit === "ticks" &&
    ["In ticks", "The file does not say how long a tick is. Give --tick-rate to see times."],
    isSampled(profile) && [
      "Sampled",
      `Operators were timed in ${ofAll(saved.timed_runs)}` +
      ". Their figures cover only those, and latency covers all.",
    ],
    truncated > 0 && [
      "Truncated",
      `${counted(truncated, "kept run")} had more events than fit. Totals count them all.`,
    ],
    account?.runs_left_out > 0 && [
      "Left out",
      `This page lacks the ring's ${
        counted(account.runs_left_out, "oldest run")
      }, to stay small. ` +
      "Totals count them all.",
    ],
    !account && [
      "Opened here",
      [
        "Causes, requests, notices, advice and rates are not in a saved file. For those, run ",
        element("code", {}, `opscope report ${shellWord(profile.file)} -o report.html`),
        ".",
      ],
    ],
  ];
}

export function recordingSection({ saved, ring, account }) {
  const kept = ring.length + (account?.runs_left_out ?? 0);
  const how = saved.left_out?.length > 0 ? "overwritten or left out" : "overwritten";
  const environment = Object.entries(saved.environment)
    .filter(([, value]) => typeof value !== "object")
    .map(([key, value]) => [printable(key), printable(String(value))]);
  const own = facts([
    ["Capture", printable([saved.capture, saved.capture_reason].filter(Boolean).join(": "))],
    ["Fingerprint", printable(saved.model.fingerprint ?? "")],
    ["Load", saved.load_ns !== null && duration(saved.load_ns)],
    ["First run", saved.first_run_ns !== null && duration(saved.first_run_ns)],
    [
      "Ring",
      kept > 0 && `${counted(kept, "run")} kept, ${whole(saved.overwritten_runs)} ${how}`,
    ],
  ]);
  return section("recording", "Recording", element("div.pair", {}, own, facts(environment)));
}
