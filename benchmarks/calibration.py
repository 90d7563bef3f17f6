"""Coverage of 95% intervals, and how often a gain is suggested, over simulated trials with default settings.

python benchmarks/calibration.py [--trials 400]
"""

import argparse

import joblib
import numpy as np
import pandas as pd

import bayes_itr as bi

# One arm is best for everyone, so any suggested gain is false.
NO_GAIN = {
    "No effect": {"effects": [0]},
    "Constant effect of 0.2, prognostic slope of 2": {"baseline": lambda x: 2 * x.x1, "effects": [0.2]},
    "Effect varies, and keeps its sign": {"effects": [lambda x: 0.4 + 0.3 * np.tanh(x.x2)]},
    "Effect above a cut-off, none below": {"effects": [lambda x: 0.6 * (x.x2 > 0)]},
    "Three arms, constant effects": {"effects": [0.1, 0.15]},
    "1:4 allocation, curved baseline": {"baseline": lambda x: 0.5 * x.x1**2, "effects": [0], "allocation": [0.2, 0.8]},
    "Binary, no effect": {"kind": "binary", "effects": [0]},
    "Binary, 12% risk, constant odds ratio": {"kind": "binary", "baseline": lambda x: x.x1 - 2.3, "effects": [0.3]},
    "1,000 noise markers": {"covariates": 1000, "effects": [0], "share": 0.25},
    "Control twice as noisy, 1:3": {"effects": [0], "allocation": [0.25, 0.75], "spread": lambda d: 2 - d.arm},
    "Log-normal markers, noise grows with one": {"effects": [0], "skewed": True, "spread": lambda d: 0.5 * d.x1},
}
GAIN = {
    "Effect 0.1 + 0.5 x₂": {},
    "Binary, log odds ratio 0.2 + x₂": {"kind": "binary", "effects": [lambda x: 0.2 + x.x2]},
    "Log-normal markers, effect 0.5 − 0.3 x₂": {"skewed": True, "effects": [lambda x: 0.5 - 0.3 * x.x2]},
}


def one_trial(seed, spread=None, skewed=False, share=1, **options):
    rng = np.random.default_rng([seed, 1])

    def covariates(patients):
        x = rng.standard_normal((patients, 10))
        return pd.DataFrame(np.exp(x) if skewed else x, columns=[f"x{j + 1}" for j in range(10)])

    trial = bi.simulate.trial(seed=seed, **{"covariates": covariates(500)} | options)
    if spread:
        mean = trial.expected()[np.arange(500), trial.data.arm]
        trial.data["y"] = mean + spread(trial.data) * (trial.data.y - mean)
    study = trial.study()
    fit = bi.fit(study, seed=seed, progress=False)
    population = covariates(200_000)
    truth = bi.simulate.Trial(population, population.columns.to_list(), trial.kind, trial.baseline, trial.effects)
    means, true_means = fit.arm_means(), truth.expected().mean(axis=0)
    covered = (means.lower <= true_means) & (true_means <= means.upper)
    return [covered.mean(), covered.iloc[0], fit.suggests_gain]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--rows", type=int, nargs="+", help="only these scenarios, counted from 0")
    arguments = parser.parse_args()
    print("| Scenario | Trials | Arm means covered | Control's covered | Gain suggested |\n|---|---|---|---|---|")
    for index, (name, options) in enumerate((NO_GAIN | GAIN).items()):
        if arguments.rows and index not in arguments.rows:
            continue
        seeds = 10_000 * index + np.arange(int(arguments.trials * options.get("share", 1)))
        rows = joblib.Parallel(-1)(joblib.delayed(one_trial)(int(seed), **options) for seed in seeds)
        print(f"| {name} | {len(rows)} |", " | ".join(f"{rate:.1%}" for rate in np.mean(rows, axis=0)), "|", flush=True)


if __name__ == "__main__":
    main()
