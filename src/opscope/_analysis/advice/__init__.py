"""Finds what a user could change to make a model faster. Start at `rules.findings`.

A rule is one function. It returns a `Finding` with its evidence, or None. `_text/advice_wording.py`
has the words for each kind of finding.
"""
