"""How much of a slot is in the spool already. The spool stores it together with the rows."""

import msgspec


class Progress(msgspec.Struct, frozen=True):
    """This is stored data. A new field needs a default, and no field may change its meaning."""

    # The slot's runs before this position are spooled or counted as missed.
    position: int = 0
    # Missed runs that no row of `minutes` has reported yet.
    missed: int = 0
    # For whole runs and then for each operator, the sums of the spooled rows of `minutes`.
    calls: tuple[int, ...] = ()
    total_ns: tuple[int, ...] = ()
    # When those sums were last brought up to date: the minute, and the runs that had been cleared.
    minute: int | None = None
    cleared: int = 0
    # The spooled slow runs that the slot may still have.
    slow_runs: tuple[str, ...] = ()

    @property
    def counted_runs(self) -> int:
        return self.calls[0] if self.calls else 0
