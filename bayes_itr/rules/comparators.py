"""What a rule is set against: ways to allocate arms that ignore the covariates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, suggestion
from bayes_itr.rules.capacity import evenly, in_turn
from bayes_itr.rules.decisions import Value, summary
from bayes_itr.study.cells import position
from bayes_itr.study.question import Question

COMPARATORS = ("best_arm", "control", "random")


@dataclass(frozen=True)
class Gains:
    """One rule's Θ. A comparator gives each arm to a share of patients at random, so Θ mixes the gains over arms."""

    question: Question
    over_arms: np.ndarray  # (arm, draw)
    order: list[int]  # the best arm, and then those that take the patients whom it cannot
    limits: np.ndarray  # by arm
    shares: np.ndarray  # by arm: the rule's own

    @classmethod
    def of(cls, question: Question, value: Value) -> Self:
        """Without a capacity."""
        shares = value.allocation / value.allocation.sum()
        return cls(question, value.gains, [value.best_arm], np.ones(len(shares)), shares)

    def against(self, comparator: Any) -> np.ndarray:
        arms = self.question.arms
        if isinstance(comparator, str) and comparator in COMPARATORS:
            if comparator in arms and (comparator, arms[self.question.control]) != ("control", "control"):
                raise InputError(f"{comparator!r} names both an arm and a comparator here. Give the arm another label.")
            return self._named(comparator)
        if (arm := position(comparator, arms)) is None:
            known = [*COMPARATORS, *arms]
            raise InputError(f"Θ cannot be taken against {comparator!r}. {suggestion(comparator, known)}")
        return self._in_turn(arm, self.question.control)

    def table(self, level: float) -> pd.DataFrame:
        draws = np.array([self._named(comparator) for comparator in COMPARATORS])
        return gain_table(draws, pd.Index(COMPARATORS, name="against"), level)

    def _named(self, comparator: str) -> np.ndarray:
        if comparator == "random":
            return evenly(self.limits) @ self.over_arms
        return self._in_turn() if comparator == "best_arm" else self._in_turn(self.question.control)

    def _in_turn(self, *first: int) -> np.ndarray:
        return in_turn([*first, *self.order], self.limits) @ self.over_arms


def gain_table(draws: np.ndarray, index: pd.Index, level: float) -> pd.DataFrame:
    return summary(draws, index, level).assign(probability_positive=(draws > 0).mean(axis=1))
