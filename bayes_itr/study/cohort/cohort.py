"""What some patients of an observational study teach about how arms were chosen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_itr.study.cohort import weights
from bayes_itr.study.cohort.adjustment import Adjustment, least_squares
from bayes_itr.study.cohort.design import Observational
from bayes_itr.study.cohort.propensity import Index, Terms, learn_propensity
from bayes_itr.study.designs import balancing_weights
from bayes_itr.study.encoding import Encoding
from bayes_itr.study.estimators import deal, fitted_copy, predictions


@dataclass(frozen=True, eq=False)
class Cohort:
    """Each part is learned when first needed. Chances are (patient, arm)."""

    design: Observational
    confounders: np.ndarray  # positions among the covariates
    least_chances: np.ndarray  # by arm
    encoding: Encoding
    values: np.ndarray
    arm: np.ndarray

    @cached_property
    def listed(self) -> np.ndarray:
        """The confounders' columns."""
        return 1 + np.unique(self.encoding.column[np.isin(self.encoding.source, self.confounders)])

    @cached_property
    def _built_in(self) -> tuple[Index, Terms]:
        return learn_propensity(self._columns(), self.listed, self.arm, len(self.least_chances))

    @property
    def propensity(self) -> Index:
        return self._built_in[0]

    @property
    def is_crowded(self) -> bool:
        """Whether the propensity had to shrink its confounders, and so leaves some of their imbalance."""
        return self._built_in[1].are_crowded(self.arm, len(self.least_chances))

    def adjustment(self) -> Adjustment | None:
        if self.design.use != "adjusting":
            return None
        return Adjustment.learn(self._columns(), self.encoding.n_predictive, self.arm, *self._built_in)

    def chances_of(self, values: np.ndarray) -> np.ndarray:
        """For other patients, before any is raised to the least chance."""
        columns = self.encoding.transform(values, np.float32)
        if self.design.propensity is None:
            return self.propensity.chances(columns)
        return self._learn(self._columns(), self.arm)(columns)

    def left_in(self, residuals: np.ndarray, values: np.ndarray) -> np.ndarray | float:
        """What a model's residuals still owe to the confounders and arms, as (patient, arm) for other patients.

        If the propensity is shrunk and so is the model of the outcome, both miss the same confounding, and a doubly
        robust score is biased. Least squares restores it to the second.
        """
        terms, n_arms = self._built_in[1], len(self.least_chances)
        if not self.is_crowded:
            return 0.0
        found = least_squares(np.vstack([terms.x, np.eye(n_arms)[:, self.arm]]), residuals)
        return terms.index(found[None, :-n_arms])(self.encoding.transform(values)).T + found[-n_arms:]

    @cached_property
    def cross_fitted(self) -> np.ndarray:
        """Each patient's chances from a model that was not fitted to them, before any is raised."""
        columns, folds = self._columns(), deal(self.arm, np.random.default_rng(0))
        chances = np.empty((len(self.arm), len(self.least_chances)))
        for fold in np.unique(folds):
            chances[folds == fold] = self._learn(columns[:, folds != fold], self.arm[folds != fold])(
                columns[:, folds == fold]
            )
        return chances

    @cached_property
    def fitted(self) -> np.ndarray:
        """The chances that weights, strata and matches come from, before any is raised.

        A logistic regression balances its own patients best. A flexible classifier would only recall their arms.
        """
        return self.propensity.chances(self._columns()) if self.design.propensity is None else self.cross_fitted

    def raised(self, chances: np.ndarray) -> np.ndarray:
        return np.maximum(chances, self.least_chances)

    def is_clipped(self, chances: np.ndarray) -> np.ndarray:
        """Whether each of these patients' weights is lowered by `raised`."""
        return chances[np.arange(len(self.arm)), self.arm] < self.least_chances[self.arm]

    @cached_property
    def stands_for(self) -> np.ndarray:
        """For how many patients each stands, by the stated use. With adjusting, by the inverse propensity."""
        spread = {"stratification": weights.by_strata, "matching": weights.by_matches}.get(self.design.use)
        counts = 1 / self.raised(self.fitted)[np.arange(len(self.arm)), self.arm]
        for code, chance in enumerate(self.fitted.T) if spread else ():
            # Rounded, so that patients with the same confounders tie.
            counts[self.arm == code] = spread(chance.round(6), self.arm == code)  # type: ignore[misc]
        return counts

    def weights(self) -> np.ndarray:
        """Of each patient in a regression."""
        if self.design.use == "adjusting":
            return np.ones(len(self.arm))
        markers = self._columns()[1 : 1 + self.encoding.n_predictive]
        return balancing_weights(self.raised(self.fitted), self.arm, markers, self.stands_for)

    def _columns(self) -> np.ndarray:
        return self.encoding.transform(self.values, np.float32)

    def _learn(self, columns: np.ndarray, arm: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        n_arms = len(self.least_chances)
        if self.design.propensity is None:
            return learn_propensity(columns, self.listed, arm, n_arms)[0].chances
        model = fitted_copy(self.design.propensity, columns[self.listed].T.astype(float), arm, seed=0)
        return lambda others: (
            predictions(model, others[self.listed].T.astype(float), "predict_proba") @ np.eye(n_arms)[model.classes_]
        )
