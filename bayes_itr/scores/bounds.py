"""The range that an estimand can lie in, and its application to estimates that do not respect it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayes_itr.study.outcomes import Outcome

# Relative to the range's width: an estimate this far outside is rounding error.
_TOLERANCE = 1e-9


class Bounds(NamedTuple):
    """A closed range. Both ends are infinite for a continuous outcome."""

    minimum: float
    maximum: float

    @classmethod
    def for_mean(cls, outcome: Outcome, thresholds: Sequence[float] = (0.0,)) -> Self:
        """Return the range of a risk or a restricted mean time, made worse by any one of `thresholds`."""
        if np.isinf(outcome.span):
            return cls(-np.inf, np.inf)
        shifts = -outcome.sign * np.array(thresholds)
        return cls(shifts.min(), outcome.span + shifts.max())

    @classmethod
    def for_difference(cls, outcome: Outcome, thresholds: Sequence[float] = (0.0,)) -> Self:
        """Return the range of a difference between two such means."""
        maximum = outcome.span + np.ptp(thresholds)
        return cls(-maximum, maximum)

    def mask_estimates(self, estimates: np.typing.ArrayLike) -> np.ndarray:
        """Replace each estimate outside the range with NaN. Clipping would present the bound as an estimate."""
        clipped = np.clip(estimates, self.minimum, self.maximum)
        tolerance = _TOLERANCE * (self.maximum - self.minimum)
        return np.where(np.abs(clipped - estimates) <= tolerance, clipped, np.nan)

    def restrict_table(
        self, table: pd.DataFrame, estimate: str, lower: str = "lower", upper: str = "upper"
    ) -> pd.DataFrame:
        """Mask the column `estimate`, and intersect the interval in `lower` and `upper` with the range.

        Both limits are NaN where the intersection is empty.
        """
        limits = table[[lower, upper]].to_numpy(dtype=float).clip(self.minimum, self.maximum)
        estimates = self.mask_estimates(table[estimate].to_numpy(dtype=float))
        limits[np.isnan(estimates) & (limits[:, 0] == limits[:, 1])] = np.nan
        return table.assign(**{estimate: estimates, lower: limits[:, 0], upper: limits[:, 1]})
