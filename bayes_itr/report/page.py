"""The report: one HTML file that needs no network and holds no patient's row or id."""

import numpy as np

from bayes_itr.report.evidence import Evidence
from bayes_itr.report.figures import arms, benefits, held_out, rule
from bayes_itr.report.templating import filled
from bayes_itr.report.verdict import Verdict, about_comparable, comparators


def render(analysis: Evidence) -> str:
    results, study, fit = analysis.results, analysis.study, analysis.fit
    covariates, verdict = study.covariates, Verdict(results, study.question)
    values = {
        "whole": results,
        "cohort": results.get("cohort"),
        "survival": results.get("survival"),
        "words": verdict,
        "say": verdict.say,
        "comparators": comparators(results),
        "analysis": analysis,
        "fit": fit,
        "is_weighted": bool(np.ptp(study.comparable.weights)),
        "predictive": covariates.names[: covariates.n_predictive],
        "prognostic": covariates.names[covariates.n_predictive :],
        "draw": {"arms": arms, "benefits": benefits, "rule": rule, "held_out": held_out},
    }
    return filled("report.html", study.question, about_comparable(results) | values)
