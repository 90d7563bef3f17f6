"""Refits and a whole `analyze` on ACTG175 (four arms, twelve covariates), beside bambi.

    pip install bambi
    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/refits.py [--refits 3]

bambi is faster with one BLAS thread a chain.
Both sides are timed by the wall clock and may use every core. A refit is of nine tenths of the patients, in a warm
process; ESS is ArviZ's least bulk ESS over 200 patients' benefits. Each whole script runs in a new process.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time

import numpy as np

import bayes_itr as bi

COVARIATES = ["age", "wtkg", "karnof", "cd40", "cd80", "hemo", "homo", "drugs", "race", "gender", "str2", "symptom"]
# The refits of the validation, one of them to all patients; the fit itself; and one for each other prior.
FITS = 34 + 1 + 2


def study_of(table):
    outcome = bi.Continuous("cd420", better="higher")
    return bi.Study(table, outcome=outcome, treatment="arms", control=0, predictive=COVARIATES)


def bambi_fit(table, seed, **options):
    """With bambi's own normal priors, which NUTS samples far faster than a horseshoe."""
    import bambi

    logging.disable(logging.WARNING)
    scaled = (table[COVARIATES] - table[COVARIATES].mean()) / table[COVARIATES].std()
    data = scaled.assign(cd420=table.cd420, arms=table.arms.astype(str))
    model = bambi.Model(f"cd420 ~ arms * ({' + '.join(COVARIATES)})", data)
    return model.fit(random_seed=seed, progressbar=False, cores=2, **options), scaled


def least_ess(benefit):
    """Of (chain, draw, patient, arm)."""
    import arviz as az
    import xarray as xr

    return float(az.ess(xr.Dataset({"benefit": (("chain", "draw", "patient", "arm"), benefit)}))["benefit"].min())


def theirs(table, seed, **options):
    start = time.perf_counter()
    trace, scaled = bambi_fit(table, seed, **options)
    seconds, draws = time.perf_counter() - start, trace["posterior"]
    slopes = (draws[f"arms:{name}"].values[:, :, None] * scaled[name].values[:200, None] for name in COVARIATES)
    return seconds, least_ess(draws["arms"].values[:, :, None] + sum(slopes))


def ours(whole, rows, seed, method, refit):
    start = time.perf_counter()
    study = whole.subset(rows)
    fit = method.refit(study, seed) if refit else method.fit(study, seed, False)
    return time.perf_counter() - start, least_ess(fit.benefit(whole.data.iloc[rows[:200]]).values)


def script(side):
    table = bi.datasets.load("actg175")
    if side == "analyze":
        with tempfile.TemporaryDirectory() as folder:
            bi.analyze(study_of(table), seed=1, progress=False).save(folder)
        return
    tenths = [9] * 10 + [*range(2, 10)] * 2 + [*range(2, 9)] + [10] * 4
    assert len(tenths) == FITS
    for seed, size in enumerate(tenths):
        bambi_fit(table.sample(frac=size / 10, random_state=seed), seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--refits", type=int, default=3)
    parser.add_argument("--script", choices=["analyze", "bambi"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.script:
        return script(arguments.script)
    table = bi.datasets.load("actg175")
    whole, normal, default = study_of(table), bi.GLM(bi.Normal(1)), bi.GLM(basis="flexible")
    cases = {
        "bambi, default draws": lambda rows, seed: theirs(table.iloc[rows], seed),
        "bambi, 2 × 100 draws": lambda rows, seed: theirs(table.iloc[rows], seed, draws=100),
        "Refit, `Normal(1)`": lambda rows, seed: ours(whole, rows, seed, normal, True),
        "Refit, the default": lambda rows, seed: ours(whole, rows, seed, default, True),
        "Full fit, `Normal(1)`": lambda rows, seed: ours(whole, rows, seed, normal, False),
        "Full fit, the default": lambda rows, seed: ours(whole, rows, seed, default, False),
    }
    print("| Fit | Median seconds | Median ESS |\n|---|---|---|")
    for name, case in cases.items():
        # The first run warms the process up, and is left out.
        runs = [case(np.flatnonzero(np.arange(len(table)) % 10 != seed), seed) for seed in range(1 + arguments.refits)]
        print("| {} | {:.3f} | {:.0f} |".format(name, *np.median(runs[1:], axis=0)), flush=True)
    for side in ("analyze", "bambi"):
        start = time.perf_counter()
        subprocess.run([sys.executable, __file__, "--script", side], check=True, capture_output=True)
        print(f"{side}, {FITS} Bayesian fits: {time.perf_counter() - start:.1f} s", flush=True)


if __name__ == "__main__":
    main()
