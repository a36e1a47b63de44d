// The operator table's rows: one for each operator, or gathered by type, placement or name prefix.

import { grouped, sum } from "./stats.js";

export const GROUPINGS = {
  "Nothing": (rows) => rows,
  "Type": (rows) => gathered(rows, "type"),
  "Placement": (rows) => gathered(rows, "placement"),
  "Name prefix": (rows) => byPrefix(rows.map((row) => ({ row, path: prefixes(row.name) })), 0),
};

function groupOf(name, children) {
  const total = (key) => sum(children.map((row) => row[key]));
  const shared = (key) =>
    children.every((row) => row[key] === children[0][key]) ? children[0][key] : "";
  return {
    name,
    children,
    type: shared("type"),
    placement: shared("placement"),
    position: children[0].position,
    members: total("members"),
    calls: total("calls"),
    own: total("own"),
  };
}

function gathered(rows, key) {
  return [...grouped(rows, (row) => row[key])].map(([name, members]) => groupOf(name, members));
}

/** The scopes of a name, split at slashes, or at dots or underscores if it has none. */
function prefixes(name) {
  const separator = ["/", ".", "_"].find((each) => name.includes(each, 1));
  if (!separator) return [];
  const scopes = name.slice(1).split(separator).slice(0, -1).map((part) => part + separator);
  return [name[0] + scopes[0], ...scopes.slice(1)];
}

/** A row's `label` is its name without what its group has said. */
function byPrefix(entries, depth) {
  const said = entries[0]?.path.slice(0, depth).join("").length;
  const within = (row) => ({ ...row, label: row.name.slice(said) || row.name });
  return [...grouped(entries, (entry) => entry.path[depth])].flatMap(([part, members]) => {
    if (part === undefined || members.length === 1) {
      return members.map((entry) => within(entry.row));
    }
    // Scopes that all of them share make one row, and not a chain of rows to open.
    const { path } = members[0];
    let end = depth + 1;
    while (end < path.length && members.every((entry) => entry.path[end] === path[end])) end++;
    return within(groupOf(path.slice(0, end).join(""), byPrefix(members, end)));
  });
}

/** The scope that holds most of the time, and so on inside it: closed, it would tell nothing. */
export function dominantScopes(rows) {
  const total = sum(rows.map((row) => row.own));
  const scope = rows.find((row) => row.children && row.label && row.own > total / 2);
  return scope ? [scope, ...dominantScopes(scope.children)] : [];
}

export function groupsIn(rows) {
  return rows.filter((row) => row.children).flatMap((row) => [row, ...groupsIn(row.children)]);
}
