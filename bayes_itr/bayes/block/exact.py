"""Moves on a binary or survival likelihood itself, with the latent draws integrated out.

Given those draws, a risk near 0 or 1 looks far better known than it is, so rare events, heavy censoring and
near separation make the other moves crawl. These leave the draws and the residual stale until the next ones.
"""

import math

import numpy as np
from numpy.random import Generator

from bayes_itr.bayes.block.jit import (
    Data,
    Focus,
    State,
    global_variance,
    jit,
    log_global_prior,
    log_product,
    prior_precision,
    tune,
)
from bayes_itr.bayes.block.likelihood import Curve, curve_at, gradients, log_likelihood
from bayes_itr.bayes.block.triangular import factorise, solve_lower, solve_upper

# However short its steps must be, a trajectory takes at most this many times the usual number.
_LONGEST = 4.0


@jit
def move_exactly(rng: Generator, data: Data, state: State, focus: Focus, curve: Curve) -> None:
    likelihood = log_likelihood(data, curve, state.predictor, 1.0)
    likelihood = _stretch(rng, data, state, curve, likelihood)
    if len(focus.leading):
        gain = _hamiltonian(rng, data, state, focus, likelihood)
        if focus.is_tuning:
            state.damping[1] = tune(state.damping[1], math.exp(min(gain, 0.0)) if gain > -50 else 0.0, 0.7)


@jit
def _stretch(rng: Generator, data: Data, state: State, curve: Curve, likelihood: float) -> float:
    """Multiply every coefficient and global scale by one factor. Returns the new log likelihood."""
    n_arms, predictor = len(data.coding), state.predictor
    slab_shares, count, n_unshrunk, squares = np.empty(state.coefficients.size), 0, 0, 0.0
    for j in range(len(data.x)):
        for k in range(n_arms if data.group[1, j] >= 0 else 1):
            group = data.group[min(k, 1), j]
            squares += state.coefficients[j, k] ** 2 * data.slab_precision[group]
            if data.shrinkage[group] == 0:
                n_unshrunk += 1
            else:
                spike = global_variance(data, state, min(k, 1), j) * state.lambda2[min(k, 1), j]
                slab_shares[count] = spike * data.slab_precision[group]
                count += 1

    f, density = 1.0, -math.inf
    for step in range(1 + min(4, 1 + 4000 // len(predictor))):
        size = 0.0 if step == 0 else 4 / math.sqrt(data.n_patients.sum()) * 2 ** rng.random()
        proposed = f * math.exp(size * rng.standard_normal())
        new_likelihood = likelihood if step == 0 else log_likelihood(data, curve, predictor, proposed)
        new_density = new_likelihood + (log_product(slab_shares[:count], proposed**2) - squares * proposed**2) / 2
        # The Jacobian of unshrunk coefficients and of each τ. The shrunk ones' cancels against their prior.
        new_density += n_unshrunk * math.log(proposed)
        for group in range(len(data.shrinkage)):
            if data.shrinkage[group] > 0:
                relative = state.tau2[group] * (proposed / data.shrinkage[group]) ** 2
                new_density += math.log(proposed) + log_global_prior(relative, data.is_screened[group])
        if new_density - density > -rng.standard_exponential():
            f, density, likelihood = proposed, new_density, new_likelihood
    for group in range(len(data.shrinkage)):
        state.tau2[group] *= f * f
    for j in range(len(data.x)):
        for k in range(n_arms):
            state.coefficients[j, k] *= f
    for i in range(len(predictor)):
        predictor[i] *= f
    return likelihood


@jit
def _hamiltonian(rng: Generator, data: Data, state: State, focus: Focus, likelihood: float) -> float:
    """A short trajectory of the shape and of the leading columns' coefficients. Returns its log acceptance ratio.

    The mass matrix is their posterior precision as seen in warm-up, so a quarter turn is nearly a fresh draw.
    """
    places, n_leading, size = focus.leading, len(focus.leading), len(focus.curvature)
    factor, prior, position = np.empty((size, size)), np.empty(n_leading), np.empty(size)
    for r in range(size):
        for c in range(r + 1):
            factor[r, c] = focus.curvature[r, c]
        if r < n_leading:
            prior[r] = prior_precision(data, state, min(places[r, 1], 1), places[r, 0])
            position[r] = state.coefficients[places[r, 0], places[r, 1]]
            factor[r, r] += prior[r]
        else:
            position[r] = state.shape[r - n_leading]
            for c in range(n_leading, r + 1):
                factor[r, c] += data.times.prior_precision[r - n_leading, c - n_leading]
    if not factorise(factor):
        return 0.0
    momentum, work, shape = np.empty(size), np.empty(size), position[n_leading:]
    moved, by_row = state.predictor.copy(), np.empty_like(state.predictor)
    work.fill(0)
    gain = _add_prior_gradient(data, prior, position, work) - likelihood
    for r in range(size):
        momentum[r] = rng.standard_normal()
        gain += momentum[r] ** 2 / 2
    usual, damping = int(1.5 * size**0.25 + 0.8), state.damping[1]
    n_steps, step = int(usual * min(damping, _LONGEST) + 0.5), (1.2 + 0.8 * rng.random()) / (usual * damping)
    for stage in range(n_steps + 1):
        curve = curve_at(data, shape)
        gradients(data, curve, moved, by_row, work[n_leading:])
        _by_coefficient(data, places, by_row, work[:n_leading])
        penalty = _add_prior_gradient(data, prior, position, work)
        solve_lower(factor, work)
        for r in range(size):
            momentum[r] += (step if 0 < stage < n_steps else step / 2) * work[r]
            work[r] = step * momentum[r]
        if stage < n_steps:
            solve_upper(factor, work)
            _shift_predictor(data, places, work, moved)
            for r in range(size):
                position[r] += work[r]
    gain += log_likelihood(data, curve, moved, 1.0) - penalty
    for r in range(size):
        gain -= momentum[r] ** 2 / 2
    if gain > -rng.standard_exponential():
        for r in range(size):
            if r < n_leading:
                state.coefficients[places[r, 0], places[r, 1]] = position[r]
            else:
                state.shape[r - n_leading] = position[r]
        for i in range(len(moved)):
            state.predictor[i] = moved[i]
    return gain


@jit
def _add_prior_gradient(data: Data, prior: np.ndarray, position: np.ndarray, gradient: np.ndarray) -> float:
    """Returns the negative log prior."""
    n_leading, penalty = len(prior), 0.0
    for r in range(len(position)):
        pull = 0.0
        if r < n_leading:
            pull = prior[r] * position[r]
        else:
            for c in range(len(position) - n_leading):
                pull += data.times.prior_precision[r - n_leading, c] * position[n_leading + c]
        gradient[r] -= pull
        penalty += pull * position[r] / 2
    return penalty


@jit
def _by_coefficient(data: Data, places: np.ndarray, by_row: np.ndarray, gradient: np.ndarray) -> None:
    gradient.fill(0)
    for arm in range(len(data.coding)):
        product = np.float32(0)
        for r in range(len(places)):
            j, k = places[r, 0], places[r, 1]
            if k == 0:
                product = np.float32(0)
                for i in range(np.uint64(data.starts[arm]), np.uint64(data.starts[arm + 1])):
                    product += data.x[j, i] * by_row[i]
            gradient[r] += data.coding[arm, k] * product


@jit
def _shift_predictor(data: Data, places: np.ndarray, change: np.ndarray, predictor: np.ndarray) -> None:
    for arm in range(len(data.coding)):
        slope = 0.0
        for r in range(len(places) - 1, -1, -1):
            j, k = places[r, 0], places[r, 1]
            slope += data.coding[arm, k] * change[r]
            if k == 0:
                step, slope = np.float32(slope), 0.0
                for i in range(np.uint64(data.starts[arm]), np.uint64(data.starts[arm + 1])):
                    predictor[i] += step * data.x[j, i]
