"""Right-heart catheterisation, the Rotterdam cohort, and virtual twins on aVirtualTwins' simulated sepsis trial.

python benchmarks/real_cohorts.py rhc.csv sepsis.csv
"""

import sys
import time

import numpy as np
import pandas as pd
from basis import model
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import KFold

import bayes_itr as bi
from bayes_itr.scores.values import aipwe
from bayes_itr.study.cohort.design import USES

HEART = [
    *("category", "carcinoma", "*hx", "age", "sex", "edu", "surv2md1", "das2d3pc", "aps", "scoma1", "meanbp1", "wblc1"),
    *("hrt1", "resp1", "temp1", "pafi1", "alb1", "hema1", "bili1", "crea1", "sod1", "pot1", "paco21", "ph1"),
    *("weight_kg", "no_resus", "insurance_class", "resp", "card", "neuro", "gastr", "renal", "meta", "hema", "seps"),
    *("trauma", "ortho", "race", "income"),
]
BREAST = ["age", "meno", "size", "grade", "nodes", "pgr", "er"]


def heart(table):
    question = {"outcome": bi.Binary("death_d30", event=1, better="lower"), "treatment": "rhc", "control": "No"}
    for use in USES:
        start = time.perf_counter()
        study = bi.Study(table, **question, predictive=HEART, design=bi.Observational(HEART, use=use))
        rise = _rise(bi.fit(study, model(study), seed=1, progress=False))
        print(f"rhc, {use}: {rise}, {len(study.comparable)} patients, {time.perf_counter() - start:.0f} s")
    start = time.perf_counter()
    study = bi.Study(table, **question, predictive=HEART, design=bi.Observational(HEART))
    validation = bi.validate(study, model(study), seed=1, progress=False)
    print(f"rhc, doubly robust: {_rise(validation)}, {time.perf_counter() - start:.0f} s; {validation}")
    print(f"rhc, doubly robust with gradient boosting: {_boosted(study):.1f}")
    fewer = [name for name in HEART if name != "das2d3pc"]
    study = bi.Study(table, **question, predictive=fewer, design=bi.Observational(fewer))
    print(f"rhc, adjusting, without das2d3pc: {_rise(bi.fit(study, model(study), seed=1, progress=False))}", flush=True)


def _rise(found):
    rise, high, low = -100 * found.arm_benefits().drop(columns="se", errors="ignore").iloc[0]
    return f"{rise:.1f} ({low:.1f} to {high:.1f})"


def _boosted(study):
    """On all patients, and with none of the package's models."""
    x, arm, y, terms = study.encoding.transform(study.values).T, study.arm, study.y, []
    model = HistGradientBoostingClassifier(max_depth=3, max_iter=300, learning_rate=0.05)
    for learn, score in KFold(5, shuffle=True, random_state=0).split(x):
        chances = model.fit(x[learn], arm[learn]).predict_proba(x[score])
        model.fit(np.c_[x, arm][learn], y[learn])
        risks = np.column_stack([model.predict_proba(np.c_[x[score], np.full(len(score), k)])[:, 1] for k in (0, 1)])
        terms.append(np.diff(aipwe(y[score], np.ones(len(score)), arm[score], chances, risks)))
    return 100 * np.concatenate(terms).mean()


def rotterdam():
    table = bi.datasets.load("rotterdam")
    question = {"outcome": bi.Survival("dtime", "death", event=1, horizon=1826, better="higher"), "control": 0}
    for more in ([], ["chemo"], ["year"], ["chemo", "year"]):
        study = bi.Study(
            table, **question, treatment="hormon", predictive=BREAST, design=bi.Observational(BREAST + more)
        )
        checks = bi.check_overlap(study)
        shares = checks.no_overlap.groupby(table.nodes > 0).mean().round(3).tolist()
        print(f"Rotterdam, also {more}: node-negative and others flagged {shares}; {checks.regions.region.tolist()}")


def sepsis(table):
    question = {"outcome": bi.Binary("survival", event=1, better="lower"), "treatment": "THERAPY", "control": 0}
    study = bi.Study(table, **question, predictive=list(table.columns[2:]), threshold=0.05)
    for seed in range(10):
        print(f"Sepsis, seed {seed}:", *str(bi.fit(study, bi.frequentist.VirtualTwins(), seed)).splitlines())


if __name__ == "__main__":
    heart(pd.read_csv(sys.argv[1]))
    rotterdam()
    sepsis(pd.read_csv(sys.argv[2]))
