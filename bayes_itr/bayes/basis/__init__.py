"""The flexible basis: curves, steps and pairs of covariates, and the search that narrows them down."""
