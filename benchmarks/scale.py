"""Wall time and peak memory of the largest jobs, through Python and the command line, and the cost of a sweep.

    python benchmarks/scale.py [--gusto gusto.csv.gz] [--survival [--breast breast.csv]] [--only TEXT]

Each row runs in a new process with a warm compilation cache. Linux only, for the memory figure.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import bayes_itr as bi
from bayes_itr.bayes.block.sampler import BlockSampler

START = """
import sys, time, bayes_itr as bi
patients, markers, kind, folder = sys.argv[1:]
trial = bi.simulate.trial(int(patients), int(markers), kind=kind, seed=7)
def step(name, work):
    start = time.perf_counter()
    result = work()
    print(f"{name} {time.perf_counter() - start:.1f}", end=", ")
    return result
study = step("Study", trial.study)
fit = step("fit", lambda: bi.fit(study, seed=1))
"""
STEPS = f"""{START}
step("recommend", fit.recommend)
step("save", lambda: fit.save(folder + "/fit.nc"))
step("modifiers", fit.modifiers)
"""
SCORING = f"""{START}
new = bi.simulate.trial(1_000_000, seed=8).data
step("recommend", lambda: fit.recommend(new))
"""
PLAN = """
data = "{data}"
treatment = "{treatment}"
control = "{control}"
predictive = {predictive}
outcome = {outcome}
"""


def measure(name, *arguments):
    if OPTIONS.only not in name:
        return
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, name
    steps = printed.rstrip(", ") if arguments[0] == "-c" else ""
    print(f"| {name} | {time.perf_counter() - start:.1f} | {usage.ru_maxrss * 1024 / 1e9:.2f} | {steps} |", flush=True)


def sweep_milliseconds(patients, markers):
    posterior = bi.GLM().posterior(bi.simulate.trial(patients, markers, seed=7).study())
    sampler = BlockSampler(posterior, 1, np.random.SeedSequence(1), sweeps=100)
    sampler.sample(10, 1, lambda steps: None)
    start = time.process_time()
    sampler.sample(10, 2, lambda steps: None)  # half the draws are kept, so 100 more sweeps
    return (time.process_time() - start) * 10


def write_trial(path, patients, markers, kind="continuous"):
    data = f"bi.simulate.trial({patients}, {markers}, kind={kind!r}, seed=7).data"
    code = f"{data}.round(4).to_csv({str(path)!r}, index=False)"
    # In another process: a child's peak memory starts from its parent's.
    subprocess.run([sys.executable, "-c", f"import bayes_itr as bi; {code}"], check=True)


def survival(breast):
    with tempfile.TemporaryDirectory() as name:
        folder, cli = Path(name), ("-m", "bayes_itr")
        plan, table = folder / "plan.toml", folder / "trial.csv"
        for size in [(500, 10), (20_000, 10), (1000, 2000)]:
            measure("Python, {:,} × {:,}".format(*size), "-c", STEPS, *size, "survival", folder)
        measure("`run actg175_survival`", *cli, "run", "actg175_survival", "--out", folder)
        outcome = '{{ kind = "survival", time = "{}", status = "{}", event = 1, horizon = {}, better = "higher" }}'
        stated = {"treatment": "arm", "control": 0, "predictive": ["x*"], "outcome": outcome.format("y", "event", 1)}
        plan.write_text(PLAN.format(data=table, **stated))
        write_trial(table, 500, 10, "survival")
        measure("`run`, 500 × 10", *cli, "run", plan, "--out", folder)
        write_trial(table, 100_000, 10)
        measure("`recommend`, 100,000 × 10", *cli, "recommend", folder / "fit.nc", table, "--out", folder / "new.csv")
        if breast:
            stated = {"treatment": "treat", "control": -0.5, "predictive": ["*"]}
            plan.write_text(PLAN.format(data=breast.absolute(), outcome=outcome.format("time", "status", 5), **stated))
            measure("`run`, breast cohorts (614 × 1,689)", *cli, "run", plan, "--out", folder)


def main():
    gusto = OPTIONS.gusto
    print("| Task | Seconds | Peak GB | Steps, in seconds |\n|---|---|---|---|")
    if OPTIONS.survival:
        return survival(OPTIONS.breast)
    with tempfile.TemporaryDirectory() as name:
        folder, cli = Path(name), ("-m", "bayes_itr")
        plan, table = folder / "plan.toml", folder / "trial.csv"
        measure("Python, 1,000 × 20,000", "-c", STEPS, 1000, 20_000, "continuous", folder)
        measure("Python, scoring 1,000,000 × 10", "-c", SCORING, 1000, 10, "binary", folder)
        measure("`run simulated_cohort`", *cli, "run", "simulated_cohort", "--out", folder)
        measure("`--help`", *cli, "--help")
        measure("`run actg175_cd4`", *cli, "run", "actg175_cd4", "--out", folder)
        outcome = '{ kind = "continuous", column = "y", better = "higher" }'
        plan.write_text(PLAN.format(data=table, treatment="arm", control=0, predictive=["x*"], outcome=outcome))
        for patients, markers, new in [(500, 10, 1_000_000), (1000, 20_000, 1000)]:
            write_trial(table, patients, markers)
            measure(f"`run`, {patients:,} × {markers:,}", *cli, "run", plan, "--out", folder)
            if new != patients:
                write_trial(table, new, markers)
            scoring = (*cli, "recommend", folder / "fit.nc", table, "--out", folder / "new.csv")
            measure(f"`recommend`, {new:,} × {markers:,}", *scoring)
        if gusto:
            outcome = '{ kind = "binary", column = "day30", event = 1, better = "lower" }'
            names = ["age", "sex", "Killip", "sysbp", "pulse", "miloc", "pmi", "dia", "htn", "smk", "height", "weight"]
            plan.write_text(
                PLAN.format(data=gusto.absolute(), treatment="tx", control="SK", predictive=names, outcome=outcome)
            )
            measure("`run`, GUSTO-I (40,830 × 12, binary)", *cli, "run", plan, "--out", folder)

    if OPTIONS.only:
        return
    widths = (2500, 5000, 10_000, 20_000)
    print("\n| Patients |", " | ".join(f"{markers:,} markers" for markers in widths), "|\n|---|---|---|---|---|")
    for patients in (500, 1000, 2000):
        print(f"| {patients:,} |", " | ".join(f"{sweep_milliseconds(patients, m):.1f} ms" for m in widths), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gusto", type=Path, help="the GUSTO-I table (R package predtools) as CSV")
    parser.add_argument("--survival", action="store_true", help="measure survival outcomes instead")
    parser.add_argument("--breast", type=Path, help="the Breast table (R package biospear) as CSV")
    parser.add_argument("--only", default="", help="only the rows whose name has this text")
    OPTIONS = parser.parse_args()
    main()
