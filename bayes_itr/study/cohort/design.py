"""What the analyst states about a study whose arms were not randomised."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from bayes_itr.errors import InputError, require_choice, require_number
from bayes_itr.study.estimators import require_estimator

USES = ("adjusting", "weighting", "stratification", "matching")
# Of an arm's share of the patients. Relative, or a rare treatment would leave nobody with a counterpart.
_LEAST_CHANCE = 0.05


@dataclass(frozen=True)
class Observational:
    """A study in which arms were chosen, not randomised. Results assume that there is no unmeasured confounding.

    Parameters
    ----------
    confounders
        Baseline covariates that may have influenced both the choice of arm and the outcome: names or patterns.
        They also get main effects.
    use
        How regressions use the propensity: ``"adjusting"``, ``"weighting"``, ``"stratification"`` or ``"matching"``.
    propensity
        A scikit-learn classifier with ``predict_proba``, for scores and weights. Default: logistic regression.
    missing
        If a confounder is missing: ``"refuse"``, ``"indicator"`` to fill in the mean and count being missing as a
        confounder, or ``"drop"`` to leave out and count those patients.
    least_chance
        A patient whose chance of an arm is lower has no counterpart in it. Default: 5% of that arm's share.
    """

    confounders: Sequence[Any]
    _: KW_ONLY
    use: str = "adjusting"
    propensity: Any = None
    missing: str = "refuse"
    least_chance: float | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.confounders, str) or (np.iterable(self.confounders) and len(self.columns()))):
            raise InputError(
                "confounders must list the columns that may have influenced both the choice of arm and the outcome, "
                f"not {self.confounders!r}."
            )
        require_choice("use", self.use, USES)
        require_choice("missing", self.missing, ("refuse", "indicator", "drop"))
        if self.least_chance is not None:
            require_number("least_chance", self.least_chance, above=0, below=0.5)
        if self.propensity is not None:
            require_estimator("propensity", self.propensity, "classifier", "HistGradientBoostingClassifier()")
            if not hasattr(self.propensity, "predict_proba"):
                raise InputError("propensity must give probabilities. Wrap it in CalibratedClassifierCV(...).")

    def columns(self) -> list[Hashable]:
        """The columns that the design names."""
        return [self.confounders] if isinstance(self.confounders, str) else list(self.confounders)

    def least_chances(self, arm: np.ndarray) -> np.ndarray:
        """By arm."""
        shares = np.bincount(arm) / len(arm)
        return _LEAST_CHANCE * shares if self.least_chance is None else np.full(len(shares), self.least_chance)
