"""Survival curves from a linear predictor, and their restricted means.

survival(t | arm, x) = family.survival(baseline(arm, t) + gain(arm) · predictor(arm, x))
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy import special

from bayes_itr.rules.families import Family

_NODES = 128
# A table's steps are even in z / (_BEND + |z|), which covers every z and is finest where risks change fastest.
_STEPS = 320
_BEND = 4.0
_FARTHEST = 1e6


class Curves(ABC):
    def __init__(self, family: Family, gain: np.ndarray, steps: Sequence[float] = ()) -> None:
        """`gain` is (arm, draw), and `steps` are the times at which an otherwise smooth baseline jumps."""
        self.family, self.gain, self._steps = family, gain, steps

    @abstractmethod
    def baseline(self, times: np.ndarray) -> np.ndarray:
        """(arm, time, draw), rising with time. It may be −∞."""

    def nodes(self, horizon: float) -> tuple[np.ndarray, np.ndarray]:
        """Times and weights that integrate a curve up to `horizon`."""
        edges = np.unique([0, horizon, *(step for step in self._steps if step < horizon)])
        # Gauss-Legendre in the root of time, since curves can fall steeply at the start.
        root, weights = special.roots_sh_legendre(max(8, _NODES // (len(edges) - 1)))
        lengths = np.diff(edges)[:, None]
        return (edges[:-1, None] + lengths * root**2).ravel(), (2 * lengths * root * weights).ravel()

    def survival(self, predictor: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """(arm, patient, draw), given the baseline (arm, draw) at one time."""
        return self.family.survival(baseline[:, None] + self.gain[:, None] * predictor)


class RestrictedMean:
    """The area under a curve up to the horizon.

    For one arm and draw it depends on the patient through one number, z at the horizon. So it is tabulated
    once and looked up, and a patient costs no integral.
    """

    def __init__(self, curves: Curves, horizon: float) -> None:
        times, weights = curves.nodes(horizon)
        self._horizon, self._gain = horizon, curves.gain
        self._top = curves.baseline(np.array([horizon]))[:, 0].clip(-_FARTHEST)
        n_arms, n_draws = self._gain.shape
        edges = np.linspace(-1, 1, _STEPS + 1)
        grid = _BEND * edges / np.maximum(1 - np.abs(edges), _BEND / _FARTHEST)
        # (z at the horizon, how far below that z stood at an earlier time): the risk by that time.
        risk = 1 - curves.family.survival(grid[:, None] - grid[_STEPS // 2 :])
        risk[0], risk[-1] = 0, 1
        # A step's start and its rise are one complex number, which halves the cost of looking them up.
        self._tables = np.empty((n_arms, _STEPS, n_draws), np.complex64)
        for table, top, baseline in zip(self._tables, self._top, curves.baseline(times), strict=True):
            # The share of the horizon spent at each distance below the top, split between the two nearest steps.
            step, part = _locate(top - baseline.clip(-_FARTHEST))
            cell, share = (step - _STEPS // 2).clip(0) * n_draws + np.arange(n_draws), weights[:, None] / horizon
            size = risk.shape[1] * n_draws
            spent = np.bincount(cell.ravel(), (share * (1 - part)).ravel(), size)
            spent += np.bincount(cell.ravel() + n_draws, (share * part).ravel(), size)
            lost = risk @ spent.reshape(-1, n_draws)
            table.real, table.imag = lost[:-1], np.diff(lost, axis=0)

    def __call__(self, predictor: np.ndarray) -> np.ndarray:
        """Overwrites (arm, patient, draw)."""
        n_draws = predictor.shape[2]
        draws, size = np.arange(n_draws), 1 + 16_000 // n_draws
        for of_arm, table, gain, top in zip(predictor, self._tables, self._gain, self._top, strict=True):
            # A few patients at a time, so that the temporary arrays stay in the CPU's cache.
            for start in range(0, len(of_arm), size):
                z = of_arm[start : start + size]
                step, part = _locate(z * gain + top)
                step *= n_draws
                step += draws
                found = table.take(step, mode="clip")
                part *= found.imag
                part += found.real
                np.multiply(1 - part, self._horizon, out=z)
        return predictor


def _locate(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The table's step that holds each z, and how far along it z lies. Overwrites `z`."""
    z /= np.abs(z) + _BEND
    z *= _STEPS / 2 * (1 - 1e-12)
    z += _STEPS / 2
    step = z.astype(np.intp)
    z -= step
    return step, z
