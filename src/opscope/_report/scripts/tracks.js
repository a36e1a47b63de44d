// Where a run's events lie in the timeline: a row for each depth, and more where they overlap.

const MAX_ROWS = 16;

export function layOut(run) {
  const rowEnds = [];
  const nextStart = new Map([[null, 0]]);
  const rowOf = new Map();
  const spans = run.events().map(({ operator, start, duration }) => {
    // An event with no start of its own follows the one before it in the same parent.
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
