"""From the two arms' outcomes to the chance that a patient does better on treatment, and from that to the indices.

Estimates, posterior draws and bootstrap samples all pass through these.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

INDICES = ("ppv", "npv", "sensitivity", "specificity")
# Beyond this log hazard ratio, every chance is 0 or 1.
_FARTHEST = 30

type Numbers = np.ndarray | float


def indices(positive: Numbers, negative: Numbers, prevalence: Numbers) -> np.ndarray:
    """In the order of `INDICES`, from the chance of benefit in each stratum. NaN where nobody is in question."""
    benefit = chance_in_all(positive, negative, prevalence)
    with np.errstate(invalid="ignore", divide="ignore"):
        sensitivity = np.divide(prevalence * positive, benefit)
        specificity = np.divide((1 - prevalence) * (1 - negative), 1 - benefit)
    return np.array(np.broadcast_arrays(positive, 1 - negative, sensitivity, specificity))


def chance_in_all(positive: Numbers, negative: Numbers, prevalence: Numbers) -> Numbers:
    return prevalence * positive + (1 - prevalence) * negative


class Chances(NamedTuple):
    """Of benefit in one stratum."""

    independent: Numbers
    least: Numbers
    most: Numbers
    effect: Numbers  # the difference in response rates, or the hazard ratio


@dataclass(frozen=True)
class Rates:
    """Chances of a response, as (..., patient). To benefit is to respond on treatment and not on control."""

    treated: np.ndarray
    control: np.ndarray
    shares: np.ndarray | None = None  # each patient's, in the average

    effect_name = "change in the rate of the good outcome"
    caveat = "A marker that only predicts the outcome can look informative too, so compare the strata's effects."

    def chances(self) -> Chances:
        on, off = self.treated, 1 - self.control
        terms = on * off, np.maximum(on - self.control, 0), self._most, on - self.control
        return Chances(*map(self._mean, terms))

    def with_copula(self, correlation: float) -> Numbers:
        a, b = (special.ndtri(rate).clip(-9, 9) for rate in (self.treated, self.control))
        # Sheppard's integral for what a correlation adds to the chance of responding on both.
        end, added = np.arcsin(correlation), 0.0
        for root, weight in zip(*special.roots_sh_legendre(32), strict=True):
            sine = np.sin(end * root)
            added = added + weight * np.exp((2 * a * b * sine - a**2 - b**2) / (2 - 2 * sine**2))
        return self._mean(np.clip(self.treated * (1 - self.control) - added * end / (2 * np.pi), 0, self._most))

    def with_shock(self, shared: float) -> Numbers:
        """Marshall and Olkin's model, in which to respond is to outlast a fixed time."""
        low, high = np.minimum(self.treated, self.control), np.maximum(self.treated, self.control)
        return self._mean(self.treated - low * high ** (1 - shared))

    @property
    def _most(self) -> np.ndarray:
        return np.minimum(self.treated, 1 - self.control)

    def _mean(self, terms: np.ndarray) -> Numbers:
        return terms.mean(axis=-1) if self.shares is None else np.einsum("...p,...p->...", terms, self.shares)


@dataclass(frozen=True)
class Hazards:
    """Proportional hazards. To benefit is to have a bad event later on treatment, or a good one sooner."""

    log_ratio: Numbers  # treated over control
    sign: int  # 1 if a longer time is better

    effect_name = "hazard ratio"
    caveat = "All of them assume that the hazard ratio stays the same until every patient has had the event."

    @property
    def _odds(self) -> np.ndarray:
        """The appendix's Δ."""
        return np.exp(np.clip(-self.sign * self.log_ratio, -_FARTHEST, _FARTHEST))

    def chances(self) -> Chances:
        odds = self._odds
        # Makarov's bounds rest on the widest gap between the curves, that between u and u to the larger ratio.
        ratio = np.maximum(odds, 1 / odds)
        gap = (1 - 1 / ratio) * np.exp(-1 / special.exprel(np.log(ratio)))
        return Chances(self.with_shock(0), gap * (odds > 1), 1 - gap * (odds < 1), np.exp(self.log_ratio))

    def with_copula(self, correlation: float) -> Numbers:
        z, step = np.linspace(-8, 8, 3201, retstep=True)
        # The other arm's normal score at the time that has score z.
        tie = special.ndtri_exp(self._odds * special.log_ndtr(z))
        chance = special.ndtr((correlation * z - tie) / np.sqrt(1 - correlation**2))
        return chance @ np.exp(-(z**2) / 2) * step / np.sqrt(2 * np.pi)

    def with_shock(self, shared: float) -> Numbers:
        """Marshall and Olkin's model: this share of the smaller hazard strikes under both arms at once."""
        own = self._odds - shared * np.minimum(self._odds, 1)
        return own / (1 + own)
