"""The dimensions that a model declares for its inputs. A process that only records imports this."""

from collections.abc import Iterable, Mapping

Dimensions = Mapping[str, tuple[int | str | None, ...]]
"""By input, each axis: its fixed size, the name of a free dimension, or None if it has no name."""


def declared_axes(shape: Iterable[object]) -> tuple[int | str | None, ...]:
    """Convert a shape as a runtime gives it. Some exporters name every free dimension `?`."""
    axes: list[int | str | None] = []
    for axis in shape:
        if isinstance(axis, str):
            is_name = any(map(str.isalpha, axis)) and axis not in (*axes, "None")
            axes.append(axis if is_name else None)
        else:
            axes.append(axis if isinstance(axis, int) and axis >= 0 else None)
    return tuple(axes)
