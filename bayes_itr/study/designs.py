"""Randomised trials: each patient's chance of each arm, and the weights that unequal ones call for."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayes_itr.errors import InputError, listing, require_number
from bayes_itr.study.cells import Label, by_label, is_blank, label_order, position, read_labels, read_numbers
from bayes_itr.study.columns import Columns, rows
from bayes_itr.study.question import Question

# How unlikely the allocation must be, under the stated design, before we disbelieve the design.
CLEARLY = 1e-5
# Room for probabilities typed as 0.33, 0.33, 0.33.
_ROUNDING = 0.021


@dataclass(frozen=True)
class Randomized:
    """A randomised trial.

    Parameters
    ----------
    probabilities
        The chance of each arm: a mapping from each arm to a number, or to the column that holds each
        patient's chance; a list of such columns in the order of the sorted arms; or, with two arms,
        one column with the chance of the arm that is not control. Default: the arms' observed shares.
    by
        A column of strata. `probabilities` then maps each stratum to its mapping by arm.
    """

    probabilities: Any = None
    _: KW_ONLY
    by: Any = None

    def columns(self) -> list[Hashable]:
        """The columns that the design names."""
        stated = self.probabilities
        if self.by is not None:
            return [self.by]
        if isinstance(stated, Mapping):
            stated = list(stated.values())
        return [name for name in (stated if isinstance(stated, list | tuple) else [stated]) if isinstance(name, str)]

    def chances(self, table: pd.DataFrame, question: Question, arm: np.ndarray) -> np.ndarray:
        """(patient, arm): the probability of being allocated to each arm."""
        if self.by is not None:
            chances = self._by_stratum(table, question.arms)
        elif self.probabilities is None:
            return observed_shares(arm)
        elif isinstance(self.probabilities, str):
            if len(question.arms) > 2:
                raise InputError("With more than two arms, probabilities= must map each arm to its own column.")
            other = _chance(self.probabilities, table)
            chances = np.column_stack([other, other])
            chances[:, question.control] = 1 - other
        elif isinstance(self.probabilities, list | tuple) and len(self.columns()) == len(question.arms):
            if question.arms != sorted(question.arms, key=label_order):
                raise InputError(
                    f"The arms' order, {listing(question.arms)}, is not the sorted one, so a list of probabilities "
                    "could mean either. Map each arm to its column."
                )
            chances = np.column_stack([_chance(name, table) for name in self.columns()])
        else:
            chances = _by_arm(self.probabilities, table, question.arms)
        total = chances.sum(axis=1)
        if (wrong := np.abs(total - 1) > _ROUNDING).any():
            where = "" if wrong.all() else f" in {rows(table.index[wrong])}"
            raise InputError(f"The arms' probabilities add up to {total[wrong][0]:g}{where}. They must add up to 1.")
        return chances / total[:, None]

    def _by_stratum(self, table: pd.DataFrame, arms: Sequence[Label]) -> np.ndarray:
        column = table[Columns(table).find(self.by, "strata")]
        if not isinstance(self.probabilities, Mapping):
            raise InputError(f"With by={self.by!r}, probabilities= must map each stratum to a mapping by arm.")
        if (blank := is_blank(column)).any():
            raise InputError(f"The stratum {self.by!r} is missing in {rows(table.index[blank])}. Fill it in.")
        codes, strata = read_labels(column, [])
        stated = {position(key, strata): value for key, value in self.probabilities.items()}
        if absent := [stratum for code, stratum in enumerate(strata) if code not in stated]:
            raise InputError(f"probabilities= has no entry for {listing(absent)} of {self.by!r}. Add one.")
        chances = np.empty((len(table), len(arms)))
        for code in range(len(strata)):
            chances[codes == code] = _by_arm(stated[code], table, arms)[codes == code]
        return chances


def _by_arm(stated: Any, table: pd.DataFrame, arms: Sequence[Label]) -> np.ndarray:
    if not isinstance(stated, Mapping):
        raise InputError(f"probabilities= must map each of the arms {listing(arms)} to a number or a column.")
    found = by_label(stated, arms, "probabilities", "the arms")
    if absent := [label for arm, label in enumerate(arms) if arm not in found]:
        raise InputError(f"probabilities= gives none for arm {listing(absent)}. State every arm's.")
    return np.column_stack([_chance(found[arm], table) for arm in range(len(arms))])


def _chance(stated: Any, table: pd.DataFrame) -> np.ndarray:
    if not isinstance(stated, str):
        require_number("An arm's probability", stated, above=0, below=1)
        return np.full(len(table), float(stated))
    chance = read_numbers(table[Columns(table).find(stated, "probabilities")])
    if (wrong := ~((chance > 0) & (chance < 1))).any():
        raise InputError(
            f"Column {stated!r} must hold probabilities above 0 and below 1, but has {listing(chance[wrong], 3)} "
            f"in {rows(table.index[wrong])}. Correct them, or leave out patients who could not get every arm."
        )
    return chance


def observed_shares(arm: np.ndarray) -> np.ndarray:
    return np.tile(np.bincount(arm) / len(arm), (len(arm), 1))


def check_allocation(chances: np.ndarray, arm: np.ndarray, weights: np.ndarray, question: Question) -> list[str]:
    """Refuse patients' own chances if their arms contradict them, and return the notes."""
    as_stated = allocation_p_value(chances, arm) >= CLEARLY
    if not varies_by_patient(chances):
        return ["The arms' sizes clearly differ from the stated probabilities (p < 0.00001)."] * (not as_stated)
    if not as_stated:
        raise InputError(
            f"The arms in {question.treatment!r} clearly do not follow the stated probabilities "
            "(p < 0.00001). Check that each probability is attached to the right arm."
        )
    worth = (f"{n:,.0f} on {label}" for label, n in zip(question.arms, np.bincount(arm, weights), strict=True))
    return [
        "The chance of each arm differed between patients, so each is weighted by the inverse of "
        f"theirs. Together they count as {', '.join(worth)}."
    ]


def allocation_p_value(chances: np.ndarray, arm: np.ndarray) -> float:
    """A p-value for the hypothesis that patients got their arms with these chances."""
    surprise = np.eye(chances.shape[1])[arm] - chances
    p_values = []
    # Too many or too few in an arm overall, or among the patients who were likelier to get it.
    for direction in (np.ones_like(chances), chances - chances.mean(axis=0)):
        variance = (direction**2 * chances * (1 - chances)).sum(axis=0)
        score = (direction * surprise).sum(axis=0)
        p_values.append(tail_p_value(score, variance + 1e-12, np.abs(direction).max(axis=0)))
    return float(np.min(p_values) * np.size(p_values))


def tail_p_value(score: np.ndarray, variance: np.ndarray, largest_step: np.ndarray) -> np.ndarray:
    """A two-sided p-value for a sum, with Bernstein's allowance for sums that a few patients dominate."""
    return 2 * special.ndtr(-np.abs(score) / np.sqrt(variance + largest_step * np.abs(score) / 3))


def balancing_weights(
    chances: np.ndarray, arm: np.ndarray, columns: np.ndarray, inverse: np.ndarray | None = None
) -> np.ndarray:
    """Inverse-probability weights, scaled down until no coefficient of `columns` looks surer than it is.

    They are all 1 unless chances differ between patients, when an unweighted regression would credit
    the arm with whatever made patients likelier to get it. Strata and matches give their own `inverse`.
    """
    if not varies_by_patient(chances):
        return np.ones(len(arm))
    inverse = 1 / chances[np.arange(len(arm)), arm] if inverse is None else inverse
    # By what factor a weighted likelihood overstates an arm's precision: for its mean, as it fell out,
    # and for each slope, in expectation.
    for_mean = np.bincount(arm, inverse**2) / np.bincount(arm, inverse)
    squares = columns**2
    for_slopes = (squares @ (1 / chances).astype(columns.dtype)) / squares.sum(axis=1, keepdims=True)
    return inverse / np.vstack([for_mean, for_slopes]).max(axis=0)[arm]


def varies_by_patient(chances: np.ndarray) -> bool:
    return bool(np.ptp(chances, axis=0).max() > 1e-9)
