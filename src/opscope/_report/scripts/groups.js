// The rows of the operator table: one per operator, or grouped by type, placement or name prefix.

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
    // A parent's outputs are its children's too, so it is not counted.
    work: children.flatMap((row) => row.operator?.isParent ? [] : row.work),
  };
}

function gathered(rows, key) {
  return [...grouped(rows, (row) => row[key])].map(([name, members]) => groupOf(name, members));
}

/**
 * Splits a name into its scopes: "a/b/c" gives ["a/", "b/"]. A name without slashes is split at
 * dots. A name without dots either is split at underscores.
 */
function prefixes(name) {
  const separator = ["/", ".", "_"].find((each) => name.includes(each, 1));
  if (!separator) return [];
  const scopes = name.slice(1).split(separator).slice(0, -1).map((part) => part + separator);
  return [name[0] + scopes[0], ...scopes.slice(1)];
}

/** Groups rows by their scopes. A row's `label` is its name without its group's prefix. */
function byPrefix(entries, depth) {
  const said = entries[0]?.path.slice(0, depth).join("").length;
  const within = (row) => ({ ...row, label: row.name.slice(said) || row.name });
  return [...grouped(entries, (entry) => entry.path[depth])].flatMap(([part, members]) => {
    if (part === undefined || members.length === 1) {
      return members.map((entry) => within(entry.row));
    }
    // Scopes that all members share become one row, so the user need not open a chain of rows.
    const { path } = members[0];
    let end = depth + 1;
    while (end < path.length && members.every((entry) => entry.path[end] === path[end])) end++;
    return within(groupOf(path.slice(0, end).join(""), byPrefix(members, end)));
  });
}

/**
 * Returns the groups to open at first: the scope with over half of the time, then the scope with
 * over half of the time inside it, and so on. While such a group is closed, it hides where the time
 * went.
 */
export function dominantScopes(rows) {
  const total = sum(rows.map((row) => row.own));
  const scope = rows.find((row) => row.children && row.label && row.own > total / 2);
  return scope ? [scope, ...dominantScopes(scope.children)] : [];
}

export function groupsIn(rows) {
  return rows.filter((row) => row.children).flatMap((row) => [row, ...groupsIn(row.children)]);
}
