// An operator's work and its rate, at the size that the user has chosen. The table of operators and
// the roofline share that choice.

import { element, labelled } from "./dom.js";
import { figureColumn } from "./table.js";
import { counted, flops, roughPercent, withPrefix } from "./text.js";

/**
 * Returns the choice among the classes that have a described run. `control(text, onChange)` makes a
 * menu for it, or none if there is nothing to choose. All the menus stay in step.
 */
export function sizeChoice({ classes }) {
  const choices = classes.filter((each) => each.described?.calls.size);
  let chosen = choices.find((each) => each.described.ratedRuns) ?? choices[0];
  const followers = [];

  function choose({ target }) {
    chosen = choices[target.selectedIndex];
    followers.forEach((follow) => follow());
  }

  return {
    runs: choices.map((each) => each.described),
    run: () => chosen?.described,
    /** Without a described run, the figures are those of the call that was seen first. */
    callOf: (operator) => chosen ? chosen.described.calls.get(operator) : operator.firstCall,
    control(text, onChange) {
      if (choices.length < 2) return null;
      const options = choices.map((each) => element("option", {}, each.label));
      const menu = element("select", { onchange: choose }, options);
      const follow = () => menu.selectedIndex = choices.indexOf(chosen);
      follow();
      followers.push(follow, onChange);
      return labelled(text, menu);
    },
  };
}

export function flopRate(call) {
  return call?.ns && call.flops ? call.flops / call.ns * 1e9 : null;
}

export function hasRate(call) {
  return Boolean(call?.ns && (call.flops || call.movedBytes));
}

/** Returns the FLOPs a second. An operator without FLOPs gets its bytes a second. */
function plainRate(call) {
  return call.flops
    ? `${flops(flopRate(call))}/s`
    : withPrefix(call.movedBytes / call.ns * 1e9, "B/s");
}

/** Returns a table's column of rates. It sorts by FLOPs a second, with the other rows last. */
export function rateColumn(callOf) {
  const text = (_, row) => hasRate(callOf(row)) ? plainRate(callOf(row)) : "";
  const column = figureColumn("Rate", (row) => flopRate(callOf(row)), text);
  return { ...column, hint: "FLOPs a second, or else bytes read and written a second" };
}

export function rateText(call) {
  const ofPeak = call.shareOfPeak === null ? "" : `, ${roughPercent(call.shareOfPeak)} of peak`;
  return plainRate(call) + ofPeak;
}

/** Says which runs the work and the rates are of. */
export function workScope({ inputs, ratedRuns }, { account }) {
  const scope = inputs ? `Work is of one call, with the inputs ${inputs}.` : "Work is of one call.";
  if (!account) return scope;
  return ratedRuns
    ? `${scope} Rates use the median call in ${counted(ratedRuns, "run")} with those shapes.`
    : `${scope} No kept run has those shapes and timed operators, so there are no rates.`;
}
