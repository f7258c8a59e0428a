"""Compares data with earlier data, for ExampleValidator, `predict` and `serve` alike.

`profiles.py` describes a column, and `checks.py` runs the checks. The rules are in `missing.py`, `categories.py`,
`scale.py` and `units.py`, and `chance.py` says whether a count is evidence. A new span has statistics of its own, so it
is checked as a profile. Rows to predict arrive in batches, so they are checked as the counts of `counts.py`.
"""
