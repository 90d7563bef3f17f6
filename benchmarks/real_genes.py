"""Simulated outcomes on real, correlated genes, with default settings.

python benchmarks/real_genes.py EXPRESSION.csv [--seeds 10]

The table is the `Breast` data of the R package biospear: status, time, treat, then 1,689 genes.
Arms are randomised afresh. Each seed picks two prognostic genes and two modifiers at random.
"""

import argparse
import time

import arviz as az
import numpy as np
from basis import model

import bayes_itr as bi


def one_trial(genes, kind, has_signal, seed):
    a, b, c, d = np.random.default_rng(seed).choice(genes.columns, 4, replace=False)
    size = has_signal * (2 if kind == "binary" else 1)
    study = bi.simulate.trial(
        covariates=genes,
        kind=kind,
        baseline=lambda x: size * (0.6 * x[a] - 0.5 * x[b]),
        effects=[lambda x: size * (0.2 + x[c] - 0.8 * x[d])],
        seed=seed,
    ).study()
    start = time.perf_counter()
    fit = bi.fit(study, model(study), seed=seed, progress=False)
    seconds = time.perf_counter() - start
    modifiers = fit.modifiers()
    leaders = genes[modifiers["group"].unique()[:2]]
    found = sum(leaders.corrwith(genes[true]).abs().max() >= 0.8 for true in (c, d))
    rhat = az.rhat(fit.benefit().to_dataset())["benefit"].max()
    return seconds, float(rhat), found, modifiers["probability"].max(), fit.suggests_gain


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table")
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    genes = bi.read_table(arguments.table).drop(columns=["status", "time", "treat"])
    genes = (genes - genes.mean()) / genes.std()
    print("| Outcome | Median seconds | Worst R-hat | Modifiers found | Highest probability | Gain suggested |")
    print("|---|---|---|---|---|---|")
    for kind in ("continuous", "binary"):
        for has_signal in (True, False):
            rows = [one_trial(genes, kind, has_signal, seed) for seed in range(arguments.seeds)]
            seconds, rhat, found, probability, suggested = np.transpose(rows)
            print(
                f"| {kind}, {'two modifiers' if has_signal else 'pure noise'} | {np.median(seconds):.1f} | "
                f"{rhat.max():.4f} | {f'{found.sum():.0f} of {2 * len(rows)}' if has_signal else '–'} | "
                f"{probability.max():.2f} | {suggested.sum():.0f} of {len(rows)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
