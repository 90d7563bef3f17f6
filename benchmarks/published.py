"""The reference methods in the scenarios of their papers.

python benchmarks/published.py zhang|foster [--studies 200]
"""

import argparse

import joblib
import numpy as np
import pandas as pd
from scipy import special
from sklearn.linear_model import LinearRegression

import bayes_itr as bi
from bayes_itr.frequentist import GLM, Boosting, OutcomeWeighted, ValueSearch, VirtualTwins, WeightedClassifier

METHODS = {
    "IPWE search": ValueSearch("ipwe"),
    "AIPWE search, linear outcome model": ValueSearch("aipwe", outcome_model=LinearRegression()),
    "AIPWE search, default outcome model": ValueSearch("aipwe"),
    "Weighted tree": WeightedClassifier("tree"),
    "Weighted SVM": WeightedClassifier("svm"),
    "Virtual twins": VirtualTwins(),
    "Outcome-weighted": OutcomeWeighted(),
    "Boosting": Boosting(),
    "Regression, adjusting": GLM(),
}


def zhang_patients(n, rng):
    """Zhang, Tsiatis, Laber and Davidian (2012). The best rule's value is 3.705."""
    x1, x2 = rng.uniform(-1.5, 1.5, (2, n))
    means = np.exp(2 - 1.5 * x1**2 - 1.5 * x2**2 + 3 * x1 * x2 + np.outer([0, 1], -0.1 - x1 + x2))
    arm = rng.binomial(1, special.expit(-1 + 0.8 * x1**2 + 0.8 * x2**2))
    y = rng.normal(means[arm, np.arange(n)])
    return pd.DataFrame({"x1": x1, "x2": x2, "x1_squared": x1**2, "x2_squared": x2**2, "arm": arm, "y": y}), means


def zhang(seed, methods=METHODS):
    rng = np.random.default_rng(seed)
    (data, _), (population, means) = zhang_patients(500, rng), zhang_patients(20_000, rng)
    question = {"outcome": bi.Continuous("y", better="higher"), "treatment": "arm", "control": 0}
    study = bi.Study(data, **question, predictive=["x1", "x2"], design=bi.Observational(["x*_squared"]))
    rules = {name: bi.fit(study, method, seed).recommend(population)["arm"] for name, method in methods.items()}
    plain = bi.Study(data, **question, predictive=["x1", "x2"])
    rules["Plain regression"] = bi.fit(plain, GLM()).recommend(population)["arm"]
    # As the best value less the regret, which takes the population's noise out.
    best = means.max(axis=0)
    return {name: 3.705 - np.mean(best - means[arms, np.arange(len(arms))]) for name, arms in rules.items()}


def foster_trial(n, seed):
    """Foster, Taylor and Ruberg (2011). The effect is 0.199 in the subgroup and 0.019 outside it."""
    return bi.simulate.trial(
        n,
        15,
        kind="binary",
        baseline=lambda x: -1 + 0.5 * x.x1 + 0.5 * x.x2 - 0.5 * x.x7 + 0.5 * x.x2 * x.x7,
        effects=[lambda x: 0.1 + 0.9 * ((x.x1 > 0) & (x.x2 < 0))],
        seed=seed,
    )


def foster(seed):
    population, found = foster_trial(10_000, 0).data, {}
    inside = (population.x1 > 0) & (population.x2 < 0)
    for n in (1000, 4000, 16_000):
        fit = bi.fit(foster_trial(n, seed).study(threshold=0.1), VirtualTwins(), seed)
        treated = fit.recommend(population)["arm"] == 1
        found |= {f"{n:,}: sensitivity": treated[inside].mean(), f"{n:,}: specificity": 1 - treated[~inside].mean()}
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenario", choices=["zhang", "foster"])
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--seed", type=int, default=700_000, help="the first study's")
    arguments = parser.parse_args()
    work = joblib.delayed({"zhang": zhang, "foster": foster}[arguments.scenario])
    table = pd.DataFrame(joblib.Parallel(-1)(map(work, range(arguments.seed, arguments.seed + arguments.studies))))
    print(table.agg(["mean", "sem"]).T.round(3))


if __name__ == "__main__":
    main()
