"""The question: patients, arms, outcome and covariates, checked once."""
