"""One stratum's hazard ratio, from its patients: Cox's model, with covariates and a frailty of stated size."""

from functools import lru_cache

import numpy as np
from scipy import interpolate, optimize, special

from bayes_itr.errors import ConvergenceError
from bayes_itr.markers.formulas import Hazards
from bayes_itr.markers.responses import SLOPE_PRECISION
from bayes_itr.markers.strata import DRAWS, Stratum, normal_hazards
from bayes_itr.scores.risk_sets import Ends, RiskSets

# In standard errors from the posterior's mode, where the likelihood's slope is worked out.
_NODES = np.array([0, 0.7, 1.7, 3, 4.5, 6.5])
_LOG_EXPOSURES = np.linspace(-25, 25, 2001)
_FAILED = "Cox's model did not converge in a marker stratum. Adjust for fewer covariates, or state a smaller frailty."


class Profile:
    """The likelihood of the arm's log hazard ratio, at the best baseline and slopes. Ties are handled as by Efron."""

    def __init__(self, ends: Ends, is_treated: np.ndarray, x: np.ndarray, frailty: float) -> None:
        self._ends, self._is_treated, self._x, self._frailty = ends, is_treated, x, frailty
        self._place = np.unique(ends.time, return_inverse=True)[1]
        # For each event: its time, and what share of the events tied with it have left before it.
        self._at = np.sort(self._place[ends.counted])
        tied = np.bincount(self._at)[self._at]
        self._gone = (np.arange(len(tied)) - self._at.searchsorted(self._at)) / tied
        self._mass = np.bincount(self._place, ends.weights * ends.counted)[self._at] / tied
        information = RiskSets(ends, np.ones(len(is_treated))).information(x, x)
        self._root = np.linalg.inv(np.linalg.cholesky(information + SLOPE_PRECISION * np.eye(len(x))))
        # The slopes, in standard errors, then the log of each patient's expected frailty.
        self._state = np.zeros(len(x) + len(is_treated) * bool(frailty))

    def slope(self, log_ratio: float) -> float:
        if len(self._state):
            options = {"ftol": 0, "fatol": 1e-6 * len(self._state) ** 0.5, "maxfev": 5000}
            with np.errstate(all="ignore"):
                found = optimize.root(self._shortfall, self._state, (log_ratio,), "df-sane", options=options)
            if not found.success:
                raise ConvergenceError(_FAILED)
            self._state = found.x
        return float(self._is_treated @ self._residuals(self._expected(self._state, log_ratio)))

    def risk(self, log_ratio: float) -> np.ndarray:
        self.slope(log_ratio)
        return self._risk(self._state, log_ratio)

    def _risk(self, state: np.ndarray, log_ratio: float) -> np.ndarray:
        slopes, frailties = np.split(state, [len(self._x)])
        return np.exp(
            log_ratio * self._is_treated + slopes @ self._root @ self._x + (frailties if self._frailty else 0)
        )

    def _expected(self, state: np.ndarray, log_ratio: float) -> np.ndarray:
        """Each patient's cumulative hazard."""
        risk, (_, ended, weights) = self._risk(state, log_ratio), self._ends
        at_risk = np.bincount(self._place, weights * risk)[::-1].cumsum()[::-1]
        leaving = np.bincount(self._place, weights * risk * ended)
        steps = self._mass / (at_risk[self._at] - self._gone * leaving[self._at])
        hazard, missed = (np.bincount(self._at, steps * part, len(at_risk)) for part in (1, self._gone))
        return risk * (hazard.cumsum()[self._place] - ended * missed[self._place])

    def _residuals(self, expected: np.ndarray) -> np.ndarray:
        return self._ends.weights * (self._ends.counted - expected)

    def _shortfall(self, state: np.ndarray, log_ratio: float) -> np.ndarray:
        """The state, less where a step of the EM algorithm would take it."""
        (slopes, frailties), expected = np.split(state, [len(self._x)]), self._expected(state, log_ratio)
        score = self._root @ (self._x @ self._residuals(expected) - SLOPE_PRECISION * slopes @ self._root)
        if not self._frailty:
            return -score
        logs = np.log(expected) - frailties
        censored, ended = (np.interp(logs, _LOG_EXPOSURES, table) for table in _frailties(self._frailty))
        return np.append(-score, frailties - np.where(self._ends.counted, ended, censored))


@lru_cache(8)
def _frailties(sd: float) -> np.ndarray:
    """By log exposure: the log of the expected exp(frailty) of a censored patient, and of one with the event."""
    z = np.linspace(-12, 12, 481)
    logs = -(z**2) / 2 - np.exp(_LOG_EXPOSURES[:, None] + sd * z)
    return np.diff([special.logsumexp(logs + power * sd * z, axis=1) for power in range(3)], axis=0)


def of_times(profile: Profile, events: float, sign: int, rng: np.random.Generator) -> Stratum:
    mode, error = _mode(profile, events / 4)
    nodes = {at: profile.slope(at) for side in (1, -1) for at in mode + side * error * _NODES[side < 0 :]}
    slope = interpolate.CubicSpline(sorted(nodes), [nodes[at] for at in sorted(nodes)])
    grid = np.linspace(min(nodes), max(nodes), 2001)
    # Jeffreys' prior on the chance of benefit, as on a response rate.
    density = special.softmax(slope.antiderivative()(grid) - np.logaddexp(grid / 2, -grid / 2))
    posterior = Hazards(np.interp(rng.random(DRAWS), density.cumsum() - density / 2, grid), sign).chances()
    if min(nodes.values()) < 0 < max(nodes.values()):
        mode = estimate = float(min(slope.roots(extrapolate=False), key=lambda root: abs(root - mode)))
        error = float(max(-slope(estimate, 1), 0.25) ** -0.5)
    else:
        # As when an arm has no events.
        estimate = np.copysign(np.inf, mode) if any(nodes.values()) else 0.0
    return Stratum(Hazards(estimate, sign), posterior, normal_hazards(mode, error, sign, rng))


def _mode(profile: Profile, information: float) -> tuple[float, float]:
    """Of the posterior, with the standard error there. By secants, in steps that cannot overshoot far."""

    def slope_at(log_ratio: float) -> float:
        return profile.slope(log_ratio) + 0.5 - special.expit(log_ratio)

    mode, slope = 0.0, slope_at(0.0)
    for _ in range(100):
        error = information**-0.5
        step = np.copysign(np.clip(abs(slope) / information, error / 10, 1), slope)
        earlier, slope = slope, slope_at(mode := mode + step)
        information = max((earlier - slope) / step, 0.05)
        if abs(slope) < 0.2 * information**0.5 and abs(step) < error:
            return mode + slope / information, information**-0.5
    raise ConvergenceError(_FAILED)
