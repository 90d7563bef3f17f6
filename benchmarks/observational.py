"""Bias and false claims in simulated observational studies with strong confounding and no treatment effect.

python benchmarks/observational.py bias|claims [--studies 200] [--rows 0 1 ...] [--use weighting] [--method tree]
"""

import argparse
import warnings

import joblib
import numpy as np
import pandas as pd
from basis import model

import bayes_itr as bi
from bayes_itr.scores.observed import arm_means


def few(x):
    return x.x1 + 0.7 * x.x2 - 0.7 * x.x3


def every(x):
    return 1.5 * x.sum(axis=1) / np.sqrt(x.shape[1])


def mostly_the_arm(x):
    """Confounders that shrinkage would drop: they drive the arm, and barely the outcome."""
    return 0.12 * x.iloc[:, :10].sum(axis=1) + x.x11


def points(x):
    return 0.8 * ((x.iloc[:, :5] > 0.5).sum(axis=1) - 1.5)


SCENARIOS = {
    "20 covariates, 3 confounders": {"covariates": 20, "baseline": few, "confounding": [few]},
    "20 covariates, all confounders": {"covariates": 20, "baseline": every, "confounding": [every]},
    "200 covariates, 3 confounders": {"covariates": 200, "baseline": few, "confounding": [few]},
    "200 covariates, all confounders": {"covariates": 200, "baseline": every, "confounding": [every]},
    "200 covariates, 10 that drive the arm and barely the outcome": {
        "covariates": 200,
        "baseline": mostly_the_arm,
        "confounding": [lambda x: 0.5 * x.iloc[:, :10].sum(axis=1)],
    },
    "20 covariates, curved baseline": {"covariates": 20, "baseline": lambda x: few(x) + x.x1**2, "confounding": [few]},
    "20 covariates, curved baseline and propensity": {
        "covariates": 20,
        "baseline": lambda x: x.x1**2 + x.x2,
        "confounding": [lambda x: 0.7 * (x.x1**2 - 1) + x.x2],
    },
    "20 covariates, a step in baseline and propensity": {
        "covariates": 20,
        "baseline": lambda x: 2 * (x.x1 > 0),
        "confounding": [lambda x: np.sign(x.x1)],
    },
    "20 covariates, three arms": {"covariates": 20, "baseline": few, "confounding": [few, lambda x: x.x1 - x.x4]},
    "20 covariates, binary": {"covariates": 20, "kind": "binary", "baseline": few, "confounding": [few]},
    "200 covariates, all confounders, binary": {
        "covariates": 200,
        "kind": "binary",
        "baseline": every,
        "confounding": [every],
    },
    "20 covariates, survival": {"covariates": 20, "kind": "survival", "baseline": few, "confounding": [few]},
    "20 log-normal covariates, acting by their logarithms": {
        "covariates": 20,
        "baseline": few,
        "confounding": [few],
        "recorded": np.exp,
    },
    "A log-normal covariate that drives the arm in one sex only": {
        "covariates": 6,
        "baseline": lambda x: 1.5 * x.x1,
        "confounding": [lambda x: 1.5 * x.x1 * (x.x2 > 0)],
        "recorded": lambda x: x.assign(x1=np.exp(x.x1), x2=1 * (x.x2 > 0)),
    },
    "A U-shaped baseline in a covariate that drives the sexes' arms apart": {
        "covariates": 6,
        "baseline": lambda x: x.x1**2,
        "confounding": [lambda x: x.x1 * np.sign(x.x2)],
        "recorded": lambda x: x.assign(x2=1 * (x.x2 > 0)),
    },
    "A score that counts five cut-offs": {"covariates": 10, "baseline": points, "confounding": [points]},
}
METHODS = {"default": model, "tree": lambda study: bi.frequentist.WeightedClassifier("tree")}


def simulated(seed, use, recorded=lambda x: x, **options):
    trial = bi.simulate.trial(effects=[0] * len(options["confounding"]), seed=seed, **options)
    trial.data[trial.covariates] = recorded(trial.data[trial.covariates])
    return trial.study(design=bi.Observational(trial.covariates, use=use))


def bias(seed, use, method, options):
    study = simulated(seed, use, **options)
    fit = bi.fit(study, model(study), seed=seed, progress=False)
    benefit, means = fit.arm_benefits().iloc[0], arm_means(study)
    return {
        "unadjusted": means[1] - means[0],
        "bias": benefit["mean"],
        "covers": benefit["lower"] <= 0 <= benefit["upper"],
        "suggested": fit.suggests_gain,
        "no_overlap": 1 - len(study.comparable) / len(study),
    }


def claims(seed, use, method, options):
    with warnings.catch_warnings(action="ignore"):
        validation = bi.validate(
            study := simulated(seed, use, **options), METHODS[method](study), seed, progress=False, workers=1
        )
    benefit = validation.arm_benefits().iloc[0]
    return {
        "confirmed": validation.confirmed,
        "z": validation.z,
        "bias": benefit["estimate"],
        "covers": benefit["lower"] <= 0 <= benefit["upper"],
        "failed": len(validation.failures) / validation.refits,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["bias", "claims"])
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--rows", type=int, nargs="+", help="only these scenarios, counted from 0")
    parser.add_argument("--use", default="adjusting")
    parser.add_argument("--method", choices=METHODS, default="default")
    parser.add_argument("--seed", type=int, default=0, help="added to every study's")
    arguments, scenarios = parser.parse_args(), list(SCENARIOS.items())
    work = joblib.delayed({"bias": bias, "claims": claims}[arguments.measure])
    for index in arguments.rows or range(len(scenarios)):
        name, options = scenarios[index]
        seeds = range(start := arguments.seed + 10_000 * (50 + index), start + arguments.studies)
        rows = joblib.Parallel(-1)(work(seed, arguments.use, arguments.method, options) for seed in seeds)
        table = pd.DataFrame(rows).astype(float)
        found = table.mean().to_dict() | {"se_of_bias": table["bias"].sem()}
        print(f"{name}, {len(table)} studies:", *(f"{key} {value:.4f}" for key, value in found.items()), flush=True)


if __name__ == "__main__":
    main()
