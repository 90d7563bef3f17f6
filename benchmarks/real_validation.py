"""Verdicts on TreatmentSelection's simulated trial, as it is and with shuffled arms, and on the colon trial.

python benchmarks/real_validation.py tsdata.csv
"""

import sys

import numpy as np
import pandas as pd

import bayes_itr as bi

COLON = ["sex", "age", "obstruct", "perfor", "adhere", "nodes", "differ", "extent", "surg", "node4"]


def report(name, studies):
    found = [bi.validate(study, seed=seed) for seed, study in enumerate(studies)]
    z, first = [one.z for one in found], found[0]
    print(f"{name}: {sum(one.confirmed for one in found)} of {len(found)} confirmed; z {min(z):.2f} to {max(z):.2f}")
    print(f"  seed 0: {first}", flush=True)


def main(path):
    table, outcome = pd.read_csv(path), bi.Binary("event", event=1, better="lower")

    def study(arms):
        return bi.Study(table.assign(trt=arms), outcome=outcome, treatment="trt", control=0, predictive=["Y1", "Y2"])

    report("tsdata", [study(table.trt)] * 10)
    report("tsdata, shuffled", [study(np.random.default_rng(seed).permutation(table.trt)) for seed in range(20)])
    deaths = bi.Survival("time", "status", event=1, horizon=5 * 365.25, better="higher")
    colon = bi.Study(bi.datasets.load("colon"), outcome=deaths, treatment="rx", control="Obs", predictive=COLON)
    report("colon", [colon] * 3)


if __name__ == "__main__":
    main(sys.argv[1])
