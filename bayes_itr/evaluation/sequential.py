"""The out-of-sample test, and the intervals for Θ that invert it. docs/methods.md gives the reasons."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from bayes_itr.evaluation.held_out import Comparator, Estimate, HeldOut
from bayes_itr.rules.comparators import COMPARATORS

Z = float(special.ndtri(0.975))
# The training patients may pick the wrong best arm, so the rule must also lead every arm by this z.
_OVER_EVERY_ARM = 1.0
# A patient counts in full once the rule's predicted lead is this many standard errors of an average effect,
# or this many times the root mean square of the leads in their fold.
_STANDARD_ERRORS, _TYPICAL_LEADS = 10, 2


class SequentialTest:
    """Each of `orders` holds patients whose scores are martingale differences.

    `n_patients` is the study's. It is None for a rule that was fixed beforehand: then every patient counts in full,
    and the rule must pass the whole test against every arm.
    """

    def __init__(self, orders: Sequence[HeldOut], control: int, n_patients: int | None) -> None:
        self._orders, self._control, self._n_patients = orders, control, n_patients

    @property
    def z(self) -> float:
        """Against the best arm."""
        return self._gain([held.best_arm for held in self._orders], weighted=True).z

    def limits(self, k_fold: HeldOut, final: np.ndarray) -> dict[str, float]:
        """Lower limits of Θ against the best arm, by what it means when one is not above 0. All must be, to confirm.

        `final` is the arm that the rule from all patients gives each of the study's.
        """
        orders, z = self._orders, Z if self._n_patients is None else _OVER_EVERY_ARM
        over_arms = [self._lower([arm] * len(orders), z) for arm in range(k_fold.chances.shape[1])]
        # The final rule may differ from the folds'. Its own patients flatter it, so they can only count against it.
        own = replace(k_fold, chosen=final[k_fold.patient]).gains_over_arms()
        return {
            "the test did not pass": self._lower([held.best_arm for held in orders], Z),
            "the rule did not lead every single arm": min(over_arms),
            "the ten folds showed no gain": _below(k_fold.theta(self._control)[0], k_fold.gain(k_fold.best_arm).error),
            "the final rule, from all patients, shows no clear gain even in them": min(
                one.mean - Z * one.error for one in own
            ),
        }

    def theta(self, k_fold: HeldOut, over_best_arm: float) -> pd.DataFrame:
        """The K-fold estimates with their intervals, given the lower limit against the best arm."""
        by_comparator = zip(*(held.comparators(self._control) for held in (k_fold, *self._orders)), strict=True)
        rows: list[tuple[float, float, float]] = []
        for estimate, (other, *others) in zip(k_fold.theta(self._control), by_comparator, strict=True):
            error, in_turn = k_fold.gain(other).error, self._gain(others, weighted=False)
            # No comparator is better than the best arm, so no gain is less than the one over it.
            lower = max(self._lower(others, Z), over_best_arm) if rows else over_best_arm
            upper = max(estimate + Z * error, in_turn.mean + Z * in_turn.error)
            rows.append((estimate, min(lower, _below(estimate, error)), upper))
        if k_fold.leading_arm(self._control) == self._control:
            # A gain over control would then read as the gain that the test is about.
            (estimate, lower, upper), best_lower = rows[1], rows[0][1]
            rows[1] = estimate, min(lower, best_lower), upper
        return pd.DataFrame(rows, pd.Index(COMPARATORS, name="against"), ["estimate", "lower", "upper"])

    def _lower(self, others: Sequence[Comparator], z: float) -> float:
        weighted, plain = (one.mean - z * one.error for one in (self._gain(others, True), self._gain(others, False)))
        # Weights below 1 draw a limit towards 0 from either side, so the weighted one settles only the sign.
        return max(weighted, plain) if weighted > 0 else min(weighted, plain)

    def _gain(self, others: Sequence[Comparator], weighted: bool) -> Estimate:
        """Its z is the mean over the orders, which varies no more than one of theirs."""
        pairs = zip(self._orders, others, strict=True)
        found = [held.gain(other, self._weights(held, other) if weighted else 1.0) for held, other in pairs]
        error = float(np.mean([one.error for one in found]))
        return Estimate(error * float(np.mean([one.z for one in found])), error)

    def _weights(self, held: HeldOut, other: Comparator) -> np.ndarray | float:
        """Close calls add as much noise as clear ones and next to no gain, so they count less."""
        if self._n_patients is None or other is None:
            return 1.0
        net = held.predicted - held.costs
        lead = held.at(net, held.chosen) - held.at(net, other)
        spread = 1 / held.at(held.chances, held.chosen) + 1 / held.at(held.chances, other)
        # By fold, since shrinkage makes one refit's leads far smaller than another's, though it may rank as well.
        typical = np.sqrt(np.bincount(held.fold, lead**2)[held.fold] / np.bincount(held.fold)[held.fold])
        clear = np.minimum(_STANDARD_ERRORS * held.noise * np.sqrt(spread / self._n_patients), _TYPICAL_LEADS * typical)
        return np.where(held.is_on_scale, np.minimum(lead, clear) / (clear + 1e-300), 1)


def _below(estimate: float, error: float) -> float:
    """The most that a lower limit may be: clear of the estimate, yet of its sign."""
    return max(estimate - Z * error, estimate / 2) if estimate > 0 else estimate - Z * error
