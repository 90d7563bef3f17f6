"""Draws of whatever makes the likelihood a known, weighted normal one."""

import math

import numpy as np
from numpy.random import Generator

from bayes_itr.bayes.block.jit import Data, State, jit
from bayes_itr.bayes.block.polya_gamma import polya_gamma
from bayes_itr.bayes.likelihoods import LEAST_VARIANCE, POOLING


@jit
def draw_weights(rng: Generator, data: Data, state: State) -> None:
    for i in range(len(data.y)):
        if data.weights[i] > 0:
            state.omega[i] = max(polya_gamma(rng, data.weights[i], state.predictor[i]), 1e-30)
            state.residual[i] = data.y[i] - state.omega[i] * state.predictor[i]


@jit
def draw_variances(rng: Generator, data: Data, state: State) -> None:
    typical, rate = state.typical_variance[0], 1.0
    for arm in range(len(data.coding)):
        squares = POOLING * (typical + LEAST_VARIANCE)
        for i in range(np.uint64(data.starts[arm]), np.uint64(data.starts[arm + 1])):
            squares += np.float64(state.residual[i]) ** 2
        state.precision[arm] = 2 * rng.standard_gamma((POOLING + data.n_patients[arm]) / 2) / squares
        rate += POOLING / 2 * state.precision[arm]
    # With the least variance added, the typical one is a truncated gamma. The second proposal serves
    # where the truncation leaves the first no chance.
    power = POOLING / 2 * len(data.coding)
    proposed = rng.standard_gamma(power + 1) / rate - LEAST_VARIANCE
    if proposed > 0:
        typical = proposed
    proposed = rng.standard_exponential() / rate
    if power * math.log((proposed + LEAST_VARIANCE) / (typical + LEAST_VARIANCE)) > -rng.standard_exponential():
        typical = proposed
    state.typical_variance[0] = typical
