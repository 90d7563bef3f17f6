"""`validate`: does the rule beat the best single arm in patients that it was not learned on?"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, counted, require_count
from bayes_itr.evaluation import calibration, folds
from bayes_itr.evaluation.held_out import Contrast, HeldOut
from bayes_itr.evaluation.refits import (
    Failure,
    Methods,
    Scored,
    affordable,
    failures_of,
    refit,
    require_some_fit,
    score,
    score_all,
)
from bayes_itr.evaluation.sequential import SequentialTest
from bayes_itr.fitting import checked_method, checked_seed
from bayes_itr.notebook import card
from bayes_itr.parallel import Workers, one_thread_each, run_all
from bayes_itr.progress import progress_bar
from bayes_itr.rules.comparators import COMPARATORS
from bayes_itr.rules.decisions import interval
from bayes_itr.rules.fit import Fit, Method
from bayes_itr.scores.bounds import Bounds
from bayes_itr.scores.censoring import MOST_WEIGHT
from bayes_itr.scores.values import ipwe, lucky_mean
from bayes_itr.study.cohort.checks import clipping
from bayes_itr.study.effective_sizes import describe_small_arms
from bayes_itr.study.question import Question
from bayes_itr.study.study import Study, require_study

MOST_SAMPLES = 10_000
_STRAY = 0.002


class Validation:
    """How a rule did out of sample. Made by `validate`, `validate_external` and `analyze`.

    Attributes
    ----------
    theta
        `estimate`, `lower` and `upper` of Θ against ``best_arm``, ``control`` and ``random``. Here and in every
        table, an observed estimate outside the outcome's possible range is NaN.
    z
        The test's statistic against the best arm.
    obstacle
        In words, why the gain is not confirmed; None if it is.
    failures
        The refits that failed. Their patients were scored as getting the best single arm.
    bootstrap
        Like `theta`, from cross-validation inside a bootstrap; None unless asked for.
    """

    def __init__(
        self,
        study: Study,
        held: HeldOut,
        test: SequentialTest,
        final: np.ndarray,
        scored: Sequence[Scored],
        name: Any,
        seed: int,
    ) -> None:
        self._question, self._index, self._held = study.question, study.index, held
        self._test, self.z, self._repeated = test, test.z, study.repeated
        self._judge(final)
        self._cohort = study.cohort
        self._small_arm_cautions = describe_small_arms(study)
        self.failures = failures_of(name, scored)
        self.refits, self.seed = len(scored), seed
        self._unmodelled = sum(not one.has_model and name not in one.failures for one in scored)
        self.bootstrap: pd.DataFrame | None = None

    def __repr__(self) -> str:
        estimate, lower, upper = self.theta.loc["best_arm"]
        failed = f"; {len(self.failures)} of {self.refits} refits failed" * bool(self.failures)
        return (
            f"<Validation: {'confirmed' if self.confirmed else 'not confirmed'}; "
            f"Θ against the best arm {estimate:.3g} ({lower:.3g} to {upper:.3g}){failed}>"
        )

    def _repr_html_(self) -> str:
        facts = {
            "Gain over the best arm": "confirmed" if self.confirmed else f"not confirmed: {self.obstacle}",
            "Refits": self.refits,
        }
        tables = {"The rule's gain, Θ, in held-out patients": self.theta}
        if self.bootstrap is not None:
            tables["The same by the bootstrap"] = self.bootstrap
        return card(
            f"A validation in {counted(len(self._held), 'patient')}",
            facts | ({"Notes": " ".join(self.notes)} if self.notes else {}),
            tables,
        )

    @property
    def confirmed(self) -> bool:
        """Whether the rule beat the best single arm, by a one-sided test at 2.5%."""
        return self.obstacle is None

    def _judge(self, final: np.ndarray) -> None:
        limits = self._test.limits(self._held, final)
        if self._repeated:
            limits["some patients seem to have several rows"] = 0.0
        self.theta = _restrict_gains(self._test.theta(self._held, min(limits.values())), self._question)
        self.obstacle = next((reason for reason, limit in limits.items() if limit <= 0), None)

    def allow_for(self, fit: Fit) -> None:
        """Withdraw a confirmation if this fit's rule, which may differ a little from the refit's, would not get it."""
        if self.confirmed and min(self._test.limits(self._held, final := fit.choices()).values()) <= 0:
            self._judge(final)

    @property
    def notes(self) -> list[str]:
        return self._notes(0)

    @property
    def cautions(self) -> list[str]:
        """The notes, less those on weights that were capped for only a stray patient or two in a thousand."""
        return self._notes(_STRAY * len(self._held))

    def _notes(self, few: float) -> list[str]:
        notes = list(self._small_arm_cautions)
        if self.failures:
            notes.append(
                f"{len(self.failures)} of {counted(self.refits, 'refit')} failed, and the patients to be scored by "
                f"those count as getting the best single arm. The first was {self.failures[0]}"
            )
        if self._unmodelled:
            notes.append(
                f"The outcome model that takes noise out of the scores failed in {self._unmodelled} of "
                f"{counted(self.refits, 'refit')}. The arms' plain means stand in for it there."
            )
        if (capped := int((self._held.weight >= MOST_WEIGHT).sum())) > few:
            notes.append(
                f"The censoring weight of {counted(capped, 'patient')} was capped at {MOST_WEIGHT}, since few like "
                "them were followed as long. For those the validation leans on the model. "
                "An earlier horizon avoids that."
            )
        if self._cohort is not None and (clipped := int(self._held.is_clipped.sum())) > few:
            notes.append(f"In the validation, {clipping(clipped, self._cohort)}")
        return notes

    def recommendations(self) -> pd.Series:
        """Each patient's arm, by a rule that was not learned on them."""
        return pd.Series(self._question.labels.to_numpy()[self._held.choices()], self._index, name="arm")

    def prefers(self, arm: int, study: Study) -> np.ndarray:
        """Whether each patient's rule, not learned on them, prefers the arm at this position to control."""
        held, order = self._held, np.argsort(self._held.patient)
        is_same = study.question == self._question and study.index.equals(self._index)
        if not (is_same and np.array_equal(held.arm[order], study.arm)):
            raise InputError("This validation is of another study: the patients or the question differ.")
        net = (held.predicted - held.costs)[order]
        return net[:, arm] > net[:, self._question.control]

    def values(self) -> pd.DataFrame:
        """The mean outcome under the rule and each comparator, before thresholds, by three estimators.

        The best arm here is the one that did best in all patients.
        """
        held = self._held
        seen = held.outcome, held.weight, held.arm, held.chances

        def of(rule: Any) -> list[float]:
            return [lucky_mean(*seen, rule), held.at(ipwe(*seen), rule).mean(), held.at(held.scores, rule).mean()]

        arms = [of(arm) for arm in range(len(self._question.arms))]
        control = self._question.control
        rows = [of(held.chosen), arms[held.leading_arm(control)], arms[control], np.mean(arms, axis=0)]
        outcome = self._question.outcome
        table = Bounds.for_mean(outcome).mask_estimates(outcome.sign * np.array(rows))
        return pd.DataFrame(table, ["rule", *COMPARATORS], ["lucky", "ipwe", "aipwe"])

    def arm_benefits(self) -> pd.DataFrame:
        """The doubly robust average benefit of each other arm over control, with its standard error and interval."""
        held, question = self._held, self._question
        rows = []
        for arm in question.others:
            coefficients = held.encode_rule(arm) - held.encode_rule(question.control)
            rows.append(held.estimate_contrast((coefficients * held.scores).sum(axis=1), coefficients))
        table = pd.DataFrame(rows, question.labels[question.others], Contrast._fields)
        return Bounds.for_difference(question.outcome).restrict_table(table, "estimate")

    def calibration(self, groups: int = 5) -> pd.DataFrame:
        """Each arm's predicted and observed benefit over control, in groups from least predicted benefit to most.

        Here and in the next three tables, predictions are NaN for a method whose benefits are on another scale.
        """
        require_count("groups", groups, 1)
        return calibration.by_group(self._held, self._question, groups)

    def by_preference(self) -> pd.DataFrame:
        """As `calibration`, in the patients for whom each arm is preferred to control, and in the others."""
        return calibration.by_preference(self._held, self._question)

    def measures(self) -> pd.DataFrame:
        """The measures of Janes et al. for each arm against control, from the model and from the outcomes."""
        return calibration.measures(self._held, self._question)

    def gain_by_share(self) -> pd.DataFrame:
        """The gain over control if only a share of patients is treated, those of highest predicted benefit first."""
        return calibration.gain_by_share(self._held, self._question)


def _restrict_gains(gains: pd.DataFrame, question: Question) -> pd.DataFrame:
    return Bounds.for_difference(question.outcome, question.threshold).restrict_table(gains, "estimate")


def validate(
    study: Study,
    method: Method[Any] | None = None,
    seed: int | None = None,
    progress: bool = True,
    workers: Workers = None,
    *,
    bootstrap: int = 0,
) -> Validation:
    """Test a method's rule on patients that it was not learned on. The default method is that of `fit`.

    Parameters
    ----------
    workers
        How many refits run at once (default: one for each core), or the address of a Dask scheduler.
        It does not change the result.
    bootstrap
        How many bootstrap samples to cross-validate as well, at ten refits each. They do not change the test.
    """
    require_study(study)
    study, method, seed = study.comparable, checked_method(method, study), checked_seed(seed)
    require_count("bootstrap", bootstrap, 0)
    if bootstrap and not 20 <= bootstrap <= MOST_SAMPLES:
        raise InputError(f"bootstrap must be 0, or from 20 to {MOST_SAMPLES:,} samples, not {bootstrap:,}.")
    validation, _ = validate_first(study, {"rule": method}, seed, progress, workers)
    if bootstrap:
        _add_bootstrap(validation, study, {"rule": method}, bootstrap, progress, workers)
    warn_of([*study.cautions, *validation.notes])
    return validation


def validate_first(
    study: Study, methods: Methods, seed: int, progress: bool, workers: Workers
) -> tuple[Validation, list[Scored]]:
    """The validation of the first method, and the K folds with every method's rule."""
    name = next(iter(methods))
    # This refit stays here even if the rest go to a cluster. Those that stay too are refused before it, if at all.
    here = {name: methods[name]} if isinstance(workers, str) else methods
    with affordable(study, here, 1), progress_bar("Refitting to all patients", None, progress), one_thread_each():
        final = refit(methods[name], study, seed).choices()
    k_fold = folds.k_fold(study.arm, seed)
    orders = [folds.sequential(study.arm, seed, order) for order in range(folds.ORDERS)]
    # The first order's last step is the last of the K folds. Long refits go first, so that no worker ends alone.
    tasks = {split.key: (split, methods) for split in k_fold}
    for split in sorted((split for order in orders for split in order), key=lambda split: -split.fold):
        tasks.setdefault(split.key, (split, {name: methods[name]}))
    scored = dict(zip(tasks, score_all(study, list(tasks.values()), seed, workers, progress), strict=True))
    by_fold = [scored[split.key] for split in k_fold]
    require_some_fit(name, by_fold, "The rule")

    def joined(splits: Sequence[folds.Split]) -> HeldOut:
        return HeldOut.joined([scored[split.key].rules[name] for split in splits])

    test = SequentialTest([joined(order) for order in orders], study.question.control, len(study))
    return Validation(study, joined(k_fold), test, final, list(scored.values()), name, seed), by_fold


def warn_of(notes: Sequence[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=3)


def _add_bootstrap(
    validation: Validation, study: Study, methods: Methods, samples: int, progress: bool, workers: Workers
) -> None:
    """The review's section 6.2, with folds by original patient."""
    tasks = [(methods, validation.seed, sample) for sample in range(samples)]
    with affordable(study, methods, workers) as workers:
        found = run_all(_one_sample, study.anonymous(), tasks, workers, "Bootstrapping", progress)
    gains = np.array([gain for gain, _, _ in found]).T
    columns = dict(zip(validation.theta.columns, (gains.mean(axis=1), *interval(gains)), strict=True))
    validation.bootstrap = _restrict_gains(pd.DataFrame(columns, validation.theta.index), study.question)
    validation.failures += [failure for _, failures, _ in found for failure in failures]
    validation.refits += sum(count for _, _, count in found)


def _one_sample(study: Study, methods: Methods, seed: int, sample: int) -> tuple[list[float], list[Failure], int]:
    scored = [score(study, split, methods, seed) for split in folds.resampled(study.arm, seed, sample)]
    held = HeldOut.joined([rule for one in scored for rule in one.rules.values()])
    return (
        held.theta(study.question.control),
        [failure for one in scored for failure in one.failures.values()],
        len(scored),
    )
