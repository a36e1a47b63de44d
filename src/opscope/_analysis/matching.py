"""Matches the operators of two profiles that do the same work.

Each operator is in exactly one match. Operators are matched by name and by sources first. The rest
are matched by family, type and order. docs/diff.md has the rules.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain
from typing import Literal, NamedTuple

from opscope._analysis.families import OTHER, is_tensorrt_layer, layer_parts, plain_type
from opscope._profile.operator import Operator, tree_of
from opscope._profile.operator_names import is_onnxruntime_kernel, names_by_chance, plain_op_type

How = Literal["name", "sources", "order", "type", "appeared", "went"]
Names = tuple[str, ...]

# Operators of these families survive fusion, quantisation and conversion. So if both sides have the
# same number of them, they are taken to be the same operators.
_STABLE_FAMILIES = frozenset(
    {"attention", "recurrent", "matrix multiply", "convolution", "pooling", "softmax", "partition"}
)
# A runtime inserts operators of these families anywhere, so they are not matched by order.
_INSERTED_FAMILIES = frozenset({"layout", "quantisation", "cast"})
_NUMBERED = re.compile(r"(?:node_)?[A-Z][A-Za-z0-9_]*_\d+|\(Unnamed Layer\* \d+.*")
# The prefixes and suffixes that ONNX Runtime's optimiser and quantiser add to the name of a node
# that they replace. `_nchwc` is left out on purpose. Such a node is named after a tensor, and that
# tensor may belong to a later node.
_REWRITTEN = re.compile(r"^fused |(?:_quant|_token_\d+|/[A-Za-z]+(?:Fusion|Transformer)/?)$")
_MAX_REWRITES = 4
_PARTITION_MARK = "\0"


class Match(NamedTuple):
    how: How
    before: list[int]  # `before` and `after` are positions in each profile's operators.
    after: list[int]


class Side(NamedTuple):
    operators: Sequence[Operator]
    families: Sequence[str]


def match(before: Side, after: Side, *, same_runtime: bool) -> list[Match]:
    matches = list(_by_name(before, after))
    taken_before = {at for each in matches for at in each.before}
    taken_after = {at for each in matches for at in each.after}
    unmatched = Match(
        "type",
        [at for at in range(len(before.operators)) if at not in taken_before],
        [at for at in range(len(after.operators)) if at not in taken_after],
    )
    for family, same_family in _split(unmatched, before, after, lambda side, at: side.families[at]):
        matches += _by_type(str(family), same_family, before, after, same_runtime)
    return matches


def _by_name(before: Side, after: Side) -> Iterator[Match]:
    """Match operators that share a name or a source, directly or through other operators."""
    reused = _reused_names(before, after)
    old, new = _names(before, reused), _names(after, reused)
    shared = _shared_names(old, new)

    # First match the operators whose name and sources are all identical. Otherwise a source that
    # many operators share, such as a weight, would join them into one large match.
    own_old, own_new = _own_names(before), _own_names(after)
    twins = {(name, new[at]): at for at, name in enumerate(own_new) if name in shared}
    for at, name in enumerate(own_old):
        if (twin := twins.get((name, old[at]))) is not None:
            old[at] = new[twin] = ()
            yield Match("name", [at], [twin])

    shared.intersection_update(chain.from_iterable(old), chain.from_iterable(new))
    names = [tuple(filter(shared.__contains__, each)) for each in (*old, *new)]
    for group in _connected_components(names):
        olds = [at for at in group if at < len(old)]
        news = [at - len(old) for at in group if at >= len(old)]
        same = len(group) == 2 and own_old[olds[0]] == own_new[news[0]]
        yield Match("name" if same else "sources", olds, news)


def _own_names(side: Side) -> list[str]:
    """A partition may be named after its last node. A mark keeps the two from matching by name."""
    return [
        _PARTITION_MARK * (family == "partition") + each.name
        for each, family in zip(side.operators, side.families, strict=True)
    ]


def _reused_names(before: Side, after: Side) -> set[str]:
    """Return the made-up names, such as `Gelu_token_3`, that each side has for other nodes."""
    old, new = (
        {
            each.name: set(each.sources)
            for each in side.operators
            if each.sources and is_onnxruntime_kernel(each)
        }
        for side in (before, after)
    )
    return {name for name in old.keys() & new.keys() if old[name].isdisjoint(new[name])}


def _names(side: Side, reused: set[str]) -> list[Names]:
    """Return all the names that each operator can be matched by: its aliases and its sources."""
    children = tree_of(side.operators).children
    untrusted = names_by_chance(side.operators)
    found = []
    for at, (each, own) in enumerate(zip(side.operators, _own_names(side), strict=True)):
        aliases = set() if each.name in reused else _aliases(each) - untrusted
        names = {own if name == each.name else name for name in aliases}
        # A parent's sources are its children's sources, and the children do the work.
        sources = set() if children[at] else set(each.sources) - untrusted
        found.append(tuple(sorted(names | sources)))
    return found


def _aliases(operator: Operator) -> set[str]:
    """Return the operator's name, and the names of the original nodes that its name contains."""
    names = {operator.name}
    if is_tensorrt_layer(operator):
        names.update(layer_parts(operator.name))
    else:
        name = operator.name
        for _ in range(_MAX_REWRITES):
            name, count = _REWRITTEN.subn("", name)
            if not count or name in ("", operator.op_type):
                break
            names.add(name)
    return names


def _shared_names(old: list[Names], new: list[Names]) -> set[str]:
    """Return the names that are on both sides, except for names that are equal only by chance.

    Model exporters number their nodes, as in `Conv_12`. If most of the numbered names differ, the
    model was renumbered. The few numbered names that are equal then belong to different nodes.
    """
    all_old, all_new = set(chain.from_iterable(old)), set(chain.from_iterable(new))
    numbered = [set(filter(_NUMBERED.fullmatch, names)) for names in (all_old, all_new)]
    agreeing = numbered[0] & numbered[1]
    shared = all_old & all_new
    return shared if 2 * len(agreeing) >= min(map(len, numbered)) else shared - agreeing


def _connected_components(names: Sequence[Names]) -> Iterator[list[int]]:
    """Yield the groups of positions that are linked by shared names."""
    positions_by_name = defaultdict(list)
    for at, own in enumerate(names):
        for name in own:
            positions_by_name[name].append(at)
    seen = set()
    for first, own in enumerate(names):
        if not own or first in seen:
            continue
        group = [first]
        seen.add(first)
        for at in group:  # A breadth-first search: `group` grows during the loop.
            for name in names[at]:
                found = [other for other in positions_by_name.pop(name, ()) if other not in seen]
                seen.update(found)
                group += found
        yield sorted(group)


def _by_type(
    family: str, same_family: Match, before: Side, after: Side, same_runtime: bool
) -> Iterator[Match]:
    if family in _STABLE_FAMILIES and len(same_family.before) == len(same_family.after):
        yield from _in_order(same_family, before, after)
        return
    if (
        same_family.before
        and same_family.after
        and (family in _STABLE_FAMILIES or not same_runtime)
        and family != OTHER
    ):
        # Match the family as a whole. One runtime's Conv is another runtime's CONV_2D and
        # DEPTHWISE_CONV_2D.
        yield same_family
        return
    for _, same_type in _split(same_family, before, after, _type):
        if len(same_type.before) == len(same_type.after) and family not in _INSERTED_FAMILIES:
            yield from _in_order(same_type, before, after)
        elif same_type.before and same_type.after:
            yield same_type
        else:
            yield from (Match("went", [at], []) for at in same_type.before)
            yield from (Match("appeared", [], [at]) for at in same_type.after)


def _type(side: Side, at: int) -> str:
    operator = side.operators[at]
    # A TensorRT layer has a type only if layer information was available for its engine. So layers
    # are matched by family alone.
    return "" if is_tensorrt_layer(operator) else plain_type(plain_op_type(operator))


def _in_order(same_type: Match, before: Side, after: Side) -> Iterator[Match]:
    """Pair the first operator of each side, then the second of each side, and so on."""
    old = {at: _input_size(before.operators[at]) for at in same_type.before}
    new = {at: _input_size(after.operators[at]) for at in same_type.after}
    olds, news = same_type.before, same_type.after
    # Runtimes execute parallel branches in different orders. So if both sides have the same input
    # sizes, order the operators by input size first.
    if sorted(old.values()) == sorted(new.values()):
        olds, news = sorted(olds, key=old.__getitem__), sorted(news, key=new.__getitem__)
    how: How = "order" if len(olds) > 1 else "type"
    return (Match(how, [one], [other]) for one, other in zip(olds, news, strict=True))


def _input_size(operator: Operator) -> int:
    shape = operator.inputs[0].shape if operator.inputs else None
    return math.prod(size or 0 for size in shape or ())


def _split(
    group: Match, before: Side, after: Side, key: Callable[[Side, int], Hashable]
) -> list[tuple[Hashable, Match]]:
    parts: dict[Hashable, Match] = defaultdict(lambda: Match("type", [], []))
    for at in group.before:
        parts[key(before, at)].before.append(at)
    for at in group.after:
        parts[key(after, at)].after.append(at)
    return list(parts.items())
