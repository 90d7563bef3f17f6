"""What is known of the marker-positive or the marker-negative patients, from counts or from a hazard ratio."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_itr.markers.formulas import Chances, Hazards, Rates

DRAWS = 20_000


@dataclass(frozen=True)
class Stratum:
    estimate: Rates | Hazards
    posterior: Chances | None = None
    bootstrap: Chances | None = None


class Share(NamedTuple):
    """A response rate, or the prevalence."""

    estimate: float
    posterior: np.ndarray
    bootstrap: np.ndarray

    @classmethod
    def known(cls, share: float) -> Share:
        return cls(share, np.full(DRAWS, share), np.full(DRAWS, share))

    @classmethod
    def counted(cls, count: float, total: float, rng: np.random.Generator) -> Share:
        """With Jeffreys' prior. Weighted patients give counts that are not whole."""
        share, size = min(count / total, 1), max(1, round(total))
        # At a rate of 0 or 1, every bootstrap sample would be the same.
        resampled = rng.binomial(size, np.clip(share, 0.5 / (size + 1), 1 - 0.5 / (size + 1)), DRAWS) / size
        return cls(share, rng.beta(count + 0.5, total - count + 0.5, DRAWS), resampled)


def of_rates(treated: Share, control: Share) -> Stratum:
    estimate, posterior, bootstrap = (
        Rates(np.expand_dims(on, -1), np.expand_dims(off, -1)) for on, off in zip(treated, control, strict=True)
    )
    return Stratum(estimate, posterior.chances(), bootstrap.chances())


def normal_hazards(log_ratio: float, error: float, sign: int, rng: np.random.Generator) -> Chances:
    """The appendix's bootstrap. With a flat prior it is the posterior too."""
    return Hazards(rng.normal(log_ratio, error, DRAWS), sign).chances()
