"""`compare`: several methods on the same folds."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError
from bayes_itr.evaluation import folds
from bayes_itr.evaluation.held_out import HeldOut
from bayes_itr.evaluation.refits import Methods, Scored, failures_of, require_some_fit, score_all
from bayes_itr.evaluation.sequential import Z
from bayes_itr.evaluation.validation import warn_of
from bayes_itr.fitting import checked_method, checked_seed
from bayes_itr.notebook import card
from bayes_itr.parallel import Workers
from bayes_itr.scores.bounds import Bounds
from bayes_itr.study.effective_sizes import describe_small_arms
from bayes_itr.study.study import Study, require_study

# Each pair of patients meets twice in K folds, one in training and the other scored. That can double the variance.
_WIDER = 2**0.5


class Comparison:
    """Methods' rules on the same held-out patients. Made by `compare` and `analyze`.

    Attributes
    ----------
    table
        By method: its `value` and `theta` against the best arm, its paired `difference` from the first method with
        `lower` and `upper`, its `agreement` with the first, and its `failed_folds`.
    pairs
        The difference, its interval and the agreement, for every two methods.
    failures
        By method, the folds that failed. Their patients were scored as getting the best single arm.
    """

    def __init__(self, study: Study, by_fold: Sequence[Scored], seed: int) -> None:
        names, self.seed = list(by_fold[0].rules), seed
        self.failures = {name: failures_of(name, by_fold) for name in names}
        rules = {
            name: HeldOut.joined([one.rules[name] for one in by_fold])
            for name in names
            if len(self.failures[name]) < len(by_fold)
        }

        def paired(name: Any, other: Any) -> dict[str, float]:
            if name not in rules or other not in rules:
                return dict.fromkeys(("difference", "lower", "upper", "agreement"), np.nan)
            mean, error = rules[name].gain(rules[other].chosen)
            margin, agreement = Z * _WIDER * error, float(np.mean(rules[name].chosen == rules[other].chosen))
            return {"difference": mean, "lower": mean - margin, "upper": mean + margin, "agreement": agreement}

        def alone(name: Any) -> dict[str, float]:
            if (held := rules.get(name)) is None:
                return {"value": np.nan, "theta": np.nan}
            return {
                "value": study.outcome.sign * held.value(held.chosen).mean(),
                "theta": held.theta(study.question.control)[0],
            }

        rows = [alone(name) | paired(name, names[0]) | {"failed_folds": len(self.failures[name])} for name in names]
        table = pd.DataFrame(rows, pd.Index(names, name="method", tupleize_cols=False))
        gain_bounds = Bounds.for_difference(study.outcome, study.question.threshold)
        table["value"] = Bounds.for_mean(study.outcome, study.question.threshold).mask_estimates(table["value"])
        table["theta"] = gain_bounds.mask_estimates(table["theta"])
        self.table = gain_bounds.restrict_table(table, "difference")
        both = [(name, other) for other, name in combinations(names, 2)]
        index = pd.MultiIndex.from_tuples(both, names=["method", "against"])
        pairs = pd.DataFrame([paired(*pair) for pair in both], index, list(paired(names[0], names[0])))
        self.pairs = gain_bounds.restrict_table(pairs, "difference")

    def __repr__(self) -> str:
        return f"<Comparison>\n{self.table}"

    def _repr_html_(self) -> str:
        facts = {"Notes": " ".join(self.notes)} if self.notes else {}
        return card("Methods on the same held-out patients", facts, {"Each against the first": self.table})

    @property
    def notes(self) -> list[str]:
        return [
            f"{name} failed in {len(failed)} of the folds, whose patients count as getting the best single arm. "
            f"The first was {failed[0]}"
            for name, failed in self.failures.items()
            if failed
        ]


def compare(
    study: Study, methods: Methods, seed: int | None = None, progress: bool = True, workers: Workers = None
) -> Comparison:
    """Value each method's rule on the same ten folds, which are those of `validate` with this seed.

    `methods` maps names to methods. It tests none against the best arm: the winner of several looks better than it is.
    """
    require_study(study)
    if not isinstance(methods, Mapping) or not methods:
        raise InputError('methods must map names to methods, like {"Bayes": GLM(), "Lasso": frequentist.ALearning()}.')
    methods, seed = {name: checked_method(one, study) for name, one in methods.items()}, checked_seed(seed)
    study = study.comparable
    by_fold = score_all(study, [(split, methods) for split in folds.k_fold(study.arm, seed)], seed, workers, progress)
    for name in methods:
        require_some_fit(name, by_fold, f"The method {name!r}")
    comparison = Comparison(study, by_fold, seed)
    warn_of([*describe_small_arms(study), *comparison.notes])
    return comparison
