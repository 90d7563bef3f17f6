"""Reasons to doubt a result, in the words that stand beside its verdict."""

from typing import Any

import pandas as pd

from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.errors import listing
from bayes_itr.evaluation.comparison import Comparison
from bayes_itr.evaluation.overlap import OverlapChecks
from bayes_itr.evaluation.subgroups.forest import Subgroups
from bayes_itr.report.summaries import term_names
from bayes_itr.report.wording import joined, some
from bayes_itr.study.effective_sizes import SMALL_COUNT
from bayes_itr.study.naming import Naming
from bayes_itr.study.study import Study

# An arm's restricted mean may stray this many standard errors from Kaplan-Meier's.
_MISFIT = 2


def of_fit(fit: BayesianFit, modifiers: pd.DataFrame, confirmed: bool) -> list[str]:
    residuals = fit.residuals
    if residuals.spread < 0.02:
        return ["The covariates all but determine the outcome. Check that each was measured before treatment."]
    if residuals.shortfall and confirmed:
        return [
            "The observed times show clearly less gain from the rule than the model does, so go by the gain in "
            "held-out patients. A covariate's effect may change over time, which the model cannot follow."
        ]
    if residuals.shortfall and fit.gains().loc["best_arm", "lower"] > 0:
        return [
            "The observed times show clearly less gain from the rule than the model does, and the verdict allows for "
            "that. A covariate's effect may change over time, which the model cannot follow. Do not rely on this "
            "rule; A-learning does not make that assumption."
        ]
    looks_real = fit.gains().loc["best_arm", "lower"] > 0 or (modifiers["probability"] > 0.5).any()
    if residuals.understatement == 1 or not looks_real:
        return []
    return [
        "Some outcomes stray farther than the model assumes, among the patients who weigh most in the rule (above "
        f"all through {listing(map(fit.question.naming.label, modifiers.index[:1]))}). The intervals for gains and for "
        f"changes in benefit should be about {residuals.understatement:.1f} times as wide as shown, and the verdict "
        "allows for that." + " If a covariate is skewed, repeat the analysis with its logarithm." * (fit.basis is None)
    ]


def of_comparison(comparison: Comparison) -> list[str]:
    table = comparison.table
    return [
        f"The rule of another method, {name}, did clearly better than this one in held-out patients. "
        "This model may miss something that it finds."
        for name in table.index[table["lower"] > 0]
    ]


def of_subgroups(subgroups: Subgroups, fit: BayesianFit) -> list[str]:
    """Without a confirmed gain, one arm is advised for all. That may not suit a subgroup that clearly differs."""
    question, table = fit.question, subgroups.summary()
    if not table["flagged"].any():
        return []
    net = table["raw"].unstack("arm", sort=False) - pd.Series(question.threshold, question.labels)
    net[question.arms[question.control]] = 0
    rivalled = net.index[net.max(axis=1) > net[fit.best_arm]]
    flagged = set(table.index[table["flagged"]].get_level_values("factor"))
    named = [f"{question.naming.label(factor)} ({subgroup})" for factor, subgroup in rivalled if factor in flagged]
    return [
        f"The benefit clearly differs between some subgroups, and the raw results favour another arm than "
        f"{question.naming.quoted(fit.best_arm)} for {some(named, 4)}. That is not confirmed, but deserves a test."
    ] * bool(named)


def of_overlap(checks: OverlapChecks, study: Study) -> list[str]:
    balance = checks.balance[checks.balance["unbalanced"]]
    if balance.empty:
        return []
    terms = listing(dict.fromkeys(map(term_names(study).get, balance.index.unique("term"))))
    return [
        f"Even after allowing for how arms were chosen, their patients clearly differ in {terms}, by up to "
        f"{balance['after'].abs().max():.2f} standard deviations. There the results lean on the model of the outcome."
    ]


def of_arm_benefits(modelled: pd.DataFrame, robust: pd.DataFrame, naming: Naming) -> list[str]:
    """In a cohort, the model carries each arm's outcomes over to patients unlike those who got it."""
    strays = robust.index[(modelled["mean"] < robust["lower"]) | (modelled["mean"] > robust["upper"])]
    if strays.empty:
        return []
    return [
        f"The model's average benefit of {_arms(list(strays), naming)} lies outside the interval of the doubly robust "
        "estimate, which assumes less. The model may miss a bend in the benefit, so go by the "
        "doubly robust figures, which the report gives under “By a second method”."
    ]


def of_curves(checks: dict[str, Any], naming: Naming) -> list[str]:
    found, arms = [], checks["curves"]["arms"]
    if strays := [arm for arm, row in arms.items() if _strays(row)]:
        found.append(
            f"The model's curve strays from the observed one for {_arms(strays, naming)}: its mean event-free time is "
            "over two standard errors from Kaplan-Meier's. Either the model fits badly (the default, FlexibleSurvival, "
            "assumes least), or censoring depends on the covariates, which biases Kaplan-Meier's. Settle that before "
            "relying on these figures."
        )
    if quiet := [arm for arm, row in arms.items() if row["events"] < SMALL_COUNT]:
        found.append(
            f"Fewer than {SMALL_COUNT} events occurred by the horizon in {_arms(quiet, naming)}, so the results "
            "there lean on the model and its priors."
        )
    if lost := [
        arm for arm, row in arms.items() if row["followed_to_horizon"] < SMALL_COUNT and row["still_free"] > 0.2
    ]:
        found.append(
            f"Fewer than {SMALL_COUNT} patients were followed to the horizon in {_arms(lost, naming)}, though many "
            "were still free of the event. An earlier horizon would lean less on the model."
        )
    return found + checks["follow_up_notes"]


def _strays(arm: dict[str, Any]) -> bool:
    return abs(arm["model_mean"] - arm["kaplan_meier_mean"]) > _MISFIT * max(arm["kaplan_meier_se"], arm["model_se"])


def _arms(labels: list[str], naming: Naming) -> str:
    return joined([naming.quoted(label) for label in labels])
