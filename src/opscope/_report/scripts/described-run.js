// Reads the work and the memory of a shape class's described run. _storage/saved_described_run.py
// writes it. Its rates are Python's analysis, from _report/work.py.

import { demand, isCount, isList, isText, maybe } from "./checks.js";
import { shapesKey, tensorText } from "./text.js";

/**
 * `calls` maps an operator to the figures of its first call. It is empty, and `peak` is null, if the
 * runtime tells only the size of its arena. A call has `ns` only if it has a rate.
 */
export function readDescribedRun(saved, where, operators, rates) {
  const isOperator = (position) => isCount(position) && position < operators.length;
  const isInput = (each) => isText(each?.name) && isList(each.shape, isCount);
  const isLive = (each) => isText(each?.tensor?.name) && isCount(each.bytes);
  demand(isList(saved.operator, isOperator), `${where}.operator`);
  for (const key of ["flops", "moved_bytes", "output_bytes", "live_bytes"]) {
    const accepts = key === "live_bytes" ? isCount : maybe(isCount);
    demand(isList(saved[key], accepts, saved.operator.length), `${where}.${key}`);
  }
  demand(isList(saved.inputs, isInput) && isList(saved.peak_tensors, isLive), where);
  demand(maybe(isCount)(saved.arena_bytes), `${where}.arena_bytes`);
  const calls = saved.operator.map((position, at) => ({
    operator: operators[position],
    flops: saved.flops[at],
    movedBytes: saved.moved_bytes[at],
    outputBytes: saved.output_bytes[at],
    liveBytes: saved.live_bytes[at],
    ns: rates?.ns[at] ?? null,
    shareOfPeak: rates?.share_of_peak[at] ?? null,
  }));
  return {
    inputs: saved.inputs.map(tensorText).join(", "),
    shapesKey: shapesKey(saved.inputs),
    calls: new Map(calls.map((call) => [call.operator, call])),
    peak: calls.reduce((best, call) => best?.liveBytes >= call.liveBytes ? best : call, null),
    peakTensors: saved.peak_tensors.map(({ tensor, bytes }) => (
      { text: tensorText(tensor), bytes }
    )),
    arenaBytes: saved.arena_bytes,
    ratedRuns: rates?.runs ?? 0,
  };
}
