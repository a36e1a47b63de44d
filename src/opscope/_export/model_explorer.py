"""Node data for Google's Model Explorer: each node's share of the time, and colours for it."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from opscope._analysis.families import family
from opscope._errors import UsageError
from opscope._export.models import Models
from opscope._export.stacks import require_totals
from opscope._profile.operator import Operator
from opscope._words import well_formed

_GRADIENT = (
    {"stop": 0, "bgColor": "#fff7ec"},
    {"stop": 0.5, "bgColor": "#fc8d59"},
    {"stop": 1, "bgColor": "#b30000"},
)
# Model Explorer takes a file with this key among its results for a file of several graphs.
_RESERVED = "results"
_NOTABLE_SHARE = 0.001  # The smallest share that the note can show.


def encode(models: Models, notes: list[str]) -> Iterator[bytes]:
    (profile,) = models.profiles
    require_totals(profile, notes)
    whole_ns = sum(max(each.self_ns, 0) for each in profile.operators)
    if not whole_ns:
        raise UsageError(
            f"{profile.model.name} has no times of operators, which the model-explorer format "
            "needs; record with capture='native'"
        )
    has_sources = any(each.sources for each in profile.operators)
    if not has_sources:
        notes.append(
            "The profile has no sources, so only nodes that kept their names get a colour."
        )

    node_ns: dict[str, int] = defaultdict(int)
    graphs: dict[str, str | None] = {}
    left_out_ns = 0
    # If a body has a node with the same name as the main graph's, the main graph's gets the colour.
    for each in sorted(profile.operators, key=lambda each: _graph_of(each) is not None):
        node = _node_of(each, has_sources)
        if node is None or graphs.setdefault(node, _graph_of(each)) != _graph_of(each):
            left_out_ns += max(each.self_ns, 0)
        else:
            # A body is a graph of its own there, so an If or a Loop shows its body's time too.
            is_whole = family(each) == "control flow"
            node_ns[node] += each.time.total_ns if is_whole else max(each.self_ns, 0)
    if left_out_ns >= _NOTABLE_SHARE * whole_ns:
        share = f"{left_out_ns / whole_ns:.1%}"
        notes.append(f"{share} of the operators' time belongs to no single node, and is left out.")
    results = {node: {"value": round(100 * ns / whole_ns, 4)} for node, ns in node_ns.items()}
    yield msgspec.json.encode({"results": results, "gradient": _GRADIENT})


def _node_of(operator: Operator, has_sources: bool) -> str | None:
    """Return the node that gets all of the operator's time. Time is never split by a guess."""
    if family(operator) == "partition" or (has_sources and not operator.sources):
        return None
    node = well_formed(operator.sources[0] if has_sources else operator.name)
    return None if node == _RESERVED else node


def _graph_of(operator: Operator) -> str | None:
    """Return the name of the If, Loop or Scan that the operator is in, if any."""
    parent = operator.parent
    while parent and family(parent) != "control flow":
        parent = parent.parent
    return parent.name if parent else None
