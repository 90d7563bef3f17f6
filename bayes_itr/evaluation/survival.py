"""Checks of a survival rule: its curves against Kaplan-Meier, other horizons, and the hazard-ratio rule."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from bayes_itr import frequentist
from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.bayes.survival_fit import BayesianSurvivalFit
from bayes_itr.errors import ConvergenceError
from bayes_itr.frequentist.a_learning import is_wide
from bayes_itr.frequentist.cox import CoxFit, proportional_hazards_of_arms, stepwise_hazard_ratio_rule
from bayes_itr.rules import decisions
from bayes_itr.rules.decisions import summary
from bayes_itr.rules.fit import fit_comparable
from bayes_itr.scores.observed import follow_up_notes, kaplan_meier_by_arm
from bayes_itr.study.disclosure import pool_small_groups
from bayes_itr.study.outcomes import Survival
from bayes_itr.study.study import Study
from bayes_itr.study.times import follow_up

# As shares of the study's own.
_HORIZONS = (0.5, 0.75, 1, 1.25)
_TIMES, _DRAWS, _GROUPS = 101, 400, 40


def checks(fit: BayesianSurvivalFit, whole: Study, cox: CoxFit | None) -> dict[str, Any]:
    study = whole.comparable
    return {
        "link": fit.link,
        "endings": _pool_endings(cast(Survival, study.outcome).endings(whole.data)),
        "follow_up_notes": follow_up_notes(study),
        "curves": curves_by_arm(fit, study),
        "horizons": by_horizon(fit, study),
        "hazard_ratio_rule": hazard_ratio_rule(fit, study, cox),
    }


def _pool_endings(endings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Pool rare statuses with others of their kind, event or censoring. The total of each kind is always kept."""
    pooled = []
    for is_event in dict.fromkeys(row["is_event"] for row in endings):
        labels = [row["status"] for row in endings if row["is_event"] == is_event]
        sizes = np.array([row["patients"] for row in endings if row["is_event"] == is_event])
        groups = pool_small_groups(labels, sizes) or {" or ".join(labels): np.arange(len(labels))}
        for label, indices in groups.items():
            pooled.append({"status": label, "patients": int(sizes[indices].sum()), "is_event": is_event})
    return pooled


def curves_by_arm(fit: BayesianSurvivalFit, study: Study) -> dict[str, Any]:
    """Kaplan-Meier beside the model's curve for the same patients, so that a gap between them is misfit."""
    horizon = fit.horizon
    times = np.linspace(0, min(max(_HORIZONS) * horizon, fit.reach), _TIMES)
    thinned = fit.thinned(_DRAWS)
    predictor = thinned.own_predictor()
    baseline, arms = thinned.curves.baseline(times), {}
    for arm, observed in enumerate(kaplan_meier_by_arm(study)):
        own, weights = predictor[study.arm == arm], study.weights[study.arm == arm]
        typical, shares = _in_groups(own, weights)
        z = baseline[arm, :, None] + thinned.curves.gain[arm] * typical
        curve = shares @ thinned.curves.family.survival(z)
        mean = shares @ thinned.restricted_mean(np.tile(typical, (len(study.arms), 1, 1)))[arm]
        restricted, error = observed.restricted_mean(horizon)
        lower, upper = decisions.interval(curve)
        arms[str(study.arms[arm])] = {
            "kaplan_meier": observed.at(times).tolist(),
            "mean": curve.mean(axis=1).tolist(),
            "lower": lower.tolist(),
            "upper": upper.tolist(),
            "events": int((study.seen & (study.y <= horizon))[study.arm == arm].sum()),
            "followed_to_horizon": int((study.y >= horizon)[study.arm == arm].sum()),
            "still_free": float(observed.at(np.array(horizon))),
            "kaplan_meier_mean": restricted,
            "kaplan_meier_se": error,
            "model_mean": float(mean.mean()),
            "model_se": float(mean.std()),
        }
    return {"times": times.tolist(), "arms": arms}


def _in_groups(predictor: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(group, draw) of predictors that stand for (patient, draw), and each group's share of the weight."""
    order = predictor.argsort(axis=0)
    reached = weights[order].cumsum(axis=0) / weights.sum()
    area = (np.take_along_axis(predictor, order, axis=0) * weights[order]).cumsum(axis=0) / weights.sum()
    # Narrower groups at both ends, where patients differ most.
    edges = (1 - np.cos(np.linspace(0, np.pi, _GROUPS + 1))) / 2
    totals = [np.interp(edges, np.append(0, x), np.append(0, y)) for x, y in zip(reached.T, area.T, strict=True)]
    return np.diff(totals).T / np.diff(edges)[:, None], np.diff(edges)


def by_horizon(fit: BayesianSurvivalFit, study: Study) -> list[dict[str, Any]]:
    """The rule and its gain if the horizon had been another, within every arm's follow-up."""
    rows, arms = [], [str(arm) for arm in study.arms]
    least = max(study.y[study.seen].min(), np.abs(study.question.costs()).max())
    for share in _HORIZONS:
        horizon = fit.horizon if share == 1 else float(f"{share * fit.horizon:.3g}")
        if not least < horizon <= follow_up(study.y, study.arm).min():
            continue
        row: dict[str, Any] = {"horizon": horizon, "converged": False}
        # A side fit that fails is shown as failed, and does not cost the whole analysis.
        with suppress(ConvergenceError):
            moved = fit if share == 1 else _roughly_at(horizon, fit, study)
            row |= {
                "converged": True,
                "best_arm": str(moved.best_arm),
                "allocation": dict(zip(arms, moved.value().allocation.tolist(), strict=True)),
                "agreement": float(np.mean(moved.choices() == fit.choices())),
                "theta": moved.gains().loc["best_arm"].to_dict(),
            }
        rows.append(row)
    return rows


def _roughly_at(horizon: float, fit: BayesianSurvivalFit, study: Study) -> BayesianFit:
    if not fit.method.stops_at_horizon:
        return fit.thinned(1000).at_horizon(horizon)
    other = study.with_outcome(replace(cast(Survival, study.outcome), horizon=horizon))
    return fit.method.fit_roughly(other, fit.seed, False)


def hazard_ratio_rule(fit: BayesianSurvivalFit, study: Study, cox: CoxFit | None) -> dict[str, Any]:
    """The naive rule, valued by the fitted model, and whether hazards are proportional.

    `cox` is the regression without shrinkage. Where there is none, a stepwise one gives the rule.
    """
    chosen = (
        study.question.labels.get_indexer(cox.hazard_ratio_rule(study.data))
        if cox
        else stepwise_hazard_ratio_rule(study)
    )
    value, tests = fit.value_of(chosen), {}
    with suppress(ConvergenceError):
        if np.bincount(study.arm, study.seen).all():
            table = cox.proportional_hazards() if cox else proportional_hazards_of_arms(study)
            tests = table["p_value"].dropna().to_dict()
    return {
        "model": frequentist.Cox.name if cox else "stepwise Cox regression",
        "allocation": dict(zip(map(str, study.arms), value.allocation.tolist(), strict=True)),
        "agreement": float(np.mean(chosen == fit.choices())),
        "theta": summary(value.gains[[value.best_arm]], ["best_arm"]).iloc[0].to_dict(),
        "proportional_hazards": tests,
    }


def cox_without_shrinkage(whole: Study) -> CoxFit | None:
    """None if the study has too few events for it."""
    study = whole.comparable
    per_arm = np.bincount(study.arm, study.seen)
    if is_wide(study, study.seen) or per_arm.min() <= 1 + study.encoding.n_predictive:
        return None
    with suppress(ConvergenceError):
        return fit_comparable(frequentist.Cox(), whole, 0, False)
    return None
