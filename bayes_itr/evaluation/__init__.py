"""Judging a fitted rule: against the data, at other settings, and beside other rules."""
