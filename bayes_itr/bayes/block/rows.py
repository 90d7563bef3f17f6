"""A posterior in the kernel's terms."""

import numpy as np

from bayes_itr.bayes.block.jit import BINARY, NORMAL, SURVIVAL, Data, Times
from bayes_itr.bayes.event_times import EventTimes
from bayes_itr.bayes.posterior import Posterior

_LANES = 32
# In the order of the kernel's codes for them.
FAMILY_NAMES = ("normal", "logistic", "extreme")


def aligned(*shape: int) -> np.ndarray:
    """Single-precision zeros that start on a cache line."""
    size = int(np.prod(shape))
    padded = np.zeros(size + 16, np.float32)
    start = -padded.ctypes.data % 64 // 4
    return padded[start : start + size].reshape(shape)


def prepare(posterior: Posterior) -> Data:
    layout, likelihood, weights = posterior.layout, posterior.likelihood, posterior.weights
    informs = posterior.seen
    if isinstance(likelihood, EventTimes):
        kind, y, informs = SURVIVAL, np.zeros(len(weights)), likelihood.clock.informs(posterior.y, posterior.seen)
    elif likelihood.kind == "normal":
        kind, y = NORMAL, likelihood.standardise(posterior.y)
    elif likelihood.kind == "logistic":
        kind, y = BINARY, weights * (posterior.y - 0.5)
    else:
        raise NotImplementedError(f"The block sampler has no moves for the likelihood {likelihood.kind!r}.")
    patients = [np.flatnonzero((posterior.arm == arm) & informs) for arm in range(layout.n_arms)]
    arms = []
    for own in patients:
        parts = posterior.columns.take(own, axis=1), y[own], weights[own]
        arms.append(_normal_rows(*parts) if kind == NORMAL else parts)
    # Rows of zeros fill each arm up to whole vector registers, which spares every loop its slow remainder.
    starts = np.cumsum([0, *(-(-len(arm[1]) // _LANES) * _LANES for arm in arms)])
    wholes = aligned(layout.n_main, starts[-1]), np.zeros(starts[-1]), np.zeros(starts[-1])
    x, y, row_weights = (_fill(whole, starts, [arm[k] for arm in arms]) for k, whole in enumerate(wholes))
    group, lead = np.full((2, layout.n_main), -1), np.ones((2, layout.n_main))
    for index, one in enumerate(posterior.groups):
        group[one.part, one.columns_in(layout)], lead[one.part, one.columns_in(layout)] = index, one.leads
    return Data(
        x=x,
        y=y,
        weights=row_weights,
        n_patients=np.bincount(posterior.arm, weights),
        kind=kind,
        times=_times(posterior, patients, starts),
        starts=starts,
        squares=np.column_stack([np.einsum("ij,ij->i", arm[0], arm[0], dtype=float) for arm in arms]),
        coding=layout.by_arm,
        group=group,
        shrinkage=np.array([one.scales.shrinkage or 0.0 for one in posterior.groups]),
        slab_precision=np.array([float(one.scales.slab) ** -2 for one in posterior.groups]),
        is_screened=np.array([one.scales.is_screened for one in posterior.groups]),
        lead2=lead**2,
    )


def _fill(whole: np.ndarray, starts: np.ndarray, by_arm: list[np.ndarray]) -> np.ndarray:
    for start, part in zip(starts[:-1], by_arm, strict=True):
        whole[..., start : start + part.shape[-1]] = part
    return whole


def _times(posterior: Posterior, patients: list[np.ndarray], starts: np.ndarray) -> Times:
    likelihood, n_arms = posterior.likelihood, posterior.layout.n_arms
    if not isinstance(likelihood, EventTimes):
        none = np.zeros((0, 0))
        return Times(
            0, False, np.zeros(0), none, none, np.zeros(0, bool), False, 0.0, 1.0, np.zeros((n_arms, 1, 0)), none
        )

    def by_row(values: np.ndarray) -> np.ndarray:
        return _fill(np.zeros((*values.shape[:-1], starts[-1])), starts, [values[..., own] for own in patients])

    clock, basis = likelihood.clock, likelihood.clock.basis(posterior.y, posterior.seen)
    is_plain = not clock.ties and bool((posterior.weights[~posterior.seen] == 1).all())
    return Times(
        family=FAMILY_NAMES.index(clock.family),
        needs_test=clock.family == "extreme" or (clock.family == "normal" and not is_plain),
        seen=by_row(posterior.seen),
        rises=by_row(basis.rises),
        widths=by_row(basis.widths),
        is_tied=by_row(basis.is_tied) > 0,
        has_ties=bool(clock.ties),
        offset=clock.offset,
        direction=float(likelihood.direction),
        loading=np.ascontiguousarray(likelihood.loading.reshape(n_arms, len(clock.knots) + 1, -1)),
        prior_precision=likelihood.prior_precision,
    )


def _normal_rows(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One arm's rows with their weights folded in, and no more of them than its likelihood needs."""
    x *= np.sqrt(weights).astype(np.float32)
    y = y * np.sqrt(weights)
    if len(y) > 1.5 * (len(x) + 1):
        # The triangular factor has the same sums of squares and products as the patients.
        factor = np.linalg.qr(np.vstack([x, y]).T, mode="r").T
        x, y = factor[:-1].astype(np.float32), factor[-1]
    return x, y, np.ones(len(y))
