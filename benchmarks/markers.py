"""Coverage of a marker's intervals, and the error rates of subgroup analysis.

python benchmarks/markers.py coverage|tests|shrinkage|bands [--trials 400] [--rows 0 1 ...]
"""

import argparse

import joblib
import numpy as np
import pandas as pd
from scipy import special

import bayes_itr as bi
from bayes_itr.evaluation.subgroups.factors import read_factors
from bayes_itr.evaluation.subgroups.observed import benefit_by_subgroup, holm
from bayes_itr.scores.observed import completed_outcomes

MARKERS = {
    "KRAS's rates, 233 patients": {"n": 233, "odds": [[0.327, 0.607], [0.489, 0.37]]},
    "Rare responses, 120 patients": {"n": 120, "odds": [[0.03, 0.15], [0.03, 0.02]]},
    "Binary, adjusted for a slope of 1.5": {"odds": [[0.327, 0.607], [0.489, 0.37]], "slope": 1.5},
    "Binary, in a cohort": {"odds": [[0.327, 0.607], [0.489, 0.37]], "slope": 1, "confounding": 0.8},
    "Hazard ratios 0.5 and 1, as published": {"published": True},
    "The same, from patients": {},
    "The same, 80 patients": {"n": 80},
    "The same, adjusted for a slope of 1": {"slope": 1},
    "The same, with a frailty of SD 1.5": {"slope": 1, "frailty": 1.5},
}


def potential_outcomes(rng, n, odds=None, slope=0.0, frailty=0.0, confounding=0.0, **_):
    """Patients with both of their outcomes: `odds` has the rates on treatment, then on control, by marker."""
    marker, x = rng.binomial(1, 0.575, n), rng.standard_normal(n)
    own = slope * x + frailty * rng.standard_normal(n)
    if odds:
        treated, control = rng.binomial(1, special.expit(special.logit(odds)[:, marker] + own))
    else:
        treated, control = rng.exponential(np.exp(-own) * [1 + marker, np.ones(n)])
    arm = rng.binomial(1, special.expit(confounding * x))
    y, lost = np.where(arm, treated, control), np.inf if odds else rng.exponential(3, n)
    columns = {"marker": marker, "x": x, "arm": arm, "y": np.minimum(y, lost), "event": y <= lost}
    return pd.DataFrame(columns | {"benefits": treated > control})


def true_indices(patients):
    positive, benefits = patients.marker == 1, patients.benefits
    shares = benefits[positive], ~benefits[~positive], positive[benefits], ~positive[~benefits]
    return np.array([share.mean() for share in shares])


def assessed(patients, odds=None, slope=0.0, frailty=0.0, confounding=0.0, published=False, **_):
    outcome = bi.Survival("y", "event", event=True, horizon=0.5, better="higher")
    study = bi.Study(
        patients,
        outcome=bi.Binary("y", event=1, better="higher") if odds else outcome,
        treatment="arm",
        control=0,
        predictive=["marker"],
        design=bi.Observational(["x"], least_chance=0.001) if confounding else bi.Randomized(),
    )
    found = bi.markers.from_study(study, "marker", 1, adjust=["x"] * bool(slope), frailty=frailty)
    if not published:
        return found
    events = patients.groupby("marker").event.sum()
    return bi.markers.from_hazard_ratios(
        **found.strata()["effect"],
        positive_events=events[1],
        negative_events=events[0],
        prevalence=(patients.marker.sum(), len(patients)),
    )


def coverage(seed, truth, n=400, **options):
    table = assessed(potential_outcomes(np.random.default_rng(seed), n, **options), **options).summary()
    return {
        f"{kind}{index}": row[f"{kind}lower"] <= value <= row[f"{kind}upper"]
        for kind in ("", "bootstrap_")
        for (index, row), value in zip(table.iterrows(), truth, strict=True)
    }


def _interaction(x):
    """Five standard errors of the difference between one level's benefit and the other three's."""
    return 0.3 + 5 * np.sqrt(4 / len(x) * (4 + 4 / 3)) * (x.f1 == "d")


RARE = [0.9, 0.1, 0, 0]
FACTORS = {
    "Constant effect": {},
    "One interaction of five standard errors": {"effects": [_interaction]},
    "Constant effect, 200 patients": {"n": 200},
    "Constant effect, a prognostic factor": {"baseline": lambda x: 2.0 * (x.f2 == "a")},
    "Constant effect, log-normal noise, 1:2": {"allocation": [1 / 3, 2 / 3], "is_skewed": True},
    "Constant effect, three arms": {"effects": [0.3, 0.1]},
    "Binary, risks of 12% and 15%": {"kind": "binary", "baseline": -2.0},
    "Survival, 40% censored": {"kind": "survival", "censoring": 0.4},
    "Factors split 90:10, risks of 1% and 10%": {"kind": "binary", "baseline": -4.6, "effects": [2.4], "shares": RARE},
    "Factors split 90:10, log-normal noise": {"is_skewed": True, "shares": RARE},
}


def factorial(seed, n=800, is_skewed=False, shares=None, **options):
    """With 20 independent factors of four levels."""
    levels = np.random.default_rng([seed, 1]).choice(list("abcd"), (n, 20), p=shares)
    covariates = pd.DataFrame(levels, columns=[f"f{j + 1}" for j in range(20)])
    trial = bi.simulate.trial(covariates=covariates, seed=seed, **{"baseline": 0.0, "effects": [0.3]} | options)
    if is_skewed:
        trial.data["y"] = np.exp(trial.data.y - 0.3 * trial.data.arm) + 0.3 * trial.data.arm
    return trial


def tests(seed, **options):
    """As `subgroups` makes them, without the fit that they do not use."""
    study = factorial(seed, **options).study()
    outcome, none = completed_outcomes(study)[0], np.zeros((len(study.arms), len(study)))
    found = [(arm, factor.codes) for factor in read_factors(study, None)[0] for arm in study.question.others]
    p_values = np.array([benefit_by_subgroup(study, outcome, none, *one).p_value() for one in found])
    flagged = holm(p_values) < 0.05
    return {"uncorrected": (p_values < 0.05).any(), "corrected": flagged.any(), "the_first_factor": flagged[0]}


def shrinkage(seed, **options):
    trial = factorial(seed, **options)
    found = bi.subgroups(bi.fit(trial.study(), seed=seed, progress=False))
    table, patients, true = found.summary().iloc[1:], found.patients(), np.diff(trial.expected())[:, 0]
    truth = np.array([true[trial.data[factor] == level].mean() for factor, level, _ in table.index])
    return {
        "raw_error": np.mean((table.raw - truth) ** 2),
        "shrunken_error": np.mean((table.estimate - truth) ** 2),
        "raw_covers": np.mean((table.raw_lower <= truth) & (truth <= table.raw_upper)),
        "shrunken_covers": np.mean((table.lower <= truth) & (truth <= table.upper)),
        "band_covers_all": np.all((patients.lower <= true) & (true <= patients.upper)),
        "flagged": table.flagged.any(),
    }


SHAPES = {
    "No effect": {"effects": [0]},
    "0.1 + 0.5 x₂": {},
    "1 if x₂ > 0.8, else 0": {"effects": [lambda x: 1.0 * (x.x2 > 0.8)]},
    "max(x₂, 0)": {"effects": [lambda x: x.x2.clip(0)]},
    "−0.5 if |x₂| > 1.5, else 0.6": {"effects": [lambda x: 0.6 - 1.1 * (x.x2.abs() > 1.5)]},
}


def bands(seed, **options):
    trial = bi.simulate.trial(1500, 3, seed=seed, **options)
    found = bi.subgroups(bi.fit(trial.study(), seed=seed, progress=False))
    status, benefits = found.patients().status, np.diff(trial.expected())[:, 0] > 0
    wrong = np.sum(status == np.where(benefits, "no_benefit", "benefit"))
    return {"withheld": bool(found.notes), "any_wrong": wrong > 0, "wrong": wrong, "called": sum(status != "undecided")}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["coverage", "tests", "shrinkage", "bands"])
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--rows", type=int, nargs="+", help="only these scenarios, counted from 0")
    arguments = parser.parse_args()
    work = {"coverage": coverage, "tests": tests, "shrinkage": shrinkage, "bands": bands}[arguments.measure]
    scenarios = list({coverage: MARKERS, bands: SHAPES}.get(work, FACTORS).items())
    for index in arguments.rows or range(2 if work is shrinkage else len(scenarios)):
        name, options = scenarios[index]
        if work is coverage:
            population = potential_outcomes(np.random.default_rng(0), **options | {"n": 4_000_000})
            options = options | {"truth": true_indices(population)}
        seeds = range(start := 100_000 * (1 + index), start + arguments.trials)
        table = pd.DataFrame(joblib.Parallel(-1)(joblib.delayed(work)(seed, **options) for seed in seeds))
        print(f"{name}, {len(table)} trials:", *(f"{key} {mean:.4f}" for key, mean in table.mean().items()), flush=True)


if __name__ == "__main__":
    main()
