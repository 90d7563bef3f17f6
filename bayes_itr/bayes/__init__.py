"""Bayesian methods: priors, likelihoods, the PyMC model, samplers and saved fits."""
