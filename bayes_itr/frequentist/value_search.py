"""The linear rule of highest estimated value (Zhang, Tsiatis, Laber and Davidian 2012)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from bayes_itr.errors import InputError, require_choice
from bayes_itr.frequentist.choices import ChoiceFit, Line, Problem, Rule
from bayes_itr.scores import contrasts
from bayes_itr.study.estimators import require_estimator
from bayes_itr.study.study import Study

MOST_COEFFICIENTS = 100
_CANDIDATES, _GENERATIONS = 60, 300
_BLOCK = 2000


@dataclass(frozen=True)
class ValueSearch:
    """Search all linear rules of unit norm, by differential evolution, for the one of highest estimated value.

    Parameters
    ----------
    estimator
        ``"aipwe"``, which is right if the propensity or the outcome model is, or ``"ipwe"``, which needs the first.
    outcome_model
        For ``"aipwe"``: a scikit-learn regressor, fitted to each arm. Default: ridge regression.
    """

    estimator: str = "aipwe"
    _: KW_ONLY
    outcome_model: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.estimator, str):
            object.__setattr__(self, "estimator", self.estimator.lower())
        require_choice("estimator", self.estimator, ("aipwe", "ipwe"))
        if self.outcome_model is not None:
            require_estimator("outcome_model", self.outcome_model, "regressor", "RandomForestRegressor()")
            if self.estimator == "ipwe":
                raise InputError('estimator="ipwe" uses no outcome_model. Remove it, or use "aipwe".')

    @property
    def name(self) -> str:
        return f"Value search ({self.estimator.upper()})"

    def fit(self, study: Study, seed: int, progress: bool) -> ChoiceFit:
        if (size := (len(study.arms) - 1) * (1 + study.encoding.n_predictive)) > MOST_COEFFICIENTS:
            raise InputError(
                f"ValueSearch can search up to {MOST_COEFFICIENTS} coefficients, and this rule has {size:,}. "
                "List fewer covariates as predictive, or use frequentist.ALearning()."
            )
        if self.estimator == "ipwe":
            return ChoiceFit(study, contrasts.weighted(study), search, seed)
        return ChoiceFit(study, contrasts.doubly_robust(study, self.outcome_model, seed), search, seed)


def search(problem: Problem) -> Rule:
    from scipy import optimize

    first, *others = problem.order
    net = problem.net[:, others] - problem.net[:, [first]]
    net /= np.abs(net).mean()
    columns, shape = problem.columns, (len(others), len(problem.columns))

    def loss(rules: np.ndarray) -> np.ndarray:
        """Of (coefficient, rule). A rule's scale does not matter, so a box holds every one of unit norm."""
        by_arm, total = rules.T.reshape(-1, *shape).swapaxes(0, 1), np.zeros(rules.shape[1])
        for start in range(0, len(net), _BLOCK):
            scores = by_arm @ columns[:, start : start + _BLOCK]
            is_chosen = (scores > 0) if len(others) == 1 else (scores > 0) & (scores == scores.max(axis=0))
            total += np.einsum("arp,pa->r", is_chosen, net[start : start + _BLOCK])
        # Rounded, so that rules that choose alike tie, in any unit.
        return -(total / len(net)).round(9)

    # From around the least-squares rule, as well as from everywhere.
    rng, size = np.random.default_rng([problem.seed, 6]), int(np.prod(shape))
    fitted = np.linalg.lstsq(columns.T, net, rcond=1e-6)[0].T.ravel()
    spread = np.geomspace(0.02, 20, _CANDIDATES)[:, None] / np.sqrt(size)
    start = fitted / (np.linalg.norm(fitted) + 1e-300) + spread * rng.standard_normal((_CANDIDATES, size))
    found = optimize.differential_evolution(
        loss,
        [(-1, 1)] * size,
        strategy="currenttobest1bin",
        init=start / np.linalg.norm(start, axis=1, keepdims=True),
        maxiter=_GENERATIONS,
        tol=0,
        atol=1e-3 / np.sqrt(len(net)),
        polish=False,
        vectorized=True,
        updating="deferred",
        seed=rng,
    )
    if -found.fun <= max(0, net.mean(axis=0).max().round(9)):
        return problem.one_arm()
    by_arm = np.zeros((1 + len(others), len(columns)))
    by_arm[others] = found.x.reshape(shape)
    against_control = np.delete(by_arm - by_arm[problem.control], problem.control, axis=0)
    return Line(against_control / np.linalg.norm(against_control), problem.control)
