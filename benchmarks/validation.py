"""How often `validate` confirms a gain, and whether intervals hold the true one, over simulated trials.

python benchmarks/validation.py [--trials 400] [--rows 0 1 ...] [--other-intervals]
"""

import argparse
import warnings

import joblib
import numpy as np
import pandas as pd
from basis import model

import bayes_itr as bi
from bayes_itr.bayes.basis.basis import expanded

# One arm is best for everyone, so any confirmed gain is false. "share" is of the trials.
NO_GAIN = {
    "No effect": {"effects": [0]},
    "Constant effect of 0.2, prognostic slope of 2": {"baseline": lambda x: 2 * x.x1, "effects": [0.2]},
    "Effect 0.4 + 0.3 tanh x₂, which keeps its sign": {"effects": [lambda x: 0.4 + 0.3 * np.tanh(x.x2)]},
    "Three arms, constant effects of 0.1 and 0.15": {"effects": [0.1, 0.15]},
    "1:4 allocation, curved baseline": {"baseline": lambda x: 0.5 * x.x1**2, "effects": [0], "allocation": [0.2, 0.8]},
    "Binary, no effect": {"kind": "binary", "effects": [0]},
    "Survival, no effect; 50% censored, by arm and a prognostic covariate": {
        "kind": "survival",
        "distribution": "weibull",
        "baseline": lambda x: x.x1,
        "effects": [0],
        "censoring": 0.5,
        "dropout": lambda d: 0.7 * d.arm + (d.arm - 0.3) * d.x1,
    },
    "1,000 noise markers": {"covariates": 1000, "effects": [0], "share": 0.1},
    "Effect of 3 in the top 5% of x₂, none in the rest": {"effects": [lambda x: 3 * (x.x2 > 1.645)], "share": 0.5},
    "Binary, threshold 0.01; 40% of patients with risks of 1.5% and 0.3%, the rest 30% and 10%": {
        "kind": "binary",
        "covariates": 2,
        "baseline": lambda x: np.where(x.x1 < -0.25, 4.18, 0.85),
        "effects": [lambda x: np.where(x.x1 < -0.25, 1.62, 1.35)],
        "threshold": 0.01,
        "share": 0.25,
    },
    "No effect, least squares without shrinkage": {"effects": [0], "method": bi.frequentist.GLM(), "share": 0.5},
}
GAIN = {
    "Effect 0.1 + 0.5 x₂": {},
    "Effect 0.1 + 0.25 x₂": {"effects": [lambda x: 0.1 + 0.25 * x.x2]},
}


def simulated(seed, method=None, share=1, threshold=0, **options):
    trial = bi.simulate.trial(seed=seed, **options)
    study = trial.study(threshold=threshold)
    with warnings.catch_warnings(action="ignore"):
        return trial, study, bi.validate(study, method or model(study), seed, progress=False, workers=1)


def without_gain(seed, **options):
    validation = simulated(seed, **options)[2]
    return validation.confirmed, len(validation.failures) / validation.refits


def with_gain(seed, **options):
    trial, study, validation = simulated(seed, **options)
    fit = bi.fit(study, model(study), seed=seed, progress=False)
    validation.allow_for(fit)
    population = bi.simulate.trial(30_000, seed=0).data
    # The outcome is linear in the coefficients, so their mean gives the rule without scoring every draw.
    columns = expanded(fit.encoding.transform(study.covariates.read(population)), None, fit.basis)
    means = fit.layout.predictor(columns, fit.draws.coefficients.mean(axis=(0, 1))[None])[..., 0]
    truth = trial.gain(means.argmax(axis=0), population)
    attainable = trial.gain(trial.expected(population).argmax(axis=1), population)
    bound = max(fit.attainable_gain(), fit.under_other_prior(1).attainable_gain())
    posterior, held_out = fit.gains().loc["best_arm"], validation.theta.loc["best_arm"]
    return {
        "Confirmed": validation.confirmed,
        "Confirmed or suggested": validation.confirmed or fit.suggests_gain,
        "Posterior interval covers": posterior["lower"] <= truth <= posterior["upper"],
        "Out-of-sample interval covers": held_out["lower"] <= truth <= held_out["upper"],
        "`gain_still_possible` covers": attainable <= bound,
        "The same, in `not_shown` trials": np.nan if validation.confirmed or fit.suggests_gain else attainable <= bound,
        "Mean true gain of the rule": truth,
        "Mean posterior estimate": posterior["mean"],
        "Mean out-of-sample estimate": held_out["estimate"],
        "Mean width, posterior": posterior["upper"] - posterior["lower"],
        "Mean width, out of sample": held_out["upper"] - held_out["lower"],
    }


def other_intervals(seed):
    """With no effect, every benefit and every difference between rules is 0."""
    _, study, validation = simulated(seed, effects=[0])
    methods = {"default": model(study), "least squares": bi.frequentist.GLM()}
    tables = {
        "Paired difference": bi.compare(study, methods, seed, progress=False, workers=1).pairs,
        "Calibration groups": validation.calibration(),
        "Gain by share": validation.gain_by_share().iloc[1:],
    }
    return {name: ((table.lower <= 0) & (table.upper >= 0)).mean() for name, table in tables.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--rows", type=int, nargs="+", help="only these scenarios, counted from 0")
    parser.add_argument("--other-intervals", action="store_true", help="the coverage of compare and calibration")
    arguments, scenarios = parser.parse_args(), list((NO_GAIN | GAIN).items())
    if arguments.other_intervals:
        rows = joblib.Parallel(-1)(map(joblib.delayed(other_intervals), range(200_000, 200_000 + arguments.trials)))
        return print(pd.DataFrame(rows).mean().round(3))
    for index in arguments.rows or range(len(scenarios)):
        name, options = scenarios[index]
        seeds = 10_000 * (20 + index) + np.arange(int(arguments.trials * options.get("share", 1)))
        work = joblib.delayed(with_gain if name in GAIN else without_gain)
        rows = joblib.Parallel(-1)(work(int(seed), **options) for seed in seeds)
        if name in GAIN:
            print(f"{name}, {len(rows)} trials\n{pd.DataFrame(rows).astype(float).mean().round(4)}", flush=True)
        else:
            confirmed, failed = np.mean(rows, axis=0)
            print(f"| {name} | {len(rows)} | {confirmed:.2%} | {failed:.3%} of refits failed |", flush=True)


if __name__ == "__main__":
    main()
