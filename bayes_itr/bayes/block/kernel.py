"""One iteration of the block sampler, and the compiled loop that runs and records it."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayes_itr.bayes.block.cache import compile_with_cache
from bayes_itr.bayes.block.censored import augment
from bayes_itr.bayes.block.correlated import draw_jointly, swap_pairs
from bayes_itr.bayes.block.exact import move_exactly
from bayes_itr.bayes.block.global_scale import move_global_scale
from bayes_itr.bayes.block.jit import BINARY, NORMAL, OPTIONS, SURVIVAL, Data, Focus, State, jit
from bayes_itr.bayes.block.likelihood import curve_at
from bayes_itr.bayes.block.noise import draw_variances, draw_weights
from bayes_itr.bayes.block.stand_in import move_with_tests
from bayes_itr.bayes.block.sweep import Flags, whole_sweep
from bayes_itr.bayes.likelihoods import LEAST_VARIANCE, POOLING
from bayes_itr.rules.families import STEEPEST


class Record(NamedTuple):
    """Where a run writes its draws, a row each."""

    coefficients: np.ndarray  # as in `Layout`
    local_scales: np.ndarray  # the main effects', then the contrasts'
    global_scales: np.ndarray
    variance: np.ndarray  # each arm's, then the typical one
    shape: np.ndarray


@jit
def _iterate(
    rng: Generator, data: Data, state: State, spare: State, focus: Focus, order: np.ndarray, flags: Flags
) -> None:
    curve = curve_at(data, state.shape)
    if data.kind == SURVIVAL:
        augment(rng, data, state, focus, curve)
    elif data.kind == BINARY:
        draw_weights(rng, data, state)
    else:
        draw_variances(rng, data, state)
    if data.times.needs_test:
        move_with_tests(rng, data, state, spare, focus, order, flags, curve)
    else:
        forward = np.int64(1)
        whole_sweep(rng, data, state, order, flags, forward)
        for group in range(len(data.shrinkage)):
            if data.shrinkage[group] > 0:
                move_global_scale(rng, data, state, flags, group)
        swap_pairs(rng, data, state, focus.pairs, forward)
        if focus.most_joint:
            draw_jointly(rng, data, state, focus.most_joint)
    if data.kind != NORMAL:
        move_exactly(rng, data, state, focus, curve)


@jit
def _record(data: Data, state: State, record: Record, draw: int) -> None:
    n_main, n_arms = state.coefficients.shape
    place = 0
    for k in range(n_arms):
        for j in range(n_main):
            if k == 0 or data.group[1, j] >= 0:
                record.coefficients[draw, place] = state.coefficients[j, k]
                if k < 2:
                    record.local_scales[draw, place] = math.sqrt(state.lambda2[k, j])
                place += 1
    for group in range(len(state.tau2)):
        record.global_scales[draw, group] = math.sqrt(state.tau2[group])
    for arm in range(n_arms):
        record.variance[draw, arm] = 1 / state.precision[arm]
    record.variance[draw, n_arms] = state.typical_variance[0]
    for r in range(len(state.shape)):
        record.shape[draw, r] = state.shape[r]


def _run(
    rng: Generator, data: Data, state: State, spare: State, focus: Focus, order: np.ndarray, thin: int, record: Record
) -> None:
    n_groups = len(data.shrinkage)
    flags = Flags(
        np.zeros(data.group.shape, np.bool_), np.zeros((n_groups + 2, len(data.y)), np.float32), np.zeros(n_groups)
    )
    for draw in range(len(record.variance)):
        for _ in range(thin):
            _iterate(rng, data, state, spare, focus, order, flags)
        _record(data, state, record, draw)


# numba's cache detects changes to this file, but not to the functions and constants that it imports.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_CONSTANTS = f"{POOLING} {LEAST_VARIANCE} {STEEPEST}".encode()
run = compile_with_cache(_run, _SOURCES + _CONSTANTS, **OPTIONS)
