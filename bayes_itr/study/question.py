"""What is asked, without the patients: the part of a study that travels with a saved fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, listing, require_number
from bayes_itr.study.cells import Label, by_label
from bayes_itr.study.naming import Naming
from bayes_itr.study.outcomes import Outcome

type Threshold = float | Mapping[Any, float]


def roles_of(outcome: Outcome, treatment: Any, id: Any) -> dict[Any, str]:
    """The columns that cannot be covariates, and what each is instead."""
    return {id: "id", **dict.fromkeys(outcome.columns, "outcome"), treatment: "treatment"}


@dataclass(frozen=True)
class Question:
    outcome: Outcome
    treatment: Any
    arms: list[Label]
    control: int  # a position in `arms`
    threshold: list[float]  # by arm; 0 for control
    id: Any
    naming: Naming = field(default_factory=Naming, compare=False)

    @property
    def labels(self) -> pd.Index:
        return pd.Index(self.arms, name="arm")

    @property
    def arm_names(self) -> list[str]:
        """The stated display names, or else the labels."""
        return [self.naming.arms.get(str(arm), str(arm)) for arm in self.arms]

    @property
    def arm_titles(self) -> list[str]:
        """The same for clinicians, with "arm 1" for a bare code."""
        return [*map(self.naming.arm, self.arms)]

    @property
    def others(self) -> list[int]:
        return [arm for arm in range(len(self.arms)) if arm != self.control]

    @property
    def contrasts(self) -> list[str]:
        """Each arm against those before it."""
        arms = [str(arm) for arm in self.arms]
        return [f"{arms[k]} vs {' & '.join(arms[:k])}" for k in range(1, len(arms))]

    def with_outcome(self, outcome: Outcome) -> Self:
        for cost in self.threshold:
            outcome.check_threshold(cost)
        return replace(self, outcome=outcome.named(self.naming))

    def costs(self, threshold: Threshold | None = None) -> np.ndarray:
        """The benefit that each arm must exceed to be worth giving. Control costs nothing."""
        if threshold is None:
            return np.array(self.threshold)
        if isinstance(threshold, Mapping):
            stated = by_label(threshold, self.arms, "threshold", "the arms")
            if stated.get(self.control, 0) != 0:
                raise InputError(
                    f"The control arm {self.arms[self.control]!r} cannot have a threshold: "
                    "thresholds are benefits over control."
                )
            if absent := [self.arms[arm] for arm in self.others if arm not in stated]:
                raise InputError(f"threshold gives no value for {listing(absent)}. State one, even if 0.")
        else:
            stated = dict.fromkeys(self.others, threshold)
        costs = np.zeros(len(self.arms))
        for arm, cost in stated.items():
            require_number("threshold", cost)
            self.outcome.check_threshold(cost)
            costs[arm] = cost
        return costs
