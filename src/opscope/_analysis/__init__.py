"""Pure functions that analyse a `ProfileData`. The `_text` package puts their results in words.

- Why a run was slow: start at `causes.diagnose`, which uses `baseline` and `breakdown`.
- What changed between two profiles: start at `changes.compare`, which uses `typical` and
  `matching`.
- The summary of one profile: `totals`, `size_totals`, `layers`, `stalls`, `periods` and `notices`.
"""
