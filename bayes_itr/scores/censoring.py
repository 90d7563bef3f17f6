"""Censoring weights: patients whose restricted time is known stand in for those lost before the horizon."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from bayes_itr.scores.risk_sets import Ends
from bayes_itr.scores.stepwise import RiskScore

# Patients that a model was not learned on may outlast all who were, and would then weigh infinitely.
MOST_WEIGHT = 20
_STEPS = 48


@dataclass(frozen=True)
class ArmCensoring:
    """A Cox model of being censored in one arm. If no covariate predicts that, it is the Kaplan-Meier curve."""

    score: RiskScore
    times: np.ndarray
    cumulative_hazard: np.ndarray  # 0, then its value after each time

    @classmethod
    def learn(cls, columns: np.ndarray, time: np.ndarray, seen: np.ndarray, horizon: float) -> Self:
        times, place = np.unique(time, return_inverse=True)
        # An event comes before a censoring at the same time, so that patient was not at risk of it.
        ends = Ends(2 * place + ~seen, ~seen & (time < horizon), np.ones(len(time)))
        score = RiskScore.learn(columns, ends)
        sets = score.risk_sets(columns, ends)
        return cls(score, times[sets.times // 2], np.append(0, sets.product_limit_hazard().cumsum()))

    def still_followed(self, columns: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Each patient's probability of not being censored before their `time`."""
        hazard = self.cumulative_hazard[np.searchsorted(self.times, time, side="left")]
        return np.exp(-hazard * np.exp(self.score.log_risk(columns)))

    def completed(
        self,
        columns: np.ndarray,
        time: np.ndarray,
        seen: np.ndarray,
        horizon: float,
        curves: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Stand-ins for min(time, horizon), whose mean is right if this model is, or if the survival curves are.

        `curves` gives (patient, time), or one curve for all. A censored patient gets the time that they could expect,
        and whoever outlasts a censoring adds their own surprise from then on for those lost.
        """
        levels = self.cumulative_hazard[1:]
        even = np.searchsorted(levels, np.linspace(0, min(levels[-1], 5), _STEPS))
        by_count = np.flatnonzero(np.diff(self.cumulative_hazard))
        by_count = by_count[:: 1 + len(by_count) // _STEPS]
        steps = np.append(self.times[np.union1d(even, by_count)], np.linspace(0, horizon, _STEPS))
        grid = np.unique(steps.clip(max=horizon))
        shares = curves(np.append(grid, (grid[1:] + grid[:-1]) / 2))
        lasting, between = np.hsplit(np.broadcast_to(shares, (len(time), shares.shape[-1])), [len(grid)])
        left = np.pad((between * np.diff(grid))[:, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))
        expected = grid + left / (lasting + 1e-300)

        time, rows = np.minimum(time, horizon), np.arange(len(time))
        step = np.searchsorted(grid[1:-1], time, side="right")
        part = (time - grid[step]) / np.diff(grid)[step]
        final = np.where(seen, time, (1 - part) * expected[rows, step] + part * expected[rows, step + 1])
        hazard = self.cumulative_hazard[np.searchsorted(self.times, grid, side="right")]
        weights = np.exp(np.outer(np.exp(self.score.log_risk(columns)), hazard).clip(max=np.log(MOST_WEIGHT)))
        added = np.diff(weights, axis=1, prepend=1) * (grid < time[:, None])
        return final + np.einsum("pt,pt->p", added, final[:, None] - expected)

    def draw_after(self, columns: np.ndarray, time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """When patients who were still followed at their `time` would have been censored; infinite if never."""
        hazard = self.cumulative_hazard[np.searchsorted(self.times, time, side="left")]
        hazard = hazard + rng.standard_exponential(len(time)) / np.exp(self.score.log_risk(columns))
        return np.append(self.times, np.inf)[np.searchsorted(self.cumulative_hazard[1:], hazard)]


@dataclass(frozen=True)
class Censoring:
    """Learned on some patients, it weights those or any others. `columns` is (column, patient), standardised."""

    arms: list[ArmCensoring]
    horizon: float

    @classmethod
    def learn(cls, columns: np.ndarray, arm: np.ndarray, time: np.ndarray, seen: np.ndarray, horizon: float) -> Self:
        own = [arm == code for code in range(arm.max() + 1)]
        return cls([ArmCensoring.learn(columns[:, rows], time[rows], seen[rows], horizon) for rows in own], horizon)

    def weights(self, columns: np.ndarray, arm: np.ndarray, time: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """The inverse of the chance that min(time, horizon) is known, or 0 where it is not."""
        chances = self.still_followed(columns, arm, np.minimum(time, self.horizon))
        return np.where(seen | (time >= self.horizon), 1 / chances.clip(1e-300), 0)

    def completed(
        self,
        columns: np.ndarray,
        arm: np.ndarray,
        time: np.ndarray,
        seen: np.ndarray,
        curves: Callable[[int, np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """As `ArmCensoring.completed`. `curves` takes an arm before the times."""
        found = np.empty(len(arm))
        for code in np.unique(arm).tolist():
            own = arm == code
            found[own] = self.arms[code].completed(
                columns[:, own], time[own], seen[own], self.horizon, partial(curves, code)
            )
        return found

    def still_followed(self, columns: np.ndarray, arm: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Each patient's chance of being followed to their `time`, were there no event."""
        chances = np.empty(len(arm))
        for code, model in enumerate(self.arms):
            own = arm == code
            chances[own] = model.still_followed(columns[:, own], time[own])
        return chances
