"""A rule's choices for patients that it was not learned on, and the gains that their outcomes show."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayes_itr.evaluation.intervals import compute_margin, compute_residual_variance
from bayes_itr.rules.decisions import choose
from bayes_itr.scores.values import aipwe

# Each patient's arm, one arm for all, or None for arms given at random.
type Comparator = np.ndarray | int | None


class Contrast(NamedTuple):
    """A mean of score contrasts, with its standard error and 95% interval."""

    estimate: float
    se: float
    lower: float
    upper: float


class Estimate(NamedTuple):
    mean: float
    error: float

    @property
    def z(self) -> float:
        return self.mean / self.error if self.error else 0.0


@dataclass(frozen=True)
class HeldOut:
    """Arrays by patient, or (patient, arm). Outcomes are signed so that more is better, and arms are positions."""

    patient: np.ndarray  # position in the study
    fold: np.ndarray
    arm: np.ndarray
    chances: np.ndarray
    is_clipped: np.ndarray  # whether the chance of their own arm was raised to its least
    costs: np.ndarray
    outcome: np.ndarray  # a time is cut off at the horizon
    weight: np.ndarray  # for censoring
    completed: np.ndarray  # the outcome, or for survival its doubly robust stand-in
    # From the training patients, and the same for every rule:
    expected: np.ndarray  # takes noise out of the scores
    noise: np.ndarray  # the SD that it leaves
    best_arm: np.ndarray
    # The rule's own:
    chosen: np.ndarray
    predicted: np.ndarray  # less any baseline that the arms share, and before thresholds
    is_on_scale: np.ndarray  # whether `predicted` is in the outcome's units

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.patient)

    @cached_property
    def scores(self) -> np.ndarray:
        """Doubly robust, before thresholds."""
        return aipwe(self.completed, np.ones(len(self)), self.arm, self.chances, self.expected)

    @cached_property
    def residuals(self) -> np.ndarray:
        """Of the outcome model, under each patient's own arm."""
        return self.completed - self.at(self.expected, self.arm)

    def encode_rule(self, rule: np.ndarray | int) -> np.ndarray:
        """Return the (patient, arm) indicators of the arms that `rule` gives."""
        return np.broadcast_to(np.eye(self.chances.shape[1])[rule], self.chances.shape)

    def estimate_contrast(
        self, terms: np.ndarray, coefficients: np.ndarray, rows: np.ndarray | None = None
    ) -> Contrast:
        """Average `terms` over the patients in the mask `rows` (default: all).

        Up to a constant, a patient's term is their scores times their row of `coefficients` (patient, arm). The
        result is NaN if no patient got the arm on one side of the contrast, since it would restate the model.
        """
        if rows is not None:
            terms = terms[rows]
            coefficients = coefficients * rows[:, None]
        own_coefficients = self.at(coefficients, self.arm)
        is_observed = own_coefficients.min() < 0 < own_coefficients.max()
        if not len(terms) or (coefficients.any() and not is_observed):
            return Contrast(np.nan, np.nan, np.nan, np.nan)
        residual_variance, degrees_of_freedom = self._compute_residual_variance(coefficients)
        variance = max(terms.var(ddof=1) / len(terms), residual_variance / len(terms) ** 2)
        margin = compute_margin(variance, min(degrees_of_freedom, len(terms) - 1))
        mean = float(terms.mean())
        return Contrast(mean, float(np.sqrt(variance)), mean - margin, mean + margin)

    def _compute_residual_variance(self, coefficients: np.ndarray) -> tuple[float, float]:
        pooled_variance = float(np.mean(self.residuals**2))
        return compute_residual_variance(coefficients, self.arm, self.chances, self.residuals, pooled_variance)

    def value(self, rule: np.ndarray | int) -> np.ndarray:
        """Each patient's score under a rule or one arm, net of thresholds."""
        return self.at(self.scores, rule) - self.at(self.costs, rule)

    def at(self, by_arm: np.ndarray, rule: np.ndarray | int) -> np.ndarray:
        return by_arm[np.arange(len(self)), rule]

    def choices(self) -> np.ndarray:
        """`chosen` in the study's order, as `Fit.choices` gives it."""
        return self.chosen[np.argsort(self.patient)]

    def leading_arm(self, control: int) -> int:
        """The arm that did best in these patients themselves."""
        return int(choose((self.scores - self.costs).mean(axis=0), control))

    def comparators(self, control: int) -> tuple[Comparator, ...]:
        """In the order of `COMPARATORS`."""
        return self.best_arm, control, None

    def gain(self, other: Comparator, weights: np.ndarray | float = 1.0) -> Estimate:
        """The rule's, with a standard error that holds for martingale differences."""
        if other is None:
            terms = weights * (self.value(self.chosen) - (self.scores - self.costs).mean(axis=1))
            coefficients = np.reshape(weights, (-1, 1)) * (self.encode_rule(self.chosen) - 1 / self.chances.shape[1])
            squares = max(terms @ terms, self._compute_residual_variance(coefficients)[0])
            return Estimate(float(terms.mean()), float(np.sqrt(squares)) / len(self))
        terms = weights * (self.value(self.chosen) - self.value(other))
        floors = self._variance_if_alike(other), self._variance_at_threshold(other)
        squares = max(terms @ terms, *(np.sum(weights**2 * floor) for floor in floors))
        return Estimate(float(terms.mean()), float(np.sqrt(squares)) / len(self))

    def gains_over_arms(self) -> list[Estimate]:
        return [self.gain(arm) for arm in range(self.chances.shape[1])]

    def theta(self, control: int) -> list[float]:
        """Against each comparator, from K folds.

        When arms nearly tie, each fold's training patients pick the arm that does worse in that fold. So a gain over
        the best arm counts only as far as it holds over every fixed arm.
        """
        best, *others = (self.gain(other).mean for other in self.comparators(control))
        return [min(best, max(0, min(one.mean for one in self.gains_over_arms()))), *others]

    def _variance_if_alike(self, other: np.ndarray | int) -> np.ndarray:
        """Of each term over the randomisation, had the patient fared the same on both arms.

        With a small arm, the few terms that could refute a rule may never turn up, and the rest look very sure.
        """
        ours, theirs = (self.completed - self.at(self.expected, rule) for rule in (self.chosen, other))
        our_chance, their_chance = self.at(self.chances, self.chosen), self.at(self.chances, other)
        variance = ours**2 / our_chance + theirs**2 / their_chance - (ours - theirs) ** 2
        # Patients on a third arm say nothing of these two.
        tells = (self.chosen != other) & ((self.arm == self.chosen) | (self.arm == other))
        return tells * variance / (our_chance + their_chance)

    def _variance_at_threshold(self, other: np.ndarray | int) -> np.ndarray:
        """The least that each term would have if rare, large changes in the outcome just paid for the threshold.

        Among patients who happen to have no events, sparing an arm's threshold looks like a gain without any doubt.
        """
        saving = np.abs(self.at(self.costs, self.chosen) - self.at(self.costs, other))
        changes = np.abs(self.outcome - np.quantile(self.outcome, 0.5, method="lower"))
        # 1 for a binary outcome.
        size = np.average(changes, weights=changes**2) if changes.any() else 0
        chance = np.maximum(self.at(self.chances, self.chosen), self.at(self.chances, other))
        return saving * (size - saving).clip(0) / chance
