"""The public `Diff`: two profiles compared."""

from dataclasses import dataclass
from typing import Any

from opscope._analysis.changes import Changes, Row, compare, fraction
from opscope._analysis.slowdown import Verdict
from opscope._api.profile import Profile, data_of
from opscope._errors import UsageError
from opscope._log import logger
from opscope._text.diff_text import as_text


@dataclass(frozen=True, eq=False, repr=False)
class Diff:
    """What changed in a typical run. `str()` gives a table.

    `rows` has a row for each set of operators that do the same work. `families` has a row for each
    kind of work, such as convolution. Both have the largest change first, and both add up to `run`.
    """

    before: Profile
    after: Profile
    _changes: Changes

    @property
    def run(self) -> Row:
        return self._changes.run

    @property
    def rows(self) -> tuple[Row, ...]:
        return self._changes.rows

    @property
    def families(self) -> tuple[Row, ...]:
        return self._changes.families

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._changes.warnings

    def verdict(self, limit: float | str) -> Verdict:
        """Return "failed" if a typical run slowed by more than noise, and by more than `limit`.

        Return "passed" if it did not, and "inconclusive" if the recordings cannot tell. `limit` is
        a fraction such as 0.1, or a percentage such as "10%".
        """
        return self._changes.verdict(_allowed(limit, "verdict"))

    def regressed(self, limit: float | str) -> bool:
        """Whether the verdict for this limit is "failed"."""
        return self._changes.verdict(_allowed(limit, "regressed")) == "failed"

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle holds only the two profiles. Comparing them again gives the same result.
        return diff, (self.before, self.after)

    def __str__(self) -> str:
        return as_text(self._changes)

    def __repr__(self) -> str:
        names = f"{self.before.model.name!r} and {self.after.model.name!r}"
        return f"<Diff of {names}: {self.run.verdict}, {len(self.rows)} rows>"


def _allowed(limit: float | str, method: str) -> float:
    allowed = fraction(limit)
    if allowed > 1 and not isinstance(limit, str):
        text = "%s(%g) allows a slowdown of %g%%; for %g%%, give the text '%g%%'"
        logger.warning(text, method, allowed, 100 * allowed, allowed, allowed)
    return allowed


def diff(before: Profile, after: Profile) -> Diff:
    """Compare two profiles. They may be of different models, and from different runtimes."""
    for side, profile in (("before", before), ("after", after)):
        if not isinstance(profile, Profile):
            raise UsageError(
                f"{side} must be a Profile, not {type(profile).__name__}; opscope.load reads a file"
            )
    return Diff(before, after, compare(data_of(before), data_of(after)))


diff.__module__ = "opscope"  # A pickle of a Diff names this function by its public path.
