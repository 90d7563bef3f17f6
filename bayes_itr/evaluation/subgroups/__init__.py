"""Benefit by subgroup: as observed, as tested, and as the model has it."""
