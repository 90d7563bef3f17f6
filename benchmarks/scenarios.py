"""Studies with a known truth, for decisions.py. Each is a set of arguments to `simulate.trial`.

Defaults were chosen on TUNING. UNTOUCHED was written before that, and serves only to report on them.
"""

import numpy as np
import pandas as pd

import bayes_itr as bi


def uniform(count, limit):
    return lambda rng, n: pd.DataFrame(rng.uniform(-limit, limit, (n, count))).rename(columns=lambda j: f"x{j + 1}")


def real(name, *columns):
    """Patients drawn with replacement from a real trial."""
    return lambda rng, n: bi.datasets.load(name)[list(columns)].sample(n, replace=True, random_state=rng)


def total(x, first, last, signs=(1, -1)):
    return x.iloc[:, first - 1 : last].to_numpy() @ np.resize(signs, last - first + 1)


def _zhang(x):
    return np.exp(2 - 1.5 * x.x1**2 - 1.5 * x.x2**2 + 3 * x.x1 * x.x2)


GBSG2 = real("gbsg2", "age", "tsize", "pnodes", "progrec", "estrec")
ACTG175 = real("actg175", "age", "wtkg", "karnof", "cd40", "cd80", "homo", "gender", "race", "drugs", "symptom")

TUNING = {
    "Sparse linear": {"effects": [lambda x: 0.1 + 0.5 * x.x2]},
    "Many small linear effects": {"covariates": 15, "effects": [lambda x: 0.2 * total(x, 1, 15)]},
    "Curved baseline": {
        "baseline": lambda x: 0.6 * x.x1**2 + np.sin(2 * x.x2) + 0.5 * x.x3 * x.x4,
        "effects": [lambda x: 0.5 * x.x2 - 0.1],
    },
    "One cut-off": {"effects": [lambda x: (x.x2 > 0.5) - 0.4]},
    "One cut-off, shared by both arms": {
        "baseline": lambda x: 0.5 * x.x1 - 0.55 * (x.x2 > -0.2),
        "effects": [lambda x: 1.1 * (x.x2 > -0.2) - 0.6],
    },
    "Two-covariate subgroup": {"effects": [lambda x: 1.2 * ((x.x2 > 0) & (x.x3 < 0.3)) - 0.4]},
    "U-shape": {"correlation": 0.5, "effects": [lambda x: 0.5 * (x.x2**2 - 1)]},
    "Constant effect": {"baseline": lambda x: x.x1 + 0.5 * abs(x.x2), "effects": [0.25]},
    "Confounded": {
        "patients": 800,
        "baseline": lambda x: x.x1 + 0.5 * x.x2 + 0.3 * x.x1**2,
        "effects": [lambda x: 0.6 * np.tanh(2 * x.x3) + 0.2 * x.x1],
        "confounding": [lambda x: 0.8 * x.x1 + 0.4 * x.x2],
    },
    "1,000 markers": {"covariates": 1000, "correlation": 0.5, "effects": [lambda x: 0.6 * x.x20 - 0.5 * x.x700]},
    "Three arms": {"patients": 750, "effects": [lambda x: 0.6 * x.x2, lambda x: (x.x3 > 0) - 0.5]},
    "Product and a wave": {
        "covariates": uniform(6, 2),
        "baseline": lambda x: np.cos(x.x1 + x.x2) + 0.3 * x.x3,
        "effects": [lambda x: 0.4 * x.x1 * x.x3 + 0.5 * np.sin(x.x4 - x.x5)],
    },
    "Binary, linear": {"patients": 1000, "kind": "binary", "effects": [lambda x: 0.2 + 0.7 * x.x2 - 0.4 * x.x1]},
    "Binary, subgroup on ACTG175": {
        "patients": 1200,
        "kind": "binary",
        "covariates": ACTG175,
        "baseline": lambda x: 0.005 * (x.cd40 - 350) - 0.5 * x.symptom,
        "effects": [lambda x: 1.6 * ((x.age > 33) & (x.homo == 1)) - 0.6],
    },
    "Survival, hinge": {
        "patients": 700,
        "kind": "survival",
        "distribution": "weibull",
        "horizon": 2,
        "censoring": 0.3,
        "effects": [lambda x: np.maximum(x.x2, 0) - 0.35],
    },
    "Survival, skewed marker on GBSG2": {
        "patients": 700,
        "kind": "survival",
        "horizon": 2,
        "censoring": 0.4,
        "covariates": GBSG2,
        "baseline": lambda x: 0.5 - 0.4 * np.log(x.pnodes),
        "effects": [lambda x: 0.25 * (np.log1p(x.progrec) - 3)],
    },
}

UNTOUCHED = {
    "Sparse linear": {
        "covariates": 20,
        "correlation": 0.4,
        "baseline": lambda x: 0.7 * x.x1 - 0.4 * x.x9,
        "effects": [lambda x: 0.45 * x.x4 - 0.35 * x.x12 - 0.1],
    },
    "Many small linear effects": {
        "patients": 600,
        "covariates": 20,
        "correlation": 0.3,
        "baseline": lambda x: 0.15 * total(x, 1, 20, (1, 1, -1)),
        "effects": [lambda x: 0.1 + 0.15 * total(x, 1, 20, (1, 1, -1, -1))],
    },
    "Curved baseline": {
        "covariates": uniform(10, 1.7),
        "baseline": lambda x: np.exp(0.8 * x.x1) + 1.2 * abs(x.x2) + (x.x3 > 0.4) - 0.5 * x.x4 * x.x5,
        "effects": [lambda x: 0.15 + 0.5 * x.x6],
    },
    "One cut-off": {"covariates": 15, "correlation": 0.3, "effects": [lambda x: 0.6 - 1.1 * (x.x5 > -0.3)]},
    "Two-covariate subgroup": {
        "patients": 700,
        "covariates": 12,
        "baseline": lambda x: 0.5 * x.x1 + 0.3 * x.x4,
        "effects": [lambda x: 1.25 * ((x.x4 < 0.4) & (x.x7 > -0.2)) - 0.5],
    },
    "U-shape": {"covariates": uniform(12, 2), "effects": [lambda x: 0.9 * abs(x.x3 - 0.3) - 0.85]},
    "Constant effect": {
        "covariates": 15,
        "correlation": 0.3,
        "baseline": lambda x: 0.8 * x.x1 + 0.4 * x.x2 * x.x3,
        "effects": [0.3],
    },
    "Confounded": {
        "patients": 1000,
        "covariates": 15,
        "baseline": lambda x: 0.8 * x.x1 - 0.6 * x.x2 + 0.6 * (x.x3 > 0),
        "effects": [lambda x: 0.1 + 0.35 * x.x2 + 0.4 * x.x6],
        "confounding": [lambda x: 0.7 * x.x1 - 0.5 * x.x2 + 0.4 * x.x3],
    },
    "1,000 markers": {
        "covariates": 1000,
        "correlation": 0.7,
        "baseline": lambda x: 0.5 * x.x10 - 0.5 * x.x400,
        "effects": [lambda x: 0.6 * x.x150 + 1.1 * (x.x820 > 0) - 0.5],
    },
    "Three arms": {
        "patients": 900,
        "effects": [lambda x: 0.1 - 0.5 * x.x3, lambda x: 0.45 * (x.x6**2 - 1)],
    },
    "Smooth oblique boundary": {
        "patients": 600,
        "effects": [lambda x: 0.8 * np.tanh(x.x2 + 0.7 * x.x3 - 0.6 * x.x4 - 0.2)],
    },
    "Zhang et al.": {
        "covariates": uniform(2, 1.5),
        "baseline": _zhang,
        "effects": [lambda x: _zhang(x) * np.expm1(-0.1 - x.x1 + x.x2)],
        "confounding": [lambda x: -1 + 0.8 * x.x1**2 + 0.8 * x.x2**2],
    },
    "Foster et al., threshold 0.1": {
        "patients": 1000,
        "covariates": 15,
        "kind": "binary",
        "baseline": lambda x: -1 + 0.5 * x.x1 + 0.5 * x.x2 - 0.5 * x.x7 + 0.5 * x.x2 * x.x7,
        "effects": [lambda x: 0.1 + 0.9 * ((x.x1 > 0) & (x.x2 < 0))],
        "threshold": 0.1,
    },
    "Binary, cut-off in a skewed marker on GBSG2": {
        "patients": 1000,
        "kind": "binary",
        "covariates": GBSG2,
        "baseline": lambda x: 0.9 - 0.6 * np.log(x.pnodes),
        "effects": [lambda x: 1.6 * (x.progrec >= 20) - 0.85],
    },
    "Survival, linear on ACTG175": {
        "patients": 800,
        "kind": "survival",
        "distribution": "weibull",
        "horizon": 1.5,
        "censoring": 0.4,
        "covariates": ACTG175,
        "baseline": lambda x: 0.004 * (x.cd40 - 350) - 0.4 * x.symptom,
        "effects": [lambda x: 0.04 * (x.age - 35) - 0.003 * (x.cd40 - 350)],
    },
    "Survival, U-shape": {
        "patients": 700,
        "kind": "survival",
        "distribution": "loglogistic",
        "noise": 0.6,
        "horizon": 3,
        "censoring": 0.3,
        "correlation": 0.3,
        "effects": [lambda x: 0.45 * (1 - x.x4**2) - 0.1],
    },
}


def drawn(scenario, seed, patients=None):
    """A simulated trial. Tables of covariates are drawn here, and normal ones by `simulate.trial`."""
    options = {name: value for name, value in scenario.items() if name != "threshold"}
    options["patients"] = patients or options.get("patients", 500)
    if callable(table := options.get("covariates")):
        options["covariates"] = table(np.random.default_rng([seed, 1]), options["patients"]).reset_index(drop=True)
    return bi.simulate.trial(seed=seed, **options)
