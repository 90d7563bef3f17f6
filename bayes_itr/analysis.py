"""A whole analysis: the Bayesian rule, its validation and checks, the cross-check, and the files that hand it over."""

import json
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

from bayes_itr import frequentist
from bayes_itr.bayes.method import BayesianMethod
from bayes_itr.bayes.models import default_method
from bayes_itr.bayes.survival_fit import BayesianSurvivalFit
from bayes_itr.errors import InputError
from bayes_itr.evaluation import survival
from bayes_itr.evaluation.comparison import Comparison
from bayes_itr.evaluation.model_checks import check_model
from bayes_itr.evaluation.overlap import check_overlap
from bayes_itr.evaluation.refits import Scored
from bayes_itr.evaluation.simplified import Simplified
from bayes_itr.evaluation.subgroups.factors import By, read_factors
from bayes_itr.evaluation.subgroups.forest import Subgroups
from bayes_itr.evaluation.validation import Validation, validate_first
from bayes_itr.fitting import checked_seed, fit
from bayes_itr.frequentist import Reference
from bayes_itr.frequentist.a_learning import is_wide
from bayes_itr.markers.patients import from_rule
from bayes_itr.markers.performance import Performance
from bayes_itr.markers.request import Marker, drop_small_strata
from bayes_itr.outputs import replacing, write_recommendations
from bayes_itr.parallel import Workers
from bayes_itr.progress import progress_bar
from bayes_itr.report import recipe
from bayes_itr.report.evidence import Evidence
from bayes_itr.report.verdict import Verdict
from bayes_itr.rules.fit import Fit, require_room
from bayes_itr.study.outcomes import Survival
from bayes_itr.study.study import Study, require_study

OUTPUTS = ("report.html", "patients.csv", "fit.nc", "results.json")
BAYESIAN, _SHORT = "Bayesian", "Short rule"  # the rule's own names in comparisons


class Analysis(Evidence):
    """Made by `analyze`."""

    def __repr__(self) -> str:
        theta = self.fit.gains().loc["best_arm"]
        return (
            f"<Analysis of {len(self.study):,} patients: {self.verdict}; best single arm {self.fit.best_arm!r}; "
            f"Θ {theta['mean']:.3g} ({theta['lower']:.3g} to {theta['upper']:.3g}) by the model>"
        )

    def _repr_html_(self) -> str:
        return Verdict(self.results, self.study.question).card()

    def summary(self) -> str:
        """The report's verdict, as plain text."""
        return str(Verdict(self.results, self.study.question))

    def save(self, folder: str | PathLike[str]) -> None:
        """Write report.html, patients.csv, fit.nc and results.json. Earlier ones stay unless all four succeed."""
        from bayes_itr.report.page import render

        with replacing(*(Path(folder, name) for name in OUTPUTS)) as (report, patients, saved, results):
            report.write_text(render(self), encoding="utf-8")
            write_recommendations(self.recommendations, self.study.ids, patients)
            self.fit.save(saved)
            results.write_text(json.dumps(self.results, indent=2) + "\n", encoding="utf-8")


def analyze(
    study: Study,
    method: BayesianMethod | None = None,
    seed: int | None = None,
    progress: bool = True,
    *,
    compare: Sequence[Reference] | None = None,
    subgroups: By | None = None,
    markers: Sequence[Marker] = (),
    workers: Workers = None,
    plan: str | None = None,
) -> Analysis:
    """Fit the Bayesian rule, validate it, check its model, and set it beside reference methods.

    `compare` lists the reference methods. Default: `frequentist.GLM`, or `frequentist.ALearning` when the study is
    too small for it; for survival, `frequentist.ALearning`, and `frequentist.Cox` if there are events enough.
    `subgroups` is the `by` of `subgroups`, `markers` lists `markers.Marker`s to assess, and `workers` is as in
    `validate`. `plan` is the text of a plan that states all this, for the report to print in place of Python.
    """
    require_study(study)
    if method is not None and not isinstance(method, BayesianMethod):
        raise InputError(f"analyze needs a Bayesian method such as GLM(), not {method!r}. Others go under compare=.")
    if compare is not None and not (
        isinstance(compare, Sequence) and all(isinstance(one, Reference) for one in compare)
    ):
        raise InputError("compare must be a list of reference methods, such as [frequentist.ALearning()].")
    method, seed = method or default_method(study.outcome), checked_seed(seed)
    if not (isinstance(markers, Sequence) and all(isinstance(one, Marker) for one in markers)):
        raise InputError('markers must be a list such as [markers.Marker("kras", positive="wild-type")].')
    compared = study.comparable
    require_room(method, study)
    # These come first, so that a mistake in them shows before the long work.
    factors = read_factors(compared, subgroups)
    asked = {"method": method, "seed": seed, "compare": compare, "subgroups": subgroups, "markers": markers or None}
    text = recipe.in_python(study, **asked) if plan is None else recipe.in_toml(plan)
    with progress_bar("Assessing markers", None, progress and bool(markers)):
        findings, marker_notes = drop_small_strata([marker.findings(study, seed) for marker in markers])
    with progress_bar("Cross-checking", None, progress):
        cox = survival.cox_without_shrinkage(study) if isinstance(study.outcome, Survival) else None
        references = _named(_default_references(compared, cox) if compare is None else compare)
        twins: dict[str, Fit] = {
            name: cox if cox and isinstance(one, frequentist.Cox) else fit(study, one, seed, False)
            for name, one in references.items()
        }
    short = Simplified(method)
    methods = {BAYESIAN: method, **references, _SHORT: short}
    validation, by_fold = validate_first(compared, methods, seed, progress, workers)
    # The main fit comes after the refits, so that its draws do not share memory with them.
    fitted = fit(study, method, seed, progress)
    with progress_bar("Valuing the rule", None, progress):
        fitted.value()
        validation.allow_for(fitted)
        curves = survival.checks(fitted, study, cox) if isinstance(fitted, BayesianSurvivalFit) else None
    with progress_bar("Checking the model", None, progress):
        checks, overlap = check_model(fitted, progress=False), check_overlap(study) if study.cohort else None
    recommendations = fitted.recommend(progress=progress)
    with progress_bar("Describing the rule", None, progress):
        analysis = Analysis(
            study=study,
            fit=fitted,
            validation=validation,
            twins=twins,
            comparison=Comparison(compared, _only(by_fold, [BAYESIAN, *references]), seed),
            checks=checks,
            recommendations=recommendations,
            modifiers=fitted.modifiers(),
            short_rule=short.shortened(fitted),
            short_comparison=Comparison(compared, _only(by_fold, [BAYESIAN, _SHORT]), seed),
            survival=curves,
            overlap=overlap,
            subgroups=Subgroups(fitted, *factors),
            markers=findings,
            marker_notes=marker_notes,
            rule_as_marker=_as_marker(study, validation, seed),
            plan={"language": "Python" if plan is None else "TOML", "text": text},
        )
    fitted.verdict, fitted.cautions = analysis.verdict, analysis.cautions
    return analysis


def _only(by_fold: Sequence[Scored], names: Sequence[str]) -> list[Scored]:
    return [one._replace(rules={name: one.rules[name] for name in names}) for one in by_fold]


def _as_marker(study: Study, validation: Validation, seed: int) -> list[Performance]:
    found = []
    for arm in study.question.others if validation.confirmed else ():
        # There are no indices for a continuous outcome, or for an arm that the rule prefers for all or for none.
        with suppress(InputError):
            found.append(from_rule(study, validation, arm=study.arms[arm], seed=seed))
    return found


def _named(methods: Sequence[Reference]) -> dict[str, Reference]:
    """A name does not tell every option, so methods that share one are numbered."""
    named: dict[str, Reference] = {}
    for method in methods:
        if method not in named.values():
            earlier = sum(one.name == method.name for one in named.values())
            named[method.name + f", no. {earlier + 1}" * bool(earlier)] = method
    return named


def _default_references(study: Study, cox: Fit | None) -> list[Reference]:
    if cox:
        return [frequentist.Cox(), frequentist.ALearning()]
    if isinstance(study.outcome, Survival) or is_wide(study, study.seen):
        return [frequentist.ALearning()]
    return [frequentist.GLM()]
