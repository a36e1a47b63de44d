"""The names that runtimes make up for operators, and the names that the user knows.

ONNX Runtime puts a counter in some names, which differs between sessions. opscope replaces the
counter with the name of a value; see native/onnxruntime/stable_names.h. The files of opscope 0.2.0
and of the runtime's own profiler still have the counters.
"""

import re
from collections.abc import Sequence

from opscope._profile.operator import Operator

_TOKEN = re.compile(r"(?:_token_\d+)+$")
_TOKEN_OR_VALUE = re.compile(r"(?:_token_\d+)+$|@.*", re.DOTALL)
_REPEAT = re.compile(r"#\d+$")  # The suffix that `unique_names` adds to a repeated name.
_GENERATED = "__myl"


def _is_compiled(operator: Operator, mark: str) -> bool:
    return operator.name.startswith(f"{operator.placement}_{operator.op_type}{mark}")


def is_compiled_subgraph(operator: Operator) -> bool:
    """Whether a provider such as OpenVINO has compiled several nodes into this one."""
    return _is_compiled(operator, "_") or _is_compiled(operator, "@")


def stem(operator: Operator) -> str:
    """Return what the operator's name has in common with its name in any other file."""
    if is_compiled_subgraph(operator):
        return str(operator.placement)
    return _TOKEN_OR_VALUE.sub("", operator.name)


def plain_op_type(operator: Operator) -> str:
    """Return the type, without the counter that a compiled subgraph's type has."""
    op_type = operator.op_type or ""
    return re.sub(r"(?:_\d+)+$", "", op_type) if _is_compiled(operator, "_") else op_type


def names_by_chance(operators: Sequence[Operator]) -> set[str]:
    """Return the names that may belong to other nodes in another session."""
    compiled = {op.name for op in operators if _is_compiled(op, "_")}
    counted = {op.name for op in operators if _TOKEN.search(op.name)}
    # The first reorder has no counter, and which one comes first is chance too.
    firsts = {_TOKEN.sub("", name) for name in counted if name.startswith("Reorder")}
    return compiled | counted | firsts if firsts else compiled


def is_onnxruntime_kernel(operator: Operator) -> bool:
    return (operator.placement or "").endswith("ExecutionProvider")


def known_name(operator: Operator) -> str:
    """Return a name that the user can find in the model, if there is one.

    That is the operator's main source if the runtime has made up its name, and else its own name.
    A partition or a compiled subgraph keeps its name, because no one node stands for it.
    """
    name, sources = operator.name, operator.sources
    if not sources or is_compiled_subgraph(operator):
        return name
    if is_onnxruntime_kernel(operator):
        is_known = name in sources or _REPEAT.sub("", name) in sources
    elif operator.timed_on == "device":
        # TensorRT lists nodes in most names, as in `conv + relu`, but not in `__myl_MulAdd_0x1f`.
        is_known = not name.startswith(_GENERATED) and any(each in name for each in sources)
    else:
        is_known = True  # TFLite renames nothing.
    return name if is_known else sources[0]
