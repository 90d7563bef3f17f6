"""Least bulk ESS over 200 patients' benefits per CPU second: `bi.fit` against one direct nutpie run.

    python benchmarks/speed.py [CASE ...] [--gusto gusto.csv.gz] [--breast breast.csv]

Ours counts the whole `bi.fit` call in a warm process, and is the median over seeds. nutpie samples
`fit.model` with target_accept 0.9, its default tuning and 1,000 draws a chain; its compilation is left out.
ArviZ computes both ESS. BLAS gets one thread, so that neither side pays for idle ones.
"""

import argparse
import time

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import xarray as xr
from basis import model
from threadpoolctl import threadpool_limits

import bayes_itr as bi
from bayes_itr.bayes import variables
from bayes_itr.bayes.basis.basis import expanded

ACTG175 = ["age", "wtkg", "karnof", "cd40", "cd80", "hemo", "homo", "drugs", "race", "gender", "str2", "symptom"]
# No covariate of three or more levels: the indicators are collinear, which slows NUTS down.
GUSTO = ["age", "sex", "sho", "sysbp", "pulse", "ant", "pmi", "dia", "htn", "hyp", "height", "weight"]


def simulated(markers, kind):
    size = 1.7 if kind == "binary" else 1
    return bi.simulate.trial(
        500,
        markers,
        kind=kind,
        baseline=lambda x: size * (0.6 * x.x1 - 0.5 * x.x2 + 0.4 * x.x3),
        effects=[lambda x: size * (0.2 + 0.8 * x.x4 - 0.6 * x.x5 + 0.4 * x.x6)],
        seed=2027,
    ).study()


def actg175():
    outcome = bi.Continuous("cd420", better="higher")
    return bi.Study(bi.datasets.load("actg175"), outcome=outcome, treatment="arms", control=0, predictive=ACTG175)


def gusto(path):
    outcome = bi.Binary("day30", event=1, better="lower")
    return bi.Study(pd.read_csv(path), outcome=outcome, treatment="tx", control="SK", predictive=GUSTO)


def actg175_survival():
    outcome = bi.Survival("days", "cens", event=1, horizon=900, better="higher")
    return bi.Study(bi.datasets.load("actg175"), outcome=outcome, treatment="arms", control=0, predictive=ACTG175)


def breast(path):
    outcome = bi.Survival("time", "status", event=1, horizon=5, better="higher")
    return bi.Study(pd.read_csv(path), outcome=outcome, treatment="treat", control=-0.5, predictive=["*"])


def worst(fit, draws):
    """Least ESS and greatest R-hat over 200 patients' benefits."""
    patients = np.linspace(0, len(fit.study) - 1, 200).astype(int)
    columns = expanded(fit.encoding.transform(fit.study.values[:, patients]), None, fit.basis)
    mean = fit.likelihood.expectation(draws.scales)(
        fit.layout.predictor(columns, draws.coefficients.reshape(-1, fit.layout.size))
    )
    benefit = (mean[fit.question.others] - mean[fit.question.control]).reshape(-1, *draws.coefficients.shape[:2])
    dataset = xr.Dataset({"benefit": (("patient", "chain", "draw"), benefit)})
    return float(az.ess(dataset)["benefit"].min()), float(az.rhat(dataset)["benefit"].max())


def timed(work, *arguments, **options):
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def compare(name, study, method, seeds):
    runs = []
    for seed in range(seeds):
        fit, seconds = timed(bi.fit, study, method or model(study), seed=seed, progress=False)
        runs.append((worst(fit, fit.draws)[0] / seconds, seconds))
    ours, our_seconds = np.median(runs, axis=0)
    compiled = nutpie.compile_pymc_model(fit.model)
    trace, seconds = timed(nutpie.sample, compiled, chains=2, target_accept=0.9, seed=1, progress_bar=False)
    values = {name: array.values for name, array in trace["posterior"].data_vars.items()}
    ess, rhat = worst(fit, variables.flattened(fit.layout, fit.groups, values))
    print(
        f"| {name} | {our_seconds:.1f} | {ours:.4g} | {seconds:.0f} | {ess / seconds:.3g} | {rhat:.3f} | "
        f"{int(trace['sample_stats']['diverging'].sum())} | {ours * seconds / ess:.1f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--gusto", help="the GUSTO-I table (R package predtools) as CSV")
    parser.add_argument("--breast", help="the Breast table (R package biospear) as CSV")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    normal = bi.GLM(bi.Normal(1))
    cases = {"actg175": (actg175, None), "actg175-normal": (actg175, normal)}
    for markers in (10, 1000, 5000):
        for kind in ("continuous", "binary"):
            cases[f"{kind}-{markers}"] = (lambda markers=markers, kind=kind: simulated(markers, kind), None)
    cases["binary-10-normal"] = (cases["binary-10"][0], normal)
    cases["actg175-survival"], cases["actg175-cox"] = (actg175_survival, None), (actg175_survival, bi.Cox())
    if arguments.breast:
        cases["breast"] = (lambda: breast(arguments.breast), None)
    if arguments.gusto:
        cases["gusto"] = (lambda: gusto(arguments.gusto), None)
        cases["gusto-normal"] = (cases["gusto"][0], normal)
    bi.fit(simulated(10, "continuous"), seed=0, progress=False)
    print("| Case | Our CPU s | Our ESS/s | nutpie CPU s | nutpie ESS/s | Its R-hat | Its divergences | Ratio |")
    print("|---|---|---|---|---|---|---|---|")
    with threadpool_limits(1):
        for name in arguments.cases or cases:
            study, method = cases[name]
            compare(name, study(), method, arguments.seeds)


if __name__ == "__main__":
    main()
