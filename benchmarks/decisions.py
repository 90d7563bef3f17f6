"""Regret, and the coverage of patients' benefits, beside peers, on the scenarios of scenarios.py.

    pip install "econml>=0.17" stochtree    # in an environment of their own, since EconML holds scikit-learn back
    python benchmarks/decisions.py untouched [--seeds 10] [--methods default bcf ...] [--keep results.csv]

Regret is the benefit that a rule forgoes in 1,000 new patients, as a share of the most that it could.
With --keep, runs that the file already holds are not repeated, except the default's.
"""

import argparse
import time
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scenarios import TUNING, UNTOUCHED, drawn
from scipy import special

import bayes_itr as bi
from bayes_itr.bayes.models import default_model
from bayes_itr.scores.observed import completed_outcomes

SETS = {"tuning": (TUNING, 0), "untouched": (UNTOUCHED, 500_000)}
NEW_PATIENTS = 1000


# Each method gives (draw, patient, other arm) of benefits over control. Most have one draw.
def ours(method):
    def benefits(trial, study, new, seed):
        found = bi.fit(study, method(study), seed, progress=False).benefit(new).to_numpy()
        return found.reshape(-1, *found.shape[-2:])

    return benefits


def by_pair(benefit):
    """One fit for each arm against control. A censored time is replaced by its censoring-weighted stand-in."""

    def benefits(trial, study, new, seed):
        x, y, found = trial.data[trial.covariates].to_numpy(float), completed_outcomes(study)[0], []
        for arm in range(1, len(study.arms)):
            rows = np.isin(study.arm, [0, arm])
            patients = x[rows], 1.0 * (study.arm[rows] == arm), y[rows]
            found.append(benefit(*patients, new[trial.covariates].to_numpy(float), trial, seed))
        return np.stack(found, axis=-1)

    return benefits


def least_squares(x, treated, y, new, trial, seed):
    from sklearn.linear_model import LinearRegression

    control, other = (LinearRegression().fit(x[treated == arm], y[treated == arm]).predict(new) for arm in (0, 1))
    return (other - control)[None]


def regression(trial, study, new, seed):
    if len(trial.covariates) > len(study) / 4:
        return by_pair(least_squares)(trial, study, new, seed)
    method = bi.frequentist.Cox() if trial.kind == "survival" else bi.frequentist.GLM()
    return ours(lambda _: method)(trial, study, new, seed)


def causal_forest(x, treated, y, new, trial, seed):
    from econml.dml import CausalForestDML
    from sklearn.dummy import DummyClassifier

    propensity = "auto" if trial.is_confounded else DummyClassifier()
    options = {"discrete_treatment": True, "n_estimators": 200, "n_jobs": 1, "random_state": seed}
    return CausalForestDML(model_t=propensity, **options).fit(y, treated, X=x).effect(new)[None]


def bcf(x, treated, y, new, trial, seed):
    from stochtree import BCFModel, OutcomeModel

    model, options = BCFModel(), {"random_seed": seed}
    if trial.kind == "binary":
        options["outcome_model"] = OutcomeModel(outcome="binary", link="probit")
    if not trial.is_confounded:
        options["propensity_covariate"] = "none"
    model.sample(x, treated, y, num_burnin=100, num_mcmc=300, general_params=options)
    found = model.predict(new, np.zeros(len(new)), terms=["y_hat", "cate"])
    control, effect = found["y_hat"].T, found["cate"].T
    return special.ndtr(control + effect) - special.ndtr(control) if trial.kind == "binary" else effect


OURS = {"default": ours(lambda _: None), "linear": ours(lambda study: default_model(study.outcome)())}
PEERS = {
    "regression": regression,
    "a_learning": ours(lambda _: bi.frequentist.ALearning(penalty="lasso", tuning="cv")),
    "causal_forest": by_pair(causal_forest),
    "bcf": by_pair(bcf),
}


def run(name, scenario, method, seed):
    trial, new = drawn(scenario, seed), drawn(scenario, seed + 100_000, NEW_PATIENTS).data
    threshold, start = scenario.get("threshold", 0), time.process_time()
    with warnings.catch_warnings(action="ignore"):
        draws = (OURS | PEERS)[method](trial, trial.study(threshold=threshold), new, seed)
    truth = trial.expected(new)
    truth = truth[:, 1:] - truth[:, :1]
    net, predicted = (np.pad(benefit - threshold, ((0, 0), (1, 0))) for benefit in (truth, draws.mean(axis=0)))
    forgone = net.max(axis=1) - net[np.arange(len(net)), predicted.argmax(axis=1)]
    found = {"regret": forgone.sum() / np.ptp(net, axis=1).sum(), "seconds": time.process_time() - start}
    if len(draws) > 1:
        lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
        found |= {"coverage": np.mean((lower <= truth) & (truth <= upper)), "width": np.mean(upper - lower)}
    return {"scenario": name, "method": method, "seed": seed} | found


def show(runs):
    for measure in runs.columns.intersection(["regret", "coverage", "width", "seconds"]):
        table = runs.pivot_table(measure, "scenario", "method", sort=False)
        table.loc["Mean"] = table.mean()
        if measure == "regret" and "default" in table and (peers := table.columns.intersection(PEERS)).size:
            best = table[peers].min(axis=1)
            table = table.assign(ratio=table["default"] / best, holds=table["default"] <= 1.5 * best + 0.01)
        print(f"\n{measure}\n{table.round(3).to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rows", type=int, nargs="+", help="only these scenarios, counted from 0")
    parser.add_argument("--methods", nargs="+", choices=OURS | PEERS, default=list(OURS | PEERS))
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--workers", type=int, default=-1)
    arguments = parser.parse_args()
    (scenarios, first), runs = SETS[arguments.set], {}
    if arguments.keep and arguments.keep.exists():
        runs = {
            (one["scenario"], one["method"], one["seed"]): one for one in pd.read_csv(arguments.keep).to_dict("records")
        }
    wanted = [
        (name, method, first + 1000 * row + seed)
        for row, name in enumerate(scenarios)
        for method in arguments.methods
        for seed in range(arguments.seeds)
        if arguments.rows is None or row in arguments.rows
    ]
    needed = [key for key in wanted if key not in runs or key[1] == "default"]
    tasks = (joblib.delayed(run)(name, scenarios[name], method, seed) for name, method, seed in needed)
    for key, found in zip(needed, joblib.Parallel(arguments.workers, return_as="generator")(tasks), strict=True):
        runs[key] = found
        if arguments.keep:
            pd.DataFrame(runs.values()).to_csv(arguments.keep, index=False)
    show(pd.DataFrame([runs[key] for key in wanted]))


if __name__ == "__main__":
    main()
