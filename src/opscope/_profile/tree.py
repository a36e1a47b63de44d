"""How operators nest, and the one definition of own time.

An operator's time includes the time of its children. Its own time is what is left without them.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opscope._profile.columns import ABSENT, Column, frozen


class OperatorTree:
    """The tree of operators, in which each operator is identified by its position.

    The constructor takes the position of each operator's parent, or ABSENT if it has no parent. One
    extra position, the last, stands for the run. The run is the parent of the outermost operators,
    so the run's own time is the remainder.
    """

    def __init__(self, parents: Sequence[int] | Column) -> None:
        self.run_position = len(parents)
        self.parents = frozen(np.where(np.equal(parents, ABSENT), self.run_position, parents))

    @cached_property
    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in range(self.run_position + 1)]
        for position, parent in enumerate(self.parents.tolist()):
            children[parent].append(position)
        return children

    def depth_first(self, positions: Sequence[int]) -> list[int]:
        """Order `positions` so that each is followed by its children. Siblings keep their order."""
        parents, children = self.parents.tolist(), defaultdict(list)
        for position in reversed(positions):
            children[parents[position]].append(position)
        ordered, stack = [], children[self.run_position]
        while stack:
            ordered.append(stack.pop())
            stack += children[ordered[-1]]
        return ordered

    def own_times(self, totals: NDArray[Any], run_ns: ArrayLike = 0) -> NDArray[Any]:
        """Return each operator's own time, followed by the remainder of a run that took `run_ns`.

        The last axis of `totals` has a total time for each operator. `totals` may also have a row
        for each of many runs.
        """
        own = np.empty((*totals.shape[:-1], self.run_position + 1), totals.dtype)
        own[..., :-1], own[..., -1] = totals, run_ns
        np.subtract.at(own.T, self.parents, totals.T)
        return own

    def own_time_terms(self, operator: Column, ns: Column) -> tuple[Column, Column]:
        """Return positions, and the amounts to add to the own times at those positions.

        This is the sparse form of `own_times`, for a list of events. Each event gives two terms.
        The first half of the result adds each event to its operator. The second half subtracts each
        event from its operator's parent.
        """
        return np.concatenate([operator, self.parents[operator]]), np.concatenate([ns, -ns])
