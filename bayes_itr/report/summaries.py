"""The parts of an analysis as plain data, for results.json and the page."""

import math
import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.evaluation.comparison import Comparison
from bayes_itr.evaluation.model_checks import ModelChecks
from bayes_itr.evaluation.modifier_curves import FEW_VALUES, modifier_curve
from bayes_itr.evaluation.overlap import OverlapChecks
from bayes_itr.evaluation.subgroups.factors import drop_small_subgroups
from bayes_itr.evaluation.subgroups.forest import Subgroups
from bayes_itr.evaluation.validation import Validation
from bayes_itr.frequentist.choices import ChoiceFit
from bayes_itr.markers.curves import Curve
from bayes_itr.markers.performance import Performance
from bayes_itr.rules.fit import BenefitFit, Fit, OutcomeFit
from bayes_itr.rules.short.rule import ShortRule
from bayes_itr.scores import observed
from bayes_itr.scores.bounds import Bounds
from bayes_itr.study.cohort.regions import Region
from bayes_itr.study.disclosure import MIN_GROUP_SIZE, find_rare_values
from bayes_itr.study.encoding import MISSING, NUMBER
from bayes_itr.study.naming import Naming
from bayes_itr.study.study import Study

LEADING_MODIFIERS, _CURVES, _CURVE_DRAWS = 8, 4, 1000
_TERMS, _BINS = 10, 25
# A patient's arm is a close call if it is less likely than this to be their best.
CLOSE = 0.8


def by_arm(study: Study, values: Any) -> dict[str, Any]:
    return dict(zip(map(str, study.arms), np.asarray(values).tolist(), strict=True))


def of_patients(study: Study, recommendations: pd.DataFrame) -> dict[str, Any]:
    given = [recommendations["arm"] == arm for arm in study.arms]
    is_close = recommendations["probability_best"] < CLOSE
    return {
        "patients": len(study),
        "allocation": by_arm(study, [own.sum() for own in given]),
        "arm_sizes": by_arm(study, np.bincount(study.arm)),
        "observed": by_arm(study, observed.arm_means(study)),
        "near_the_line": int(is_close.sum()),
        "near_the_line_by_arm": by_arm(study, [(own & is_close).sum() for own in given]),
    }


def gain_before_thresholds(fit: BayesianFit) -> float:
    """The rule's mean benefit over the best single arm, in the outcome alone."""
    value, costs = fit.value(), fit.question.costs()
    spent = value.allocation @ costs / value.allocation.sum() - costs[value.best_arm]
    return float(value.gains[value.best_arm].mean() + spent)


def of_modifiers(fit: BayesianFit, table: pd.DataFrame) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    study = fit.study_for("a report")
    varying = table[table["per"] != "(does not vary)"]
    for name, row in varying.drop_duplicates("group").iterrows():
        if len(found) == LEADING_MODIFIERS:
            break
        index = study.covariates.names.index(name)
        rare_values, can_compare_values = _inspect_values(study, index)
        is_missing = np.isnan(study.values[index])
        can_compare_missing = min(is_missing.sum(), (~is_missing).sum()) >= MIN_GROUP_SIZE
        if not (can_compare_missing if row["per"] == "missing vs recorded" else can_compare_values):
            continue
        group = list(table.index[table["group"] == row["group"]])
        found.append(row.drop("group").to_dict() | {"covariates": [*map(str, group)], "arm": str(row["arm"])})
        if len(found) <= _CURVES and can_compare_values:
            curve = modifier_curve(fit, name, group)
            found[-1]["curve"] = _records(curve[~curve.index.isin(rare_values, level="value")])
    return found


def _inspect_values(study: Study, index: int) -> tuple[list[Any], bool]:
    """Return a covariate's rare levels, and whether a comparison of its values can do without them."""
    values, levels = study.values[index], study.covariates.levels[index]
    distinct_count = len(np.unique(values[~np.isnan(values)]))
    if levels is None and distinct_count > FEW_VALUES:
        return [], True
    rare_values = find_rare_values(values).tolist()
    labels = [levels[int(code)] for code in rare_values] if levels else rare_values
    return labels, distinct_count - len(rare_values) >= 2


def of_short_rule(short: ShortRule, comparison: Comparison) -> dict[str, Any]:
    titled, question = copy(short), short.question
    titled.question = replace(question, naming=Naming(arms=by_arm(short.study_for("a report"), question.arm_titles)))
    return {
        "lines": str(titled).splitlines(),
        "covariates": [*map(str, short.covariates)],
        "kept": short.kept,
        "agreement": float(np.mean(short.choices() == short.full.choices())),
        "held_out": list(of_comparison(comparison).values())[1],
    }


def of_other_settings(fit: BayesianFit) -> dict[str, Any]:
    """The best rule at other thresholds, and at each capacity of the arm besides control that it gives most."""
    question, allocation, some = fit.question, fit.value().allocation, fit.thinned(_CURVE_DRAWS)
    arm = max(question.others, key=lambda other: allocation[other])
    found: dict[str, Any] = {"by_threshold": _settings(some.gains_by_threshold()), "by_capacity": None}
    # Or not even the smallest capacity would bind.
    if allocation[arm] > 0.1 * allocation.sum():
        with warnings.catch_warnings(record=True, action="always") as ties:
            rows = _settings(some.gains_by_capacity(question.arms[arm]))
        found["by_capacity"] = {"arm": str(question.arms[arm]), "rows": rows, "has_ties": bool(ties)}
    return found


def _settings(table: pd.DataFrame) -> list[dict[str, Any]]:
    """With the arms' shares together."""
    shares = [name for name in table if name.startswith("share[")]
    return [
        {key: value for key, value in row.items() if key not in shares}
        | {"shares": {name[len("share[") : -1]: row[name] for name in shares}}
        for row in _records(table)
    ]


def of_twin(twin: Fit, fit: Fit, study: Study) -> dict[str, Any]:
    chosen, question = twin.choices(), twin.question
    summary: dict[str, Any] = {
        "allocation": by_arm(study, np.bincount(chosen, minlength=len(study.arms))),
        "agreement": float(np.mean(chosen == fit.choices())),
        "notes": twin.notes,
    }
    if isinstance(twin, ChoiceFit):
        masked = copy(twin)
        masked.encoding = twin.encoding.masked
        summary["rule"] = str(masked).splitlines()
    if isinstance(twin, BenefitFit) and twin.is_on_outcomes_scale:
        means = twin.mean_outcomes(study.comparable.values).mean(axis=1)
        benefits = question.outcome.sign * (means - means[question.control])
        benefits = Bounds.for_difference(question.outcome).mask_estimates(benefits)
        benefits = np.where(np.isnan(benefits), None, benefits)  # type: ignore[call-overload]
        summary["arm_benefits"] = {str(study.arms[arm]): benefits[arm] for arm in question.others}
        if isinstance(twin, OutcomeFit):
            summary["arms"] = by_arm(study, means)
    return summary


def _suppress_small_groups(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with NaN for the estimates of each row that has too few `patients`."""
    suppressed = table.copy()
    estimates = table.select_dtypes(float).columns.drop("patients", errors="ignore")
    suppressed.loc[table["patients"] < MIN_GROUP_SIZE, estimates] = np.nan
    return suppressed


def of_validation(validation: Validation) -> dict[str, Any]:
    calibration = _suppress_small_groups(validation.calibration())
    return {
        "confirmed": validation.confirmed,
        "z": validation.z,
        "obstacle": validation.obstacle,
        "theta": _rows(validation.theta),
        "arm_benefits": _rows(validation.arm_benefits()),
        "values": _rows(validation.values()),
        "calibration": {str(arm): list(rows.values()) for arm, rows in _by_arm(calibration).items()},
        "measures": _by_arm(validation.measures()),
        "by_preference": _records(_suppress_small_groups(validation.by_preference())),
        "gain_by_share": list(_rows(validation.gain_by_share().reset_index()).values()),
        "refits": validation.refits,
        "failures": list(map(str, validation.failures)),
    }


def of_comparison(comparison: Comparison) -> dict[str, Any]:
    rows = _rows(comparison.table)
    return {name: row | {"failures": list(map(str, comparison.failures[name]))} for name, row in rows.items()}


def of_checks(checks: ModelChecks) -> dict[str, Any]:
    found = {"predictive": _rows(checks.predictive), "misfits": checks.misfits, "priors": _rows(checks.priors)}
    if (loo := checks.loo) is None or not math.isfinite(loo.elpd + loo.se + loo.p):
        return found | {"loo": None}
    left_out = {"patients": loo.n_data_points, "elpd": loo.elpd, "se": loo.se, "effective_parameters": loo.p}
    return found | {"loo": left_out | {"unreliable": int((loo.pareto_k > loo.good_k).sum())}}


def least_alike(checks: OverlapChecks, study: Study) -> list[Any]:
    """The covariates in which a cohort's arms differ most."""
    columns = {term: column for column, term in enumerate(study.encoding.column_names)}
    return [study.encoding.covariate_of(columns[term]) for term in checks.balance.index.unique("term")[:_TERMS]]


def term_names(study: Study) -> dict[str, str]:
    """The encoding's columns as readers see them."""
    encoding, covariates, found = study.encoding, study.encoding.masked.covariates, {}
    for name, term in zip(encoding.column_names, encoding.first_terms, strict=True):
        source, level = encoding.source[term], encoding.level[term]
        label, levels = study.question.naming.label(covariates.names[source]), covariates.levels[source] or []
        found[name] = label if level == NUMBER else f"{label}: {'missing' if level == MISSING else levels[level]}"
    return found


def _in_words(region: Region, study: Study) -> str:
    names = [str(study.encoding.covariate_of(one.column - 1)) for one in region.conditions]
    return " and ".join(
        one.wording.replace(name, study.question.naming.with_unit(name), 1)
        for one, name in zip(region.conditions, names, strict=True)
    )


def of_overlap(checks: OverlapChecks, study: Study) -> dict[str, Any]:
    cohort, arms, balance = study.require_cohort(), [str(arm) for arm in study.arms], checks.balance
    encoding = study.encoding
    rare_terms = [encoding.term_names[term] for term in np.flatnonzero(encoding.is_rare)]
    balance = balance[~balance.index.isin(rare_terms, level="term")]
    is_small_region = checks.regions["patients"] < MIN_GROUP_SIZE
    # Those that differed most, and the one that still does.
    shown = np.union1d(np.arange(min(_TERMS, len(balance))), balance["after"].abs().to_numpy().argsort()[-1:])
    regions = [_in_words(one, study) for one in (study.overlap.regions if study.overlap else ())]
    rows = balance.iloc[shown].reset_index().astype({"arm": str})
    return {
        "confounders": [str(study.covariates.names[j]) for j in cohort.confounders],
        "use": cohort.design.use,
        "propensity_model": "logistic" if (model := cohort.design.propensity) is None else type(model).__name__,
        "no_overlap": int(checks.no_overlap.sum()),
        "regions": checks.regions.assign(name=regions)[~is_small_region].astype({"arm": str}).to_dict("records"),
        "in_small_regions": int(checks.regions["patients"][is_small_region].sum()),
        "by_propensity_alone": int(checks.no_overlap.sum() - checks.regions["patients"].sum()),
        "least_chances": dict(zip(arms, cohort.least_chances.tolist(), strict=True)),
        "arms": _rows(checks.arms),
        "propensity": {
            of: {
                got: np.histogram(chances[study.arm == code], _BINS, (0, 1))[0].tolist()
                for code, got in enumerate(arms)
            }
            for of, chances in zip(arms, checks.propensity.to_numpy().clip(0, 1).T, strict=True)
        },
        "balance": rows.assign(name=rows["term"].map(term_names(study))).to_dict("records"),
        "largest_after": float(checks.balance["after"].abs().to_numpy().max(initial=0)),
    }


def of_subgroups(subgroups: Subgroups) -> dict[str, Any]:
    summary, tests = drop_small_subgroups(subgroups.summary()), subgroups.tests()
    return {
        "patients": subgroups.counts(),
        "benefits": _records(summary.drop(columns=tests.columns)),
        "tests": _records(tests[tests.index.isin(summary.index.unique("factor"), level="factor")]),
        "notes": subgroups.notes,
    }


def of_marker(performance: Performance, curves: Sequence[Curve] = ()) -> dict[str, Any]:
    return {
        "description": performance.description,
        "prevalence": performance.prevalence,
        "effect_name": performance.effect_name,
        "strata": _rows(performance.strata()),
        "indices": _rows(performance.summary()),
        "probability_informative": performance.probability_informative,
        "bounds": _rows(performance.bounds()),
        "monotone": None if performance.against_monotone else _rows(performance.monotone()),
        "against_monotone": performance.against_monotone,
        "curves": {curve.name: _records(curve.summary()) for curve in curves},
        "notes": list(dict.fromkeys([*performance.notes, *(note for curve in curves for note in curve.notes)])),
    }


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """With labels as text, and None as in `_rows`."""
    flat = table.reset_index().astype(dict.fromkeys({"factor", "arm"} & set(table.index.names), str))
    return flat.astype(object).where(flat.notna(), None).to_dict("records")


def _rows(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """With None for what could not be estimated, since JSON has no NaN."""
    return table.astype(object).where(table.abs() < math.inf, None).rename(index=str).to_dict("index")


def _by_arm(table: pd.DataFrame) -> dict[str, dict[str, dict[str, Any]]]:
    return {str(arm): _rows(rows.droplevel("arm")) for arm, rows in table.groupby("arm", sort=False)}
