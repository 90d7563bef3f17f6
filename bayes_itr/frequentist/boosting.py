"""Boosting a working model towards the patients whose choice is close (Kang, Janes and Huang 2014)."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol, Self

import numpy as np
from scipy import special

from bayes_itr.errors import InputError, counted, require_choice, require_count, require_number
from bayes_itr.parallel import one_thread_each
from bayes_itr.rules import linear
from bayes_itr.rules.fit import BenefitFit
from bayes_itr.rules.regression import Layout
from bayes_itr.scores.observed import completed_outcomes
from bayes_itr.study.cohort.adjustment import adjusted
from bayes_itr.study.logistic import Multinomial
from bayes_itr.study.outcomes import Binary
from bayes_itr.study.study import Study

MOST_COEFFICIENTS = 500
# A prior SD of 5 on standardised coefficients keeps them finite under separation, and shrinks nothing that is real.
_PRECISION = 0.04
_DEPTH, _SMALLEST_LEAF = 3, 20


@dataclass(frozen=True)
class Boosting:
    """Refit a working model, each time weighting patients by how near it puts them to the threshold, and average.

    Parameters
    ----------
    working_model
        ``"logistic"``, ``"linear"`` or ``"tree"``. Default: logistic for a binary outcome, and else linear.
    rounds
        The most refits. They stop early once the weights settle.
    power, most_weight
        A patient's weight is their distance from the threshold to the power −`power`, up to `most_weight`. The
        distance is in risk for a binary outcome, and else in standard deviations of the outcome.
    """

    working_model: str | None = None
    _: KW_ONLY
    rounds: int = 500
    power: float = 1 / 3
    most_weight: float = 500

    def __post_init__(self) -> None:
        if self.working_model is not None:
            require_choice("working_model", self.working_model, ("logistic", "linear", "tree"))
        require_count("rounds", self.rounds, 1)
        require_number("rounds", self.rounds, below=10_001)
        require_number("power", self.power, above=0, below=10)
        require_number("most_weight", self.most_weight, above=1)

    @property
    def name(self) -> str:
        return f"Boosting ({self.working_model or 'regression'})"

    def fit(self, study: Study, seed: int, progress: bool) -> BoostingFit:
        is_binary = isinstance(study.outcome, Binary)
        if self.working_model == "logistic" and not is_binary:
            raise InputError(
                f"A logistic working model needs a Binary outcome, and this study's is {study.outcome.kind}. "
                'Use "linear" or "tree".'
            )
        if (size := Layout.of(study.question, study.encoding).size) > min(len(study) - 1, MOST_COEFFICIENTS):
            raise InputError(
                f"Boosting's working model would have {size:,} coefficients for {counted(len(study), 'patient')}. "
                f"It needs fewer than the patients, and at most {MOST_COEFFICIENTS}. Use frequentist.ALearning(), or "
                "fewer covariates."
            )
        return BoostingFit(study, self, seed, study.question.costs())


class WorkingModel(Protocol):
    """Outcomes are (arm, patient), standardised unless they are binary."""

    def refit(self, weights: np.ndarray) -> np.ndarray:
        """Add a round, and return its outcomes for the study's patients."""

    def average(self, columns: np.ndarray) -> np.ndarray: ...


class BoostingFit(BenefitFit):
    """`rounds` is how many were run. At another threshold, `recommend` runs them again."""

    @one_thread_each()
    def __init__(self, study: Study, method: Boosting, seed: int, costs: np.ndarray) -> None:
        super().__init__(study.question, study.encoding, study)
        self._method, self._seed, self._costs = method, seed, costs
        self._adjustment = study.adjustment and study.adjustment.alone()
        (y, self.notes), is_binary = completed_outcomes(study), isinstance(study.outcome, Binary)
        self._unit, centre = (1.0, 0.0) if is_binary else (float(y.std()) or 1.0, float(y.mean()))
        layout, y = Layout.of(study.question, study.encoding, self._adjustment), (y - centre) / self._unit
        # The rounds magnify rounding error, so the same outcome in another unit must come to the same numbers.
        y = y.astype(np.float32).astype(float)
        columns = adjusted(study.encoding.transform(study.values), self._adjustment)
        kind = method.working_model or ("logistic" if is_binary else "linear")
        if kind == "tree":
            self._model: WorkingModel = _Trees(study, layout, columns, y, seed)
        else:
            self._model = _Regressions(study, layout, columns, y, kind == "logistic")
        weights, self.rounds = np.ones(len(study)), 0
        while self.rounds < method.rounds:
            net = np.sort(study.outcome.sign * self._model.refit(weights) - costs[:, None] / self._unit, axis=0)
            # With several arms, the distance is the lead of the best over the next.
            with np.errstate(divide="ignore", over="ignore"):
                nearness = np.minimum((net[-1] - net[-2]) ** -method.power, method.most_weight)
            earlier, weights, self.rounds = weights, nearness / nearness.mean(), self.rounds + 1
            if np.abs(weights - earlier).max() < 1e-7:
                break

    def rule_in_words(self) -> str:
        model, question = self._model, self.question
        if not isinstance(model, _Regressions) or model.is_logistic:
            return (
                f"A rule with no short form: the average of {counted(self.rounds, 'model')}. Apply it with recommend()."
            )
        coding = model.layout.coding[question.others] - model.layout.coding[question.control]
        contrasts = self._unit * coding @ model.layout.split(np.mean(model.rounds, axis=0))[1]
        return linear.benefit_formulas(question, self.encoding, contrasts)

    def _learned_for(self, costs: np.ndarray) -> Self:
        if np.array_equal(costs, self._costs):
            return self
        return type(self)(self.study_for("boosting again"), self._method, self._seed, costs)

    def _outcomes(self, columns: np.ndarray) -> np.ndarray:
        return self._unit * self._model.average(adjusted(columns, self._adjustment))[..., None]


class _Regressions:
    def __init__(self, study: Study, layout: Layout, columns: np.ndarray, y: np.ndarray, is_logistic: bool) -> None:
        self.layout, self.is_logistic, self._columns, self._y = layout, is_logistic, columns, y
        self._x, self._weights = layout.design(columns, study.arm).T, study.weights
        self._mean: Callable[[np.ndarray], np.ndarray] = special.expit if is_logistic else np.asarray
        self.rounds: list[np.ndarray] = []

    def refit(self, weights: np.ndarray) -> np.ndarray:
        x, weights, precision = self._x, self._weights * weights, np.full(len(self._x), _PRECISION)
        if self.is_logistic:
            start = self.rounds[-1][None] if self.rounds else np.zeros((1, len(x)))
            self.rounds.append(Multinomial(self._y.astype(int), 2, weights).mode(x, precision, start)[0][0])
        else:
            self.rounds.append(np.linalg.solve(x * weights @ x.T + np.diag(precision), x @ (weights * self._y)))
        return self._mean(self.layout.predictor(self._columns, self.rounds[-1][None]))[..., 0]

    def average(self, columns: np.ndarray) -> np.ndarray:
        rounds = np.array(self.rounds) if self.is_logistic else np.mean(self.rounds, axis=0, keepdims=True)
        parts = np.array_split(rounds, 1 + len(rounds) // 20)
        return np.sum([self._mean(self.layout.predictor(columns, part)).sum(axis=2) for part in parts], 0) / len(rounds)


class _Trees:
    """On the arms, the predictive columns and their products."""

    def __init__(self, study: Study, layout: Layout, columns: np.ndarray, y: np.ndarray, seed: int) -> None:
        self._n_arms, self._width, self._seed = layout.n_arms, layout.n_predictive, seed % 2**32
        # A tree would let any covariate change the benefit, so the others' part is taken out first.
        slopes = np.linalg.lstsq(layout.design(columns, study.arm), y, rcond=1e-6)[0]
        self._y = y - slopes[self._width : len(columns)] @ columns[self._width :]
        # Arms as they first appear, so that their labels break no ties.
        self._order = study.arm[np.sort(np.unique(study.arm, return_index=True)[1])]
        self._by_arm = self._features(columns)
        self._x = self._by_arm[study.arm, np.arange(len(y))]
        # A leaf compares arms crudely, so they must be balanced within it.
        self._weights = 1 / study.probabilities[np.arange(len(y)), study.arm]
        self._trees: list[Any] = []

    def _features(self, columns: np.ndarray) -> np.ndarray:
        """(arm, patient, feature)."""
        x = columns[: self._width].T.astype(np.float32)
        arms = range(self._n_arms)
        return np.array(
            [np.hstack([x[:, 1:], *(x * (arm == other) for other in self._order)]) for arm in arms], order="C"
        )

    def refit(self, weights: np.ndarray) -> np.ndarray:
        from sklearn.tree import DecisionTreeRegressor

        tree = DecisionTreeRegressor(max_depth=_DEPTH, min_samples_leaf=_SMALLEST_LEAF, random_state=self._seed)
        self._trees.append(tree.fit(self._x, self._y, sample_weight=self._weights * weights, check_input=False))
        return _predicted(tree, self._by_arm)

    def average(self, columns: np.ndarray) -> np.ndarray:
        features = self._features(columns)
        return sum(_predicted(tree, features) for tree in self._trees) / len(self._trees)  # type: ignore[return-value]


def _predicted(tree: Any, features: np.ndarray) -> np.ndarray:
    return tree.predict(features.reshape(-1, features.shape[2]), check_input=False).reshape(features.shape[:2])
