"""Estimates that need no model of the outcome."""
