"""Θ, the gain of a rule, for fits that have posterior draws."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_itr.errors import InputError, require_number
from bayes_itr.rules import decisions
from bayes_itr.rules.capacity import Capacity, read_limits
from bayes_itr.rules.comparators import Gains, gain_table
from bayes_itr.rules.decisions import Value, summary
from bayes_itr.rules.fit import OutcomeFit
from bayes_itr.rules.short.search import KEEP, LONGEST, Brevity
from bayes_itr.study.cells import Label, find_label
from bayes_itr.study.conditions import roundest
from bayes_itr.study.encoding import Encoding
from bayes_itr.study.question import Question, Threshold
from bayes_itr.study.study import Study

if TYPE_CHECKING:
    from bayes_itr.rules.short.rule import ShortRule

type Setting = tuple[Threshold | None, Capacity | None]

_MOST_ROWS = 200


class PosteriorFit(OutcomeFit):
    def __init__(self, question: Question, encoding: Encoding, study: Study | None, seed: int) -> None:
        super().__init__(question, encoding, study)
        self.seed = seed
        self.values: dict[tuple[float, ...], Value] = {}  # by each arm's threshold
        self._means: tuple[Study, np.ndarray] | None = None

    def value(self, threshold: Threshold | None = None) -> Value:
        """The population averages behind Θ and the arm means."""
        costs = self.question.costs(threshold)
        if tuple(costs) not in self.values:
            self.values[tuple(costs)] = self.value_of(None, threshold)
        return self.values[tuple(costs)]

    def value_of(self, rule: np.ndarray | None, threshold: Threshold | None = None) -> Value:
        """The same for any rule, given as the position of each of the study's patients' arms."""
        chunks = self._utilities(self.study_for("Θ at another threshold or horizon").values)
        costs = self.question.costs(threshold)
        return decisions.value_of_rule(chunks, costs, self.question.control, self.bootstrap_stream(), rule)

    def mean_utilities(self, study: Study) -> np.ndarray:
        # Kept, so that scoring patients one by one under a capacity does not pass over the study each time.
        if self._means is None or self._means[0] is not study:
            self._means = study, super().mean_utilities(study)
        return self._means[1]

    def choices(self) -> np.ndarray:
        known = self.values.get(tuple(self.question.threshold))
        return super().choices() if known is None or known.chosen is None else known.chosen

    @property
    def best_arm(self) -> Label:
        """The single arm of highest posterior mean value, net of the study's threshold."""
        return self.question.arms[self.value().best_arm]

    def theta(
        self, against: Any = "best_arm", threshold: Threshold | None = None, capacity: Capacity | None = None
    ) -> xr.DataArray:
        """Draws of Θ: the rule's value less the comparator's, net of thresholds. Positive is better.

        `against` is ``"best_arm"``, ``"control"``, ``"random"`` (equal allocation) or an arm's label. Under a
        `capacity` the comparator keeps within it too: an arm goes to its share of patients at random.
        """
        return self.by_draw("theta", self._gains(threshold, capacity).against(against))

    def gains(
        self, threshold: Threshold | None = None, capacity: Capacity | None = None, *, level: float = 0.95
    ) -> pd.DataFrame:
        """Θ against each comparator: its mean, its interval and the probability that it is positive."""
        return self._gains(threshold, capacity).table(level)

    def gains_by_threshold(
        self,
        thresholds: Iterable[float] | None = None,
        capacity: Capacity | None = None,
        *,
        against: Any = "best_arm",
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Θ of the best rule at each threshold, and the share of patients that it gives each arm.

        Default: round thresholds from 0 to about the largest benefit.
        """
        if thresholds is None:
            means = self.mean_utilities(self.study_for("Θ across thresholds"))
            thresholds = _round_steps(np.quantile(means.max(axis=0) - means[self.question.control], 0.99))
        index = _grid("threshold", thresholds)
        return self._across(index, [(one, capacity) for one in index], against, level)

    def gains_by_capacity(
        self,
        arm: Any = None,
        shares: Iterable[float] | None = None,
        threshold: Threshold | None = None,
        *,
        against: Any = "best_arm",
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Θ of the best rule at each capacity of `arm`, and the share of patients that it gives each arm.

        Default: the one arm besides control, and shares from 0.1 to 1.
        """
        arms, others = self.question.arms, self.question.others
        if arm is None and len(others) > 1:
            raise InputError(f"Say which arm is limited, as in gains_by_capacity({arms[others[0]]!r}).")
        arm = arms[others[0] if arm is None else find_label(arm, arms, "The limited arm", "the arms")]
        index = _grid("share", np.arange(1, 11) / 10 if shares is None else shares).rename("capacity")
        return self._across(index, [(threshold, {arm: share}) for share in index], against, level)

    def simplify(
        self, keep: float = KEEP, *, form: str = "any", longest: int = LONGEST, threshold: Threshold | None = None
    ) -> "ShortRule":
        """The shortest score or shallow tree that keeps this share of the rule's gain over the best single arm.

        `form` is ``"tree"``, ``"score"`` or ``"any"``. If no rule of up to `longest` cuts or terms keeps enough, it
        warns and gives the best that it found.
        """
        from bayes_itr.rules.short.rule import ShortRule

        short = ShortRule(self, Brevity(keep, form, longest), threshold)
        for note in short.notes:
            warnings.warn(note, stacklevel=2)
        return short

    def arm_means(self, *, level: float = 0.95) -> pd.DataFrame:
        """The expected outcome if everyone got that arm, with its interval."""
        return summary(self.question.outcome.sign * self.value().arm_means, self.question.labels, level)

    def arm_benefits(self, *, level: float = 0.95) -> pd.DataFrame:
        """The average benefit of each other arm over control, before any threshold, with its interval."""
        means, others = self.value().arm_means, self.question.others
        return summary(means[others] - means[self.question.control], self.question.labels[others], level)

    def attainable_gain(self) -> float:
        """The 97.5% point of the gain over the best arm if the truth were known. A bound, never the rule's gain."""
        value = self.value()
        return float(decisions.interval(value.gains[value.best_arm] + value.regret)[1])

    def by_draw(self, name: str, draws: np.ndarray) -> xr.DataArray:
        coords = dict(zip(("chain", "draw"), map(np.arange, self.sample_shape), strict=True))
        return xr.DataArray(draws.reshape(self.sample_shape).copy(), coords=coords, dims=list(coords), name=name)

    def bootstrap_stream(self) -> np.random.Generator:
        """Gives the same Bayesian-bootstrap weights for every rule and subgroup, apart from the sampler's stream."""
        return np.random.default_rng([self.seed, 1])

    def _gains(self, threshold: Threshold | None, capacity: Capacity | None) -> Gains:
        if (read_limits(self.question, capacity) < 1).any():
            return self._gains_at([(threshold, capacity)])[0]
        return Gains.of(self.question, self.value(threshold))

    def _gains_at(self, settings: Sequence[Setting]) -> list[Gains]:
        """Of the best rule at each. One pass over the draws finds the rules, and a second values them all."""
        question, purpose = self.question, "Θ under a capacity or across thresholds"
        costs = np.array([question.costs(threshold) for threshold, _ in settings])
        limits = [read_limits(question, capacity) for _, capacity in settings]
        whole = self.whole_study(purpose)
        is_compared = ~self._lacks_overlap(whole.values)
        means, n = self.mean_utilities(whole)[:, is_compared].mean(axis=1), is_compared.sum()
        chosen = np.array([self._rationing(*one).chosen.astype(np.int8) for one in zip(costs, limits, strict=True)])
        chunks, found = self._utilities(whole.comparable.values), []
        over_arms = decisions.gains_of_rules(chunks, costs, self.bootstrap_stream(), chosen[:, is_compared])
        for gains, cost, limit, rule in zip(over_arms, costs, limits, chosen, strict=True):
            given, elsewhere = (np.bincount(rule[part], minlength=len(cost)) for part in (is_compared, ~is_compared))
            # Θ is about the comparable patients, so a comparator has the places that the others leave.
            left = np.where(limit < 1, ((limit * len(whole) - elsewhere) / n).clip(0, 1), 1)
            order = [int(decisions.choose(means - cost, question.control)), *np.argsort(cost - means).tolist()]
            found.append(Gains(question, gains, order, left, given / n))
        return found

    def _across(self, index: pd.Index, settings: Sequence[Setting], against: Any, level: float) -> pd.DataFrame:
        found = self._gains_at(settings)
        shares = pd.DataFrame([one.shares for one in found], index, [f"share[{arm}]" for arm in self.question.arms])
        return pd.concat([gain_table(np.array([one.against(against) for one in found]), index, level), shares], axis=1)


def _grid(noun: str, numbers: Any) -> pd.Index:
    found = list(numbers) if isinstance(numbers, Iterable) and not isinstance(numbers, str | Mapping) else []
    if not 0 < len(found) <= _MOST_ROWS:
        raise InputError(f"{noun}s must be a list of 1 to {_MOST_ROWS} numbers, not {numbers!r:.80}.")
    for number in found:
        require_number(f"Each {noun}", number)
    return pd.Index(found, dtype=float, name=noun)


def _round_steps(largest: float) -> list[float]:
    if largest <= 0:
        return [0.0]
    step = roundest(largest / 12, largest / 6)
    return [float(f"{one:.12g}") for one in np.arange(0, largest, step)]
