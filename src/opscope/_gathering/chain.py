"""Walks back through the saves of one slot, and finds the runs that no minute of history has.

A save's history reaches back a few hours. What it leaves of the save's totals are the "unlisted"
runs. An earlier save lists some of those in its own minutes. If it was made before the later save's
history begins, the difference of their totals gives the runs in between, as one period.
"""

from opscope._gathering.model_sum import ModelSum
from opscope._profile.period_totals import difference
from opscope._profile.window import Window
from opscope._saves.parts import Part


class Chain:
    def __init__(self, latest: Part, model: ModelSum, window: Window | None) -> None:
        """`window` is None unless the chain is to add to a window's totals."""
        self.model, self.window = model, window
        self._later = latest  # Only this save's unlisted runs are still to be placed.

    def step(self, earlier: Part) -> bool:
        """Go on to an earlier save. Return whether no later save lists any of its runs."""
        later, then = self._later.outline, earlier.outline
        is_apart = False
        if earlier.origins[0].cleared != self._later.origins[0].cleared:
            # Their totals cannot be subtracted, so the runs in between cannot be counted.
            if then.life[1] < later.unlisted_until:
                self._place(then.life[1], later.unlisted_runs, None, is_exact=False)
        elif then.runs <= later.unlisted_runs:
            is_apart = True
            self._place(then.life[1], later.unlisted_runs - then.runs, earlier)
        elif then.unlisted_runs >= later.unlisted_runs:
            return False
        self._later = earlier
        return is_apart

    def end(self) -> None:
        outline = self._later.outline
        self._place(outline.life[0], outline.unlisted_runs, None)

    def _place(self, first: int, count: int, earlier: Part | None, is_exact: bool = True) -> None:
        """Account for the later save's unlisted runs from the minute `first` on."""
        last, model = self._later.outline.unlisted_until, self.model
        first = min(first, last)
        if not (self.window and count and self.window.touches(first, last)):
            return
        if not (is_exact and self.window.holds(first, last)):
            model.unplaced_runs += count
            return
        if earlier:
            # This comes first, because it may add operators to the model.
            before = model.renumbered(earlier.periods().lifetime, earlier)
        row = model.renumbered(self._later.periods().unlisted, self._later)
        model.add_period(difference(row, before) if earlier else row)
