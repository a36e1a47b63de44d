// What a row of the table of operators opens into.

import { distributionChart } from "./distribution.js";
import { element, facts } from "./dom.js";
import { historyChart } from "./history.js";
import { bytes, duration, flops, whole } from "./text.js";
import { hasRate, rateText } from "./work.js";

export function operatorDetail({ minutes }, operator, choice) {
  const { position, time } = operator;
  const points = minutes.filter((each) => each.callsOf(position)).map((each) => {
    const count = each.callsOf(position);
    return { minute: each.minute, count, durations: [each.totals[position] / count] };
  });
  const inputs = operator.inputs.filter((each) => !operator.weights.includes(each));
  const about = facts([
    ["Name", operator.name],
    ["In the runtime", operator.runtimeName !== operator.name && operator.runtimeName],
    ["Sources", operator.sources.join(", ")],
    ["Type", operator.type],
    ["Node", operator.index !== null && String(operator.index)],
    ["Placement", `${operator.placement}, timed on the ${operator.onDevice ? "device" : "host"}`],
    ["Inside", operator.parent?.name],
    ["Calls", `${whole(time.count)}, ${duration(time.total_ns)} in all`],
    ["On the host", operator.hostTime !== null && `${duration(operator.hostTime)} in all`],
    ["Inputs, when first seen", inputs.join("; ")],
    ["Weights", operator.weights.join("; ")],
    ["Outputs, when first seen", operator.outputs.join("; ")],
    ["Attributes", operator.attributes.join("; ")],
  ]);
  const work = workFacts(choice.callOf(operator) ?? {}, choice.run());
  const charts = [
    time.buckets.length > 0 && distributionChart("Time of a call", time, "call"),
    points.length > 1 && historyChart("By the minute", points, [["accent", "mean"]], "call"),
  ];
  return [
    work ? element("div.pair.wide-first", {}, about, work) : about,
    element("div.pair", {}, charts),
  ];
}

function workFacts(call, described) {
  const known = (figure, format) => figure != null && format(figure);
  const figures = [
    ["Bytes of output", known(call.outputBytes, whole)],
    ["Read and written", known(call.movedBytes, bytes)],
    ["Live meanwhile", known(call.liveBytes, bytes)],
    ["Arithmetic", known(call.flops, flops)],
    ["Median call", known(call.ns, duration)],
    ["Rate", hasRate(call) && rateText(call)],
  ];
  return figures.some(([, text]) => text) &&
    facts([["With the model's inputs", described?.inputs], ...figures]);
}
