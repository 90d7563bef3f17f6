"""How the kernel's functions are compiled, and the arrays that they work on."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numba
import numpy as np

# Reordering sums lets loops use vector instructions. Infinities and NaN keep their meaning.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy", "nogil": True}


def jit[F: Callable[..., Any]](function: F) -> F:
    return cast(F, numba.njit(**OPTIONS, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function))


def inline[F: Callable[..., Any]](function: F) -> F:
    """For the innermost loop, where a call's reference counting would cost more than its work."""
    return cast(F, numba.njit(**OPTIONS, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function))


# A plain constant would have numba compile the function once more for that value.
type Direction = int | np.int64

NORMAL, BINARY, SURVIVAL = range(3)
NORMAL_ERRORS, LOGISTIC_ERRORS, EXTREME_ERRORS = range(3)


class Times(NamedTuple):
    """A survival likelihood, as in `EventTimes`. Other outcomes have one with no rows, knots or variables."""

    family: int
    needs_test: bool  # whether its latent draws only stand in for it
    seen: np.ndarray  # by row: 1 for an event
    rises: np.ndarray  # (knot, row)
    widths: np.ndarray  # (knot, row)
    is_tied: np.ndarray  # by row
    has_ties: bool
    offset: float
    direction: float
    loading: np.ndarray  # (arm, each knot and then the scale, element of the shape)
    prior_precision: np.ndarray  # of the shape


class Data(NamedTuple):
    """What all chains share. Rows are sorted by arm, so no arm-by-marker column is ever stored."""

    x: np.ndarray  # (column, row), single precision
    y: np.ndarray
    weights: np.ndarray  # normal rows instead come multiplied by the root of theirs
    n_patients: np.ndarray  # by arm: the sum of weights
    kind: int
    times: Times
    starts: np.ndarray  # each arm's first row, then the end
    squares: np.ndarray  # (column, arm): sums of squares
    coding: np.ndarray  # (arm, coefficient): ones, then the contrasts
    group: np.ndarray  # (part, column): the prior's group, or -1 where there is no coefficient
    shrinkage: np.ndarray  # by group; 0 for a normal prior
    slab_precision: np.ndarray  # by group
    is_screened: np.ndarray  # by group
    lead2: np.ndarray  # (part, column): the square of the factor on its prior scale


class State(NamedTuple):
    """One chain's position."""

    coefficients: np.ndarray  # (column, coefficient): the main effect, then the contrasts
    lambda2: np.ndarray  # (part, column): squared local scales
    tau2: np.ndarray  # by group: squared global scales
    precision: np.ndarray  # by arm: 1/σ², or 1 unless the outcome is normal
    typical_variance: np.ndarray  # one value
    shape: np.ndarray  # a survival likelihood's own variables
    latent: np.ndarray  # by row: the stand-in's draw
    omega: np.ndarray  # by row: the weight that the latent draws give it, or 1 for a normal outcome
    working: np.ndarray  # by row: the outcome that they give it, times omega
    predictor: np.ndarray  # by row; up to date except within a sweep
    residual: np.ndarray  # by row: working − omega·predictor
    information: np.ndarray  # (part, column): the data's precision for a coefficient, as last seen
    damping: np.ndarray  # how much shorter than usual these are: stand-in moves, trajectory steps, tested runs


class Focus(NamedTuple):
    """Where extra moves pay, as learned in warm-up. It is fixed afterwards, so the moves stay valid."""

    pairs: np.ndarray  # (pair, 3): two correlated columns and the sign of their correlation
    most_joint: int  # the most columns drawn together
    leading: np.ndarray  # unless normal, (coefficient, 2): a column and a place in it, whole columns in order
    curvature: np.ndarray  # the likelihood's information on those coefficients, then on the shape
    row_curvature: np.ndarray  # by row: its information on z
    ceiling: np.ndarray  # by row: somewhat more than that
    is_tuning: bool  # whether the damping may still change


@inline
def prior_precision(data: Data, state: State, part: int, j: int) -> float:
    group = data.group[part, j]
    if data.shrinkage[group] == 0:
        return data.slab_precision[group]
    return data.slab_precision[group] + 1 / (global_variance(data, state, part, j) * state.lambda2[part, j])


@inline
def global_variance(data: Data, state: State, part: int, j: int) -> float:
    return state.tau2[data.group[part, j]] * data.lead2[part, j]


@inline
def log_global_prior(relative: float, is_screened: bool) -> float:
    """`relative` is τ² over the square of its prior's scale."""
    return -math.sqrt(relative) if is_screened else -math.log1p(relative)


@jit
def shift_fit(data: Data, state: State, j: int, change: np.ndarray) -> None:
    """Bring the fit up to date with a change in column j's coefficients."""
    for arm in range(len(data.coding)):
        slope = 0.0
        for k in range(len(change)):
            slope += data.coding[arm, k] * change[k]
        step = np.float32(slope)
        for i in range(np.uint64(data.starts[arm]), np.uint64(data.starts[arm + 1])):
            state.predictor[i] += step * data.x[j, i]
            state.residual[i] -= step * data.x[j, i] * state.omega[i]


@inline
def tune(damping: float, accepted: float, target: float) -> float:
    """Damp a move more if its share of acceptances was below the target, and less if above."""
    return min(max(damping * math.exp(0.15 * (target - accepted)), 1.0), 1000.0)


@jit
def log_product(values: np.ndarray, factor: float) -> float:
    """The sum of log(1 + factor·value), with few logarithms."""
    total, product = 0.0, 1.0
    for k in range(len(values)):
        product *= 1 + factor * values[k]
        if product > 1e100:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)
