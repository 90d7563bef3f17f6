import os

import hypothesis
import numpy as np
import pandas as pd
import pytest

import bayes_itr as bi

# For the test workers, whose idle BLAS threads would otherwise spin on each other's cores.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def actg175():
    return bi.datasets.load("actg175")


@pytest.fixture
def uncompiled():
    """PyMC evaluates its rewritten graphs with numpy. For a few evaluations that is far quicker than compiling them."""
    import pytensor

    with pytensor.config.change_flags(mode=pytensor.Mode("py", "fast_run").excluding("fusion")):
        yield


@pytest.fixture
def table():
    """Three arms and covariates of every kind. Drug A helps at high marker values, and drug B at low ones."""
    rng = np.random.default_rng(1)
    n = 450
    data = pd.DataFrame(
        {
            "id": [f"P{i:04d}" for i in range(n)],
            "arm": rng.choice(["placebo", "drug A", "drug B"], n),
            "age": rng.normal(60, 10, n).round(),
            "marker": rng.normal(5, 2, n),
            "smoker": rng.random(n) < 0.3,
            "site": rng.choice(["north", "south", "west"], n),
        },
        index=np.arange(n) + 1000,
    )
    slope = data["arm"].map({"placebo": 0, "drug A": 0.4, "drug B": -0.4})
    signal = 0.05 * (data["age"] - 60) + 0.5 * (data["site"] == "west") + slope * (data["marker"] - 5)
    data["score"] = 20 + 4 * (signal + rng.normal(size=n))
    data["cured"] = np.where(rng.logistic(size=n) < 1.5 * signal, "yes", "no")
    time, lost = np.exp(0.7 * (signal + rng.gumbel(size=n))), rng.uniform(0, 8, n)
    data["years"], data["status"] = np.minimum(time, lost), np.where(time < lost, "died", "alive")
    return data


@pytest.fixture
def make_study(table):
    def make(data=table, **options):
        stated = {
            "outcome": bi.Continuous("score", better="higher"),
            "treatment": "arm",
            "control": "placebo",
            "predictive": ["marker", "smoker", "site"],
            "prognostic": ["age"],
        }
        return bi.Study(data, **stated | options)

    return make


@pytest.fixture(params=["continuous", "binary", "survival"])
def outcome(request):
    if request.param == "survival":
        return bi.Survival("years", "status", event="died", horizon=3, better="higher")
    if request.param == "binary":
        return bi.Binary("cured", event="yes", better="higher")
    return bi.Continuous("score", better="higher")


R_TERMS = ["arms[1]", "arms[1]:age", "arms[1]:cd40", "arms[1]:homo"]


def two_arm_study(actg175, outcome):
    data = actg175[actg175["arms"].isin([1, 3])]
    question = {"treatment": "arms", "control": 3, "predictive": ["age", "cd40", "homo"], "prognostic": ["karnof"]}
    return bi.Study(data.assign(rose=data["cd420"] > data["cd40"]), outcome=outcome, **question)


@pytest.fixture(scope="session")
def r_reference(actg175):
    """Studies of ACTG175's arms 1 and 3, each with R 4.5.3's (estimate, SE) for ~ A*(age+cd40+homo)+karnof."""
    lm = [(59.85937, 39.21765), (2.015522, 0.883999), (-0.2075738, 0.0617767), (-46.4754, 16.1535)]
    glm = [(0.6486227, 0.6807883), (0.02391157, 0.01542164), (-0.001899002, 0.001111985), (-0.5681729, 0.2785916)]
    return [
        (two_arm_study(actg175, outcome), pd.DataFrame(rows, index=R_TERMS, columns=["estimate", "se"]))
        for outcome, rows in [
            (bi.Continuous("cd420", better="higher"), lm),
            (bi.Binary("rose", event=True, better="higher"), glm),
        ]
    ]


@pytest.fixture(scope="session")
def r_survival(actg175):
    """The same for the time to event, from coxph (Efron) and survreg of survival 3.8."""
    estimates = {
        "cox": [0.4420521, -0.03703007, 0.001079042, 0.513553],
        "weibull": [-0.2707346, 0.02245806, -0.0006578257, -0.3069953],
        "lognormal": [-0.1917084, 0.02416066, -0.0009745259, -0.3108228],
        "loglogistic": [-0.3352984, 0.02447988, -0.0006282435, -0.3178511],
    }
    errors = {
        "cox": [0.7119589, 0.01581337, 0.001251701, 0.3026731],
        "weibull": [0.4244553, 0.009504068, 0.0007510323, 0.1813045],
        "lognormal": [0.4653288, 0.01040748, 0.000783268, 0.1958746],
        "loglogistic": [0.447707, 0.009982381, 0.0007863973, 0.1871917],
    }
    study = two_arm_study(actg175, bi.Survival("days", "cens", event=1, horizon=900, better="higher"))
    return study, {name: pd.DataFrame({"estimate": estimates[name], "se": errors[name]}, R_TERMS) for name in errors}


@pytest.fixture(scope="session")
def actg175_survival(actg175):
    covariates = ["age", "wtkg", "karnof", "cd40", "cd80", "hemo", "homo", "drugs", "race", "gender", "str2", "symptom"]
    outcome = bi.Survival("days", "cens", event=1, horizon=900, better="higher")
    return bi.Study(actg175, outcome=outcome, treatment="arms", control=0, predictive=covariates)
