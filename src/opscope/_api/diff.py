"""Two profiles compared, as the public `Diff`."""

from opscope._analysis.changes import Changes, compare
from opscope._profile.data import Profile
from opscope._text.diff_text import as_text


class Diff(Changes):
    """What changed in a typical run. `str()` gives a table.

    `rows` has one for each set of operators that do the same work, and `families` one for each
    kind of work. Each has the largest change first, and adds up to `run`.
    """

    def __str__(self) -> str:
        return as_text(self)

    def __repr__(self) -> str:
        names = f"{self.before.model.name!r} and {self.after.model.name!r}"
        return f"<Diff of {names}: {self.run.verdict}, {len(self.rows)} rows>"


def diff(before: Profile, after: Profile) -> Diff:
    """Compare two profiles: of one model or two, on one runtime or two."""
    return Diff(**vars(compare(before, after)))
