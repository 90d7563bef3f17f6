"""The page for one patient."""
