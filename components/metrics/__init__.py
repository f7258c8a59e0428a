"""The metrics and their directions, confidence intervals, the baseline rule, and what the gates share."""
