"""Survival rules with default settings: real trials against Kaplan-Meier, and simulated ones against the truth.

python benchmarks/survival.py [real] [coverage] [regret] [--trials 200]
"""

import argparse

import joblib
import numpy as np
import pandas as pd
from basis import model

import bayes_itr as bi
from bayes_itr.scores.observed import kaplan_meier_by_arm

ACTG175 = ["age", "wtkg", "karnof", "cd40", "cd80", "hemo", "homo", "drugs", "race", "gender", "str2", "symptom"]
COLON = ["sex", "age", "obstruct", "perfor", "adhere", "nodes", "differ", "extent", "surg", "node4"]
# The curves cross, and the better arm depends on a patient's risk alone.
CROSSING = {
    "distribution": "weibull",
    "baseline": lambda x: x.x1,
    "effects": [0.2],
    "noise": [0.6, 1.3],
    "horizon": 1.5,
}
GAIN = {
    "Log-normal, effect 0.1 + 0.5 x₂; 20%": {"censoring": 0.2},
    "The same; 70%": {"censoring": 0.7},
    "Crossing Weibull curves; 20%": CROSSING | {"censoring": 0.2},
    "The same; 70% ": CROSSING | {"censoring": 0.7},
}
# One arm is best for everyone, so any suggested gain is false.
NO_GAIN = {
    "Weibull, no effect, prognostic slope of 1; 70%, by arm and covariate": {
        "distribution": "weibull",
        "baseline": lambda x: x.x1,
        "effects": [0],
        "censoring": 0.7,
        "dropout": lambda x: 0.5 * x.arm - 0.5 * x.x1,
    },
    "Weibull, constant effect of 0.2, prognostic slope of 2; 20%": {
        "distribution": "weibull",
        "baseline": lambda x: 2 * x.x1,
        "effects": [0.2],
        "censoring": 0.2,
    },
    "Log-normal markers, one prognostic in its logarithm, no effect; 20%": {
        "skewed": True,
        "baseline": lambda x: 0.7 * np.log(x.x1),
        "effects": [0],
    },
}


def real():
    print("| Trial | Model | Posterior mean less Kaplan-Meier's, by arm, in its standard errors |\n|---|---|---|")
    for name, time, status, horizon, treatment, control, covariates in [
        ("actg175", "days", "cens", 900, "arms", 0, ACTG175),
        ("colon", "time", "status", 1826.25, "rx", "Obs", COLON),
    ]:
        outcome = bi.Survival(time, status, event=1, horizon=horizon, better="higher")
        study = bi.Study(
            bi.datasets.load(name), outcome=outcome, treatment=treatment, control=control, predictive=covariates
        )
        means, errors = np.transpose([curve.restricted_mean(horizon) for curve in kaplan_meier_by_arm(study)])
        for label, method in {"Default": None, "Cox": bi.Cox(), "AFT": bi.AFT(), "Weibull": bi.AFT("weibull")}.items():
            gaps = (bi.fit(study, method, seed=1, progress=False).arm_means()["mean"] - means) / errors
            print(f"| {name} | {label} | {', '.join(f'{gap:.2f}' for gap in gaps)} |", flush=True)


def one_trial(seed, patients, true_means, skewed=False, **options):
    trial = bi.simulate.trial(covariates=population(patients, [seed, 1], skewed), kind="survival", seed=seed, **options)
    try:
        fit = bi.fit(study := trial.study(), model(study), seed=seed, progress=False)
    except bi.InputError:
        # Nobody in one arm was followed to the horizon.
        return [np.nan] * 4
    means = fit.arm_means()
    new = population(2000, [seed, 2], skewed)
    truth, chosen = trial.expected(new), fit.thinned(200).recommend(new)["arm"].to_numpy(int)
    regret = (truth.max(axis=1) - truth[np.arange(len(new)), chosen]).mean() / (np.ptp(truth, axis=1).mean() + 1e-300)
    covered = (means.lower <= true_means) & (true_means <= means.upper)
    return [*covered, fit.suggests_gain, regret]


def population(patients, seed, skewed):
    x = np.random.default_rng(seed).standard_normal((patients, 10))
    return pd.DataFrame(np.exp(x) if skewed else x, columns=[f"x{j + 1}" for j in range(10)])


def many_trials(first_seed, count, patients, options):
    everyone = population(400_000, 0, options.get("skewed"))
    stated = {name: value for name, value in options.items() if name != "skewed"}
    true_means = bi.simulate.trial(covariates=everyone, kind="survival", **stated).expected().mean(axis=0)
    jobs = (joblib.delayed(one_trial)(first_seed + seed, patients, true_means, **options) for seed in range(count))
    rows = pd.DataFrame(joblib.Parallel(-1)(jobs), columns=["control", "treated", "suggested", "regret"])
    return rows.dropna().astype(float)


def coverage(trials):
    print("| Scenario; share censored | Trials | Control covered | Treated covered | Gain suggested |")
    print("|---|---|---|---|---|")
    for index, (name, options) in enumerate((GAIN | NO_GAIN).items()):
        rows = many_trials(10_000 * index, trials, 500, options)
        print(f"| {name} | {len(rows)} |", " | ".join(f"{rate:.1%}" for rate in rows.mean()[:3]), "|", flush=True)


def regret(trials):
    sizes = 250, 1000, 4000
    print("| Scenario; share censored |", " | ".join(f"{n:,} patients" for n in sizes), "|\n|---|---|---|---|")
    for index, (name, options) in enumerate(GAIN.items()):
        means = [many_trials(10_000 * index + n, trials, n, options).regret.mean() for n in sizes]
        print(f"| {name} |", " | ".join(f"{mean:.3f}" for mean in means), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["real", "coverage", "regret"])
    parser.add_argument("--trials", type=int, default=200)
    arguments = parser.parse_args()
    parts = {
        "real": real,
        "coverage": lambda: coverage(arguments.trials),
        "regret": lambda: regret(arguments.trials // 30 + 2),
    }
    for part in arguments.parts:
        parts[part]()
