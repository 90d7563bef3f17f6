"""Learning in warm-up where the extra moves are needed."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, special

from bayes_itr.bayes.block.jit import BINARY, NORMAL, SURVIVAL, Data, Focus, State
from bayes_itr.bayes.block.rows import FAMILY_NAMES
from bayes_itr.bayes.event_times import curvatures
from bayes_itr.bayes.posterior import Posterior
from bayes_itr.rules.families import FAMILIES

_LEADERS = 200
_PARTNERS = 10
_CORRELATED = 0.5
# Coefficients moved together. A horseshoe leaves few for the data to inform; a normal prior leaves all.
_JOINT_SPARSE = 128
_JOINT_DENSE = 1000
_JOINT_TESTED = 6
_LEADING_IF_WIDE = 16
# The stand-in's precision is at least this many times a row's own curvature, plus a share of the average one.
_HEADROOM, _FLOOR = 1.3, 0.1


class Watch:
    """What one chain showed in warm-up, summed over looks."""

    def __init__(self, data: Data) -> None:
        self._data, self.looks = data, 0
        self.activity, self.shape = np.zeros(len(data.x)), np.zeros(data.times.loading.shape[2])
        # By row: the information on z; that times the predictor, and times its square; and the rest of `curvatures`.
        self.moments = np.zeros((5, len(data.y)))

    def look(self, state: State) -> None:
        data, squares = self._data, state.coefficients**2
        in_errors = np.stack([squares[:, 0], squares[:, 1:].sum(axis=1)]) * state.information
        # Capped, so that a column that is often active outranks one that was once very large.
        self.activity += np.minimum(in_errors, 9).sum(axis=0)
        self.shape += state.shape
        if data.kind == BINARY:
            risk = special.expit(state.predictor)
            self.moments[0] += data.weights * risk * (1 - risk)
        elif data.kind == SURVIVAL:
            times, factors = data.times, _factors(data, state.shape).repeat(np.diff(data.starts), axis=0).T
            z, width = ((factors[:-1] * basis).sum(axis=0) for basis in (times.rises, times.widths))
            z += times.offset + times.direction * factors[-1] * state.predictor
            family = FAMILIES[FAMILY_NAMES[times.family]]
            on_z, *rest = data.weights * curvatures(family, z, width, times.seen > 0, times.is_tied)
            self.moments += [on_z, on_z * state.predictor, on_z * state.predictor**2, *rest]
        self.looks += 1


def most_joint(posterior: Posterior) -> int:
    layout = posterior.layout
    dense = len({j for one in posterior.groups if not one.is_shrunk for j in range(one.start, one.stop)})
    return min(max(_JOINT_SPARSE // layout.n_arms, dense if layout.size <= _JOINT_DENSE else 0), layout.n_main)


def initial_focus(posterior: Posterior, data: Data, state: State) -> Focus:
    if data.kind != SURVIVAL:
        return _plain(np.zeros((0, 3), np.int64), most_joint(posterior))
    # Only a trajectory moves the shape, so one is needed from the start.
    watch = Watch(data)
    watch.look(state)
    return learned_focus(posterior, data, [watch], is_final=False)


def learned_focus(posterior: Posterior, data: Data, watches: Sequence[Watch], is_final: bool = True) -> Focus:
    ranked = np.argsort(-sum(watch.activity for watch in watches), kind="stable")
    pairs, joint = _pairs(data, ranked[:_LEADERS]), most_joint(posterior)
    if data.kind == NORMAL:
        return _plain(pairs, joint)
    moments = np.mean([watch.moments / watch.looks for watch in watches], axis=0)
    shape = np.mean([watch.shape / watch.looks for watch in watches], axis=0)
    columns = np.union1d(0, ranked[:_LEADING_IF_WIDE])
    if joint == len(data.x):
        # One trajectory moves every coefficient, and makes the joint draw needless.
        columns, joint = np.arange(len(data.x)), 0
    if data.times.needs_test:
        joint = min(joint, _JOINT_TESTED)
    ceiling = _HEADROOM * (moments[0] + _FLOOR * data.weights * moments[0].sum() / data.weights.sum())
    is_tuning = data.kind == SURVIVAL and not is_final
    return Focus(pairs, joint, *_curvature(data, columns, moments, shape), moments[0], ceiling, is_tuning)


def _plain(pairs: np.ndarray, joint: int) -> Focus:
    return Focus(pairs, joint, np.zeros((0, 2), np.int64), np.zeros((0, 0)), np.zeros(0), np.zeros(0), False)


def _factors(data: Data, shape: np.ndarray) -> np.ndarray:
    """(arm, knot): the clock's slopes, then 1/scale."""
    return np.exp(data.times.loading @ shape)


def _pairs(data: Data, leaders: np.ndarray) -> np.ndarray:
    length = np.sqrt(data.squares.sum(axis=1)).astype(np.float32) + 1e-30
    correlation = (data.x[leaders] @ data.x.T) / length[leaders, None] / length
    pairs = set()
    for leader, row in zip(leaders, correlation, strict=True):
        close = np.flatnonzero(np.abs(row) > _CORRELATED)
        close = close[close != leader]
        for other in close[np.argsort(-np.abs(row[close]))[:_PARTNERS]]:
            pairs.add((min(leader, other), max(leader, other), 1 if row[other] > 0 else -1))
    return np.array(sorted(pairs), np.int64).reshape(-1, 3)


def _curvature(
    data: Data, columns: np.ndarray, moments: np.ndarray, shape: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The places of the columns' coefficients, and the Gauss-Newton information on them and on the shape."""
    times, n_arms, n_columns = data.times, len(data.coding), len(columns)
    which, k = np.nonzero((np.arange(n_arms) == 0) | (data.group[1, columns, None] >= 0))
    curvature = np.zeros((len(k) + len(shape),) * 2)
    for arm, factors in enumerate(_factors(data, shape)):
        own, gain = slice(*data.starts[arm : arm + 2]), times.direction * factors[-1]
        on_z, first, second, shared, on_width = moments[:, own]
        # How each row's z changes with the arm's slope on each column, its log slopes and its log gain.
        by_knot = shares = np.zeros((0, len(on_z)))
        if data.kind == SURVIVAL:
            shares = factors[:-1, None] * times.widths[:, own]
            shares /= shares.sum(axis=0) + 1e-300
            by_knot = factors[:-1, None] * times.rises[:, own] + shares * shared / (on_z + 1e-300)
        rows = np.vstack([gain * data.x[columns, own], by_knot, gain * first / (on_z + 1e-300)]) * np.sqrt(on_z)
        of_arm = rows @ rows.T
        of_arm[-1, -1] = gain**2 * second.sum()
        of_arm[n_columns:-1, n_columns:-1] += shares * (on_width - shared**2 / (on_z + 1e-300)).clip(0) @ shares.T
        to_arm = linalg.block_diag(np.eye(n_columns)[:, which] * data.coding[arm, k], times.loading[arm])
        curvature += to_arm.T @ of_arm @ to_arm
    return np.column_stack([columns[which], k]), curvature
