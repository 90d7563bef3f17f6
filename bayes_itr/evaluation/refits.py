"""Learning rules on training patients, and scoring them on others."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.bayes.method import BayesianMethod
from bayes_itr.bayes.models import default_method
from bayes_itr.bayes.survival_fit import BayesianSurvivalFit
from bayes_itr.errors import ConvergenceError, InputError
from bayes_itr.evaluation.folds import Split
from bayes_itr.evaluation.held_out import HeldOut
from bayes_itr.evaluation.simplified import Simplified
from bayes_itr.parallel import Workers, get_default_worker_count, run_all, thread_count
from bayes_itr.rules.decisions import choose
from bayes_itr.rules.fit import Fit, Method, least_bytes
from bayes_itr.scores import observed
from bayes_itr.scores.censoring import MOST_WEIGHT
from bayes_itr.study import memory
from bayes_itr.study.limits import SMALLER_STUDY, within_memory
from bayes_itr.study.outcomes import Survival
from bayes_itr.study.study import Study

type Methods = Mapping[Any, Method[Any]]

# At its peak a refit holds about this many times the least that it must. By default all together hold this much.
_PEAK, _MOST_BYTES = 2, 3_000_000_000
_CURVE_DRAWS = 20


@dataclass(frozen=True)
class Failure:
    fold: int  # the one that it was to score, counted from 1
    patients: int  # that it was to learn from
    error: InputError | ConvergenceError

    def __str__(self) -> str:
        return f"the refit to {self.patients:,} patients, for fold {self.fold}: {self.error}"


class Scored(NamedTuple):
    """One split's patients, by the names of the methods."""

    yardstick: HeldOut  # with the best single arm as its rule, which stands in for a method that fails
    rules: dict[Any, HeldOut]
    failures: dict[Any, Failure]
    has_model: bool  # else the yardstick is the arms' plain means


def score_all(
    study: Study, tasks: Sequence[tuple[Split, Methods]], seed: int, workers: Workers, progress: bool
) -> list[Scored]:
    seeded = [(*task, seed) for task in tasks]
    with affordable(study, tasks[0][1], workers) as workers:
        return run_all(score, study.anonymous(), seeded, workers, "Refitting", progress)


@contextmanager
def affordable(study: Study, methods: Methods, workers: Workers) -> Iterator[Workers]:
    """No more workers than there is memory for, nor by default than need a few GB. Refuses if not even one fits."""
    if isinstance(workers, str):
        yield workers
        return
    models = [
        one.model(study) if isinstance(one, Simplified) else one for one in _with_yardstick(study, methods).values()
    ]
    fits = [least_bytes(one.for_refits() if isinstance(one, BayesianMethod) else one, study) for one in models]
    # A refit has its own copy of the values, and learns from nine tenths of the patients, or a little fewer.
    size = study.values.nbytes + int(0.85 * max(fits))
    most = max(1, memory.room().size // (_PEAK * size))
    if workers is None:
        most = min(most, max(2, _MOST_BYTES // (_PEAK * size)))
    with within_memory(size, f"Refitting to {study.size_in_words}", SMALLER_STUDY):
        yield most if most < thread_count(workers, get_default_worker_count()) else workers


def _with_yardstick(study: Study, methods: Methods) -> Methods:
    """All rules are scored with one outcome model, so that their scores differ only where their choices do."""
    has_model = any(isinstance(method, BayesianMethod | Simplified) for method in methods.values())
    return methods if has_model else {**methods, object(): default_method(study.outcome)}


def failures_of(name: Any, scored: Sequence[Scored]) -> list[Failure]:
    return [one.failures[name] for one in scored if name in one.failures]


def require_some_fit(name: Any, by_fold: Sequence[Scored], subject: str) -> None:
    if len(failures := failures_of(name, by_fold)) == len(by_fold):
        error = failures[0].error
        raise type(error)(f"{subject} could not be learned in any of the folds. {error}")


def score(study: Study, split: Split, methods: Methods, seed: int) -> Scored:
    """Nothing of the scored patients reaches a fit, the censoring model or the choice of the best arm."""
    training, values = study.subset(split.learn), study.values.take(split.score, axis=1)
    fits, means, failures = {}, {}, {}
    models: dict[BayesianMethod, BayesianFit] = {}
    seed = int(np.random.SeedSequence([seed, 3, *split.key]).generate_state(1)[0])
    for name, method in _with_yardstick(study, methods).items():
        try:
            fitted = refit(method, training, seed, models)
            fits[name], means[name] = fitted, fitted.mean_outcomes(fitted.own_values(values)).T
        except (InputError, ConvergenceError) as error:
            # Without its traceback, which would keep the fit's memory.
            failures[name] = Failure(split.fold + 1, len(training), type(error)(str(error)))
    known = {fits[name]: means[name] for name in fits}
    expected = [known[model] if model in known else model.mean_outcomes(values).T for model in models.values()]
    yardstick = _yardstick(study, split, training, list(models.values()), expected)
    rules = {
        name: with_rule(yardstick, study, means[name], fits[name].is_on_outcomes_scale) if name in fits else yardstick
        for name in methods
    }
    return Scored(yardstick, rules, {name: failures[name] for name in methods if name in failures}, bool(models))


def refit(method: Method[Any], study: Study, seed: int, models: dict[BayesianMethod, BayesianFit] | None = None) -> Fit:
    """`models` gathers the Bayesian fits to these patients, so that a model and its short rule share one."""
    if not study.outcome.varies(study.y, study.seen):
        raise InputError("These patients' outcomes are all alike, so no rule can be learned from them.")
    model = method.model(study) if isinstance(method, Simplified) else method
    if not isinstance(model, BayesianMethod):
        return method.fit(study, seed, False)
    models = {} if models is None else models
    if model not in models:
        models[model] = model.refit(study, seed)
    return method.shortened(models[model]) if isinstance(method, Simplified) else models[model]


def with_rule(held: HeldOut, study: Study, means: np.ndarray, is_on_scale: bool) -> HeldOut:
    """With the rule that follows from a fit's (patient, arm) of expected outcomes."""
    predicted = study.outcome.sign * means
    chosen = choose((predicted - held.costs).T, study.question.control)
    return replace(held, chosen=chosen, predicted=predicted, is_on_scale=np.full(len(held), is_on_scale))


def _yardstick(
    study: Study, split: Split, training: Study, models: list[BayesianFit], means: list[np.ndarray]
) -> HeldOut:
    rows, sign, costs = split.score, study.outcome.sign, study.question.costs()
    if models:
        fitted = np.mean([model.mean_outcomes(training.values) for model in models], axis=0)
        expected = np.mean(means, axis=0)
    else:
        fitted = np.tile(observed.arm_means(training)[:, None], len(training))
        expected = np.tile(fitted[:, 0], (len(rows), 1))
    known, weights = observed.weighted_outcomes(training)
    residuals = known - fitted[training.arm, np.arange(len(training))]
    if training.cohort is not None:
        expected = expected + training.cohort.left_in(weights * residuals, study.values.take(rows, axis=1))
    arm_means = sign * fitted.mean(axis=1)
    best = np.full(len(rows), choose(arm_means - costs, study.question.control))
    outcome, weight, completed = _outcomes(study, rows, training, models)
    chances, is_clipped = _chances(study, split, training)
    return HeldOut(
        patient=rows,
        fold=np.full(len(rows), split.fold),
        arm=study.arm[rows],
        chances=chances,
        is_clipped=is_clipped,
        costs=np.tile(costs, (len(rows), 1)),
        outcome=sign * outcome,
        weight=weight,
        completed=sign * completed,
        expected=sign * expected,
        noise=np.full(len(rows), np.sqrt(weights @ residuals**2 / len(training))),
        best_arm=best,
        chosen=best,
        predicted=np.tile(arm_means, (len(rows), 1)),
        is_on_scale=np.ones(len(rows), dtype=bool),
    )


def _chances(study: Study, split: Split, training: Study) -> tuple[np.ndarray, np.ndarray]:
    """The scored patients' chances of each arm, and whether that of their own was raised."""
    rows = split.score
    if study.cohort is None:
        return study.probabilities[rows], np.zeros(len(rows), dtype=bool)
    # It needs no outcomes, so an early fold need not make do with the few patients before it.
    others = np.setdiff1d(np.arange(len(study)), rows)
    teacher = training if len(split.learn) >= len(others) else study.subset(others)
    chances = teacher.require_cohort().chances_of(study.values.take(rows, axis=1))
    raised = study.cohort.raised(chances)
    return raised, (raised > chances)[np.arange(len(rows)), study.arm[rows]]


def _outcomes(
    study: Study, rows: np.ndarray, training: Study, models: list[BayesianFit]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scored patients' outcomes, their censoring weights, and the stand-ins that need no weights."""
    y, seen, arm = study.y[rows], study.seen[rows], study.arm[rows]
    if not isinstance(study.outcome, Survival):
        return y, np.ones(len(rows)), y
    horizon, values = study.outcome.horizon, study.values.take(rows, axis=1)
    censoring = observed.censoring_of(training, horizon)[1]
    columns = training.encoding.transform(values, np.float32)[1:]
    thinned = [model.thinned(_CURVE_DRAWS) for model in models if isinstance(model, BayesianSurvivalFit)]

    def curves(code: int, times: np.ndarray) -> np.ndarray:
        if thinned:
            return np.mean([model.mean_curves(values[:, arm == code], code, times) for model in thinned], axis=0)
        return observed.kaplan_meier_by_arm(training)[code].at(times)

    completed = censoring.completed(columns, arm, y, seen, curves)
    return np.minimum(y, horizon), censoring.weights(columns, arm, y, seen).clip(max=MOST_WEIGHT), completed
