"""The report's size, and its share of an analysis's time.

python benchmarks/report.py [PLAN ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import bayes_itr as bi
from bayes_itr.plan import read_plan


def timed(work, *arguments, **options):
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def main():
    from bayes_itr.report.page import render

    bi.fit(bi.simulate.trial(seed=1).study(), seed=1, progress=False)  # loads the compiled sampler
    print("| Plan | Patients | Analysis | Report | Share | Report, MB | One patient's page |\n" + "|---" * 7 + "|")
    for name in sys.argv[1:] or ["actg175_cd4", "gbsg2_recurrence", "simulated_cohort"]:
        plan = read_plan(name)
        asked = {"compare": plan.compare, "subgroups": plan.subgroups, "markers": plan.markers}
        analysis, analysing = timed(bi.analyze, plan.study, plan.method, plan.seed, False, **asked)
        # With the curves and tables that are worked out only for the report.
        page, reporting = timed(render, analysis)
        with tempfile.TemporaryDirectory() as folder:
            patient, explaining = timed(bi.patient_page, analysis.fit, plan.study.data.iloc[[0]])
            explaining += timed(patient.save, Path(folder, "page.html"))[1]
        print(
            f"| {Path(name).stem} | {len(plan.study):,} | {analysing:.0f} s | {reporting:.1f} s | "
            f"{reporting / (analysing + reporting):.0%} | {len(page.encode()) / 1e6:.2f} | {explaining:.1f} s |",
            flush=True,
        )


if __name__ == "__main__":
    main()
