"""The Kaplan-Meier curve, and its restricted mean with a standard error."""

import numpy as np


class KaplanMeier:
    """`weights` are sampling weights, so their size does not matter."""

    def __init__(self, time: np.ndarray, seen: np.ndarray, weights: np.ndarray | None = None) -> None:
        weights = np.ones(len(time)) if weights is None else weights
        self.times, place = np.unique(time, return_inverse=True)
        at_risk, squares = (np.bincount(place, w)[::-1].cumsum()[::-1] for w in (weights, weights**2))
        hazard = np.minimum(np.bincount(place, weights * seen) / at_risk, 1)
        self._levels = np.append(1, np.cumprod(1 - hazard))
        # Greenwood's terms, with the effective number at risk (Xie and Liu 2005).
        self._variances = hazard / np.where(hazard < 1, 1 - hazard, np.inf) * squares / at_risk**2

    def at(self, times: np.ndarray) -> np.ndarray:
        return self._levels[np.searchsorted(self.times, times, side="right")]

    def before(self, times: np.ndarray) -> np.ndarray:
        return self._levels[np.searchsorted(self.times, times, side="left")]

    def restricted_mean(self, horizon: float) -> tuple[float, float]:
        """The area under the curve up to `horizon`, and its standard error."""
        remaining = (np.diff(self._edges(horizon)) * self._levels)[::-1].cumsum()[::-1]
        return float(remaining[0]), float(np.sqrt(remaining[1:] ** 2 @ self._variances))

    def restricted_sd(self, horizon: float) -> float:
        """The SD of the time, cut off at `horizon`."""
        chances, times = -np.diff(self._levels, append=0), self._edges(horizon)[1:]
        return float(np.sqrt(chances @ (times - chances @ times) ** 2))

    def _edges(self, horizon: float) -> np.ndarray:
        return np.concatenate([[0], np.minimum(self.times, horizon), [horizon]])
