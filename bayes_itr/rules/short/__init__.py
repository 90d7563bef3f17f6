"""Short rules that stand in for a fit's: the terms that they read, their two forms, and the search."""
