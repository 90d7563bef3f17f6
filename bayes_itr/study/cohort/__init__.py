"""Observational studies: the propensity, whom it leaves without a counterpart, and how regressions use it."""
