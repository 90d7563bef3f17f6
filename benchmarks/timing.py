"""Every feature's wall time, through Python and the command line, at a usual size and at ten times it.

python benchmarks/timing.py [--studies continuous binary survival cohort markers] [--only TEXT]

Python's are timed in one warm process, and each command in a new one. "markers" grows in markers, the rest in patients.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd

import bayes_itr as bi

EFFECTS = [lambda x: 0.5 * x.x2 + (x.x3 > 0.3) - 0.3]
STUDIES = {
    "continuous": {},
    "binary": {"kind": "binary"},
    "survival": {"kind": "survival"},
    "cohort": {"confounding": [lambda x: x.x1 - x.x4]},
    "markers": {},
}
OUTCOMES = {
    "continuous": 'kind = "continuous", column = "y"',
    "binary": 'kind = "binary", column = "y", event = 1',
    "survival": 'kind = "survival", time = "y", status = "event", event = 1, horizon = 1',
}
REFERENCES = ("ALearning", "ValueSearch", "WeightedClassifier", "VirtualTwins", "OutcomeWeighted", "Boosting")


def simulated(name, times, seed):
    size = (500, int(500 * times)) if name == "markers" else (int(1000 * times), 10)
    return bi.simulate.trial(*size, effects=EFFECTS, seed=seed, **STUDIES[name])


def in_python(trial, other, folder):
    study = trial.study()
    fit, second = bi.fit(study, seed=1), other.study()
    features = {
        "Study": trial.study,
        "fit": lambda: bi.fit(study, seed=1),
        "recommend": fit.recommend,
        "theta": lambda: fit.theta(threshold=0.01),
        "coefficients": fit.coefficients,
        "modifiers": fit.modifiers,
        "simplify": fit.simplify,
        "recommend(capacity=)": lambda: fit.recommend(capacity={1: 0.2}),
        "gains_by_capacity": lambda: fit.gains_by_capacity(1),
        "save, load": lambda: (fit.save(folder / "fit.nc"), bi.load(folder / "fit.nc")),
        "validate": lambda: bi.validate(study, seed=1),
        "validate_external": lambda: bi.validate_external(fit, second),
        "compare": lambda: bi.compare(study, {"default": None, "lasso": bi.frequentist.ALearning()}, seed=1),
        "check_model": lambda: bi.check_model(fit),
        "subgroups": lambda: bi.subgroups(fit, by=trial.covariates[:10]),
    }
    if trial.is_confounded:
        features["check_overlap"] = lambda: bi.check_overlap(study)
    if trial.kind != "continuous":
        features["markers.from_study"] = lambda: bi.markers.from_study(study, "x2", ">", cutoff=0, adjust=["x1", "x3"])
        features["markers.over_cutoffs"] = lambda: bi.markers.over_cutoffs(study, "x2", ">")
    regression = "Cox" if trial.kind == "survival" else "GLM"
    for name in (regression, *REFERENCES):
        features[f"frequentist.{name}"] = lambda name=name: bi.fit(study, getattr(bi.frequentist, name)(), seed=1)
    return features


def commands(trial, other, folder):
    table, plan = folder / "trial.csv", folder / "plan.toml"
    trial.data.to_csv(table, index=False, float_format="%.5g")
    lines = ['data = "trial.csv"', 'treatment = "arm"', "control = 0", 'predictive = ["x*"]']
    lines.append(f'outcome = {{ {OUTCOMES[trial.kind]}, better = "higher" }}')
    lines += ['design = { kind = "observational", confounders = ["x*"] }'] * trial.is_confounded
    plan.write_text("\n".join(lines))
    other.data.to_csv(folder / "second.csv", index=False, float_format="%.5g")
    other.data.head(1).to_csv(folder / "one.csv", index=False)
    (folder / "second.toml").write_text("\n".join(['data = "second.csv"', *lines[1:]]))
    (folder / "marker.toml").write_text("\n".join([*lines, 'markers = { column = "x2", positive = ">", cutoff = 0 }']))
    listed = {
        "init": (table, "--out", folder / "draft.toml"),
        "run": (plan, "--out", folder),
        "recommend": (folder / "fit.nc", table, "--out", folder / "new.csv"),
        "patient": (folder / "fit.nc", folder / "one.csv", "--out", folder / "page.html"),
        "validate": (folder / "fit.nc", folder / "second.toml"),
    } | ({} if trial.kind == "continuous" else {"markers": (folder / "marker.toml",)})

    def command(name):
        arguments = [sys.executable, "-m", "bayes_itr", name, *map(str, listed[name])]
        return lambda: subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)

    return {f"bayes-itr {name}": command(name) for name in listed}


def seconds(name, times, only, with_commands=True):
    found = {}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        trial, other = simulated(name, times, 7), simulated(name, times, 8)
        features = in_python(trial, other, Path(folder))
        for feature, work in (features | (commands(trial, other, Path(folder)) if with_commands else {})).items():
            start = time.perf_counter()
            try:
                if only in feature:
                    work()
                    found[feature] = time.perf_counter() - start
            except bi.InputError:
                # Some reference methods refuse thousands of markers.
                continue
    return pd.Series(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--only", default="", help="only the features whose name has this text")
    arguments = parser.parse_args()
    for name in ("binary", "survival"):
        seconds(name, 0.2, arguments.only, with_commands=False)
    for name in arguments.studies:
        table = pd.DataFrame(
            {size: seconds(name, times, arguments.only) for size, times in (("usual", 1), ("×10", 10))}
        )
        print(f"\n{name}\n{table.assign(ratio=table['×10'] / table['usual']).round(2).to_string()}", flush=True)


if __name__ == "__main__":
    main()
