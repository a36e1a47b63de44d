// Lays out a run's events in the timeline. Each nesting depth has a row, and events that overlap
// get extra rows.

const MAX_ROWS = 16;

/** Returns the same call of the same operator in another track, or else its last call there. */
export function counterpart(span, track, other) {
  const [own, others] = [track, other].map(({ spans }) =>
    spans.filter((each) => each.operator === span.operator)
  );
  return others[own.indexOf(span)] ?? others.at(-1);
}

export function layOut(run) {
  const rowEnds = [];
  const nextStart = new Map([[null, 0]]);
  const rowOf = new Map();
  const spans = run.events().map(({ operator, start, duration }) => {
    // An event without a measured start is placed right after the previous event of its parent.
    const from = start ?? nextStart.get(operator.parent) ?? nextStart.get(null);
    nextStart.set(operator.parent, from + duration).set(operator, from);
    let row = Math.min((rowOf.get(operator.parent) ?? -1) + 1, MAX_ROWS - 1);
    while (rowEnds[row] > from && row < MAX_ROWS - 1) row++;
    rowEnds[row] = from + duration;
    rowOf.set(operator, row);
    return { operator, from, to: from + duration, row, isPlaced: start !== null };
  });
  const end = spans.reduce((latest, span) => Math.max(latest, span.to), Math.max(run.duration, 1));
  return { run, spans, end, rows: Math.max(rowEnds.length, 1) };
}
