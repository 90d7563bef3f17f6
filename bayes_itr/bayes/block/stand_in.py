"""Moves where no latent draw makes the likelihood normal: extreme-value errors, or normal ones with weights or ties.

Each row gets a draw with the first two moments that an exact one would have. The usual moves then run on that
stand-in, and each must pass a Metropolis test, which keeps the posterior exact. The test holds only for
reversible moves, and a run of such moves is one itself if its direction is random.
"""

import math

import numpy as np
from numpy.random import Generator

from bayes_itr.bayes.block.correlated import draw_jointly, swap_pairs
from bayes_itr.bayes.block.global_scale import move_global_scale
from bayes_itr.bayes.block.jit import Data, Focus, State, inline, jit, tune
from bayes_itr.bayes.block.likelihood import Curve, log_term, term_slope, tied_terms
from bayes_itr.bayes.block.sweep import Flags, sweep, whole_sweep

# Columns between two tests, at most and at least, and pairs. The stand-in's errors add up, but each test takes time.
_MOST_COLUMNS, _FEWEST_COLUMNS, _PAIRS = 192, 24, 200
# A chain's first leap to a strong effect is too long for the stand-in. In warm-up, this gain in log likelihood will do.
_CLEARLY_BETTER = 5.0


@inline
def draw_stand_in(
    rng: Generator, data: Data, state: State, focus: Focus, curve: Curve, i: int, z: float
) -> tuple[float, float]:
    """Row i's precision and pull, as in `augment`."""
    precision, variance = _spreads(state, focus, i)
    mean = z + _terms(data, curve, i, z)[1] / precision
    state.latent[i] = mean + math.sqrt(variance) * rng.standard_normal()
    return precision, precision * state.latent[i]


@inline
def _terms(data: Data, curve: Curve, i: int, z: float) -> tuple[float, float]:
    """Row i's weighted log likelihood and its slope."""
    family, seen, weight = data.times.family, data.times.seen[i], data.weights[i]
    if data.times.is_tied[i]:
        term, slope, _ = tied_terms(family, z, curve.width[i])
        return weight * term, weight * slope
    return weight * log_term(family, z, seen), weight * term_slope(family, z, seen)


@inline
def _spreads(state: State, focus: Focus, i: int) -> tuple[float, float]:
    """The precision that the moves see, and the draw's variance. They are exact if the curvature is as learned."""
    precision = state.damping[0] * focus.ceiling[i]
    return precision, (1 - focus.row_curvature[i] / precision) / precision


@jit
def move_with_tests(
    rng: Generator, data: Data, state: State, spare: State, focus: Focus, order: np.ndarray, flags: Flags, curve: Curve
) -> None:
    _copy(state, spare, order)
    before, passed, tried = _mismatch(data, state, focus, curve), 0, 0
    size = int(_MOST_COLUMNS / state.damping[2])
    for start in range(-int(rng.random() * size), len(order), size):
        columns = order[max(start, 0) : start + size]
        sweep(rng, data, state, columns, flags, _either_way(rng))
        for i in range(len(data.y)):
            state.predictor[i] = (state.working[i] - state.residual[i]) / state.omega[i]
        after = _test(rng, data, state, spare, focus, curve, columns, before)
        before, passed, tried = after, passed + (after[0] != before[0]), tried + 1
    # The flags were drawn for moves that may have been undone.
    whole_sweep(rng, data, state, order, flags, np.int64(0))
    for group in range(len(data.shrinkage)):
        if data.shrinkage[group] > 0:
            move_global_scale(rng, data, state, flags, group)
            before = _test(rng, data, state, spare, focus, curve, order, before)
    for start in range(0, len(focus.pairs), _PAIRS):
        swap_pairs(rng, data, state, focus.pairs[start : start + _PAIRS], _either_way(rng))
        before = _test(rng, data, state, spare, focus, curve, order, before)
    if focus.most_joint:
        draw_jointly(rng, data, state, focus.most_joint)
        _test(rng, data, state, spare, focus, curve, order, before)
    if focus.is_tuning:
        state.damping[0] = tune(state.damping[0], passed / tried, 0.7)
        state.damping[2] = min(tune(state.damping[2], passed / tried, 0.85), _MOST_COLUMNS / _FEWEST_COLUMNS)


@inline
def _either_way(rng: Generator) -> int:
    return 1 if rng.random() < 0.5 else -1


@jit
def _test(
    rng: Generator,
    data: Data,
    state: State,
    spare: State,
    focus: Focus,
    curve: Curve,
    columns: np.ndarray,
    before: tuple[float, float],
) -> tuple[float, float]:
    """Keep the last move of these columns, or undo it. Returns the `_mismatch` that then holds."""
    after = _mismatch(data, state, focus, curve)
    is_leap = focus.is_tuning and after[1] - before[1] > _CLEARLY_BETTER
    if after[0] - before[0] > -rng.standard_exponential() or is_leap:
        _copy(state, spare, columns)
        return after
    _copy(spare, state, columns)
    return before


@jit
def _mismatch(data: Data, state: State, focus: Focus, curve: Curve) -> tuple[float, float]:
    """The log of the true joint density over the stand-in's, and the log likelihood, each up to a constant."""
    total = likelihood = 0.0
    for arm in range(len(data.coding)):
        for i in range(np.uint64(data.starts[arm]), np.uint64(data.starts[arm + 1])):
            if data.weights[i] > 0:
                z = curve.base[i] + curve.gain[arm] * state.predictor[i]
                (term, slope), (precision, variance) = _terms(data, curve, i, z), _spreads(state, focus, i)
                gap = state.latent[i] - z
                total += term + (precision * gap**2 - (gap - slope / precision) ** 2 / variance) / 2
                likelihood += term
    return total, likelihood


@jit
def _copy(source: State, target: State, columns: np.ndarray) -> None:
    for j in columns:
        for k in range(source.coefficients.shape[1]):
            target.coefficients[j, k] = source.coefficients[j, k]
        for part in range(2):
            target.lambda2[part, j] = source.lambda2[part, j]
    for group in range(len(source.tau2)):
        target.tau2[group] = source.tau2[group]
    for i in range(len(source.predictor)):
        target.predictor[i], target.residual[i] = source.predictor[i], source.residual[i]
