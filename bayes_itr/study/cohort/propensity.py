"""The built-in propensity: a logistic regression on the confounders, and on any further terms that clearly matter.

`columns` is as `Encoding.transform` gives it, with the intercept's ones first.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayes_itr.parallel import one_thread_each
from bayes_itr.study.cohort import further_terms
from bayes_itr.study.logistic import Multinomial

_PATIENTS_A_TERM, _MOST_TERMS = 10, 30
# Past this many coefficients, or two for every three patients, leading principal components stand for the confounders.
_MOST_DENSE, _COMPONENTS = 500, 100
# Prior precisions of log-odds by standardised column.
_OF_INTERCEPT, _OF_TERM, _OF_CONFOUNDER = 0.01, 0.16, 1.0


@dataclass(frozen=True)
class Index:
    """Linear functions of the columns and of some further terms."""

    further: np.ndarray  # as in `further_terms`
    slopes: np.ndarray  # (function, column then term)

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        """(function, patient)."""
        linear, rest = np.split(self.slopes, [len(columns)], axis=1)
        return linear.astype(columns.dtype) @ columns + rest @ further_terms.evaluate(self.further, columns)

    def chances(self, columns: np.ndarray) -> np.ndarray:
        """(patient, arm), if the functions are the arms' log-odds."""
        return special.softmax(self(columns), axis=0).T


@dataclass(frozen=True)
class Terms:
    """What a propensity is regressed on: the intercept, the confounders or their components, then further terms."""

    x: np.ndarray
    confounders: np.ndarray  # which columns
    components: np.ndarray | None  # (component, confounder)
    further: np.ndarray
    n_columns: int

    @classmethod
    def of(cls, columns: np.ndarray, confounders: np.ndarray, n_arms: int) -> Self:
        x, components, n = columns[confounders], None, columns.shape[1]
        if len(x) > min(_MOST_DENSE // (n_arms - 1), 2 * n / 3):
            from sklearn.utils.extmath import randomized_svd

            count = max(1, min(_COMPONENTS, _MOST_DENSE // (n_arms - 1), n // 4))
            axes, sizes, _ = randomized_svd(x, count, n_iter=2, random_state=0)
            components = axes.T * np.sqrt(n) / sizes[0]
            x = components @ x
        return cls(np.vstack([np.ones(n), x]), confounders, components, np.zeros((0, 6)), len(columns))

    def extended(self, terms: np.ndarray, columns: np.ndarray) -> Self:
        x = np.vstack([self.x, further_terms.evaluate(terms, columns)])
        return replace(self, x=x, further=np.vstack([self.further, terms]))

    @property
    def dense(self) -> slice:
        return slice(1, len(self.x) - len(self.further))

    def are_crowded(self, arm: np.ndarray, n_arms: int) -> bool:
        """Whether the confounders must be shrunk. With patients enough they are not, which balances them best."""
        return self.dense.stop - 1 > _room(arm, n_arms)

    def index(self, coefficients: np.ndarray) -> Index:
        slopes, dense = np.zeros((len(coefficients), self.n_columns)), coefficients[:, self.dense]
        slopes[:, 0] = coefficients[:, 0]
        slopes[:, self.confounders] = dense if self.components is None else dense @ self.components
        return Index(self.further, np.hstack([slopes, coefficients[:, self.dense.stop :]]))


@one_thread_each()
def learn_propensity(
    columns: np.ndarray, confounders: np.ndarray, arm: np.ndarray, n_arms: int, is_straight: bool = False
) -> tuple[Index, Terms]:
    """The arms' log-odds. No outcome enters, so none can feed back into it."""
    terms, model = Terms.of(columns, confounders, n_arms), Multinomial(arm, n_arms)
    is_tuned = terms.are_crowded(arm, n_arms)
    # The tuning starts from a prior that gives patients' log-odds an SD of 1.
    variance = max(1.0, float(terms.x.var(axis=1).sum()))
    precision = variance if is_tuned else _OF_CONFOUNDER
    coefficients, search = np.zeros((n_arms - 1, len(terms.x))), further_terms.Search(columns, confounders, is_straight)
    while True:
        for _ in range(10):
            precisions = np.repeat([_OF_INTERCEPT, precision, _OF_TERM], [1, terms.dense.stop - 1, len(terms.further)])
            coefficients, curvature = model.mode(terms.x, precisions, coefficients)
            covariance = np.linalg.inv(curvature)
            if not is_tuned:
                break
            # MacKay's step towards the prior of highest marginal likelihood.
            informed = np.sum(1 - precision * np.diag(covariance).reshape(coefficients.shape)[:, terms.dense])
            squares = np.sum(coefficients[:, terms.dense] ** 2) + 0.1 / variance
            earlier, precision = precision, max(_OF_CONFOUNDER, (informed + 1) / squares)
            if abs(np.log(precision / earlier)) < 0.15:
                break
        has_room = len(terms.further) < min(_MOST_TERMS, _room(arm, n_arms))
        if not has_room or (term := search.clearest(model, terms.x, coefficients, covariance, terms.further)) is None:
            return terms.index(model.coding.T @ coefficients), terms
        terms, coefficients = terms.extended(term[None], columns), np.pad(coefficients, ((0, 0), (0, 1)))


def _room(arm: np.ndarray, n_arms: int) -> int:
    return int(np.bincount(arm, minlength=n_arms).min()) // _PATIENTS_A_TERM
