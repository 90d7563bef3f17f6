"""From a plan to its study and methods."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_itr.bayes.method import BayesianMethod
from bayes_itr.bayes.models import MODELS, default_method, default_model
from bayes_itr.errors import InputError, listing
from bayes_itr.evaluation.subgroups.factors import By
from bayes_itr.frequentist import Reference
from bayes_itr.markers.request import Marker
from bayes_itr.plan.parsing import find_plan, parse_plan, plan_text
from bayes_itr.plan.patients import Roles, codes_for_new_patients, read_patients
from bayes_itr.plan.sections import REFERENCES, PlanFile
from bayes_itr.study.columns import Columns, loose
from bayes_itr.study.study import Study
from bayes_itr.study.tables.table import Table, as_categories

_AS_IN_STUDY = {"treatment", "control", "predictive", "prognostic", "id", "threshold", "missing_outcomes"}
_AS_IN_STUDY |= {"missing_codes", "numeric", "labels", "units", "arm_labels"}


@dataclass(frozen=True)
class Plan:
    study: Study
    method: BayesianMethod
    compare: list[Reference] | None
    subgroups: By | None
    markers: list[Marker]
    seed: int
    inputs: list[Path]
    text: str


def read_plan(name: str | Path) -> Plan:
    """The plan in a TOML file, or the shipped plan of that name, with its data read and checked."""
    path = find_plan(name)
    text = plan_text(path)
    stated = parse_plan(text, path)
    outcome = stated.outcome.built()
    method = stated.method.build(MODELS[stated.method.kind] if stated.method.kind else default_model(outcome))
    if not (stated.method.kind or stated.method.basis):
        method = replace(method, basis=default_method(outcome).basis)
    compare = None if stated.compare is None else [one.build(REFERENCES[one.kind]) for one in stated.compare]

    asked = [*(stated.subgroups or ()), *(name for one in stated.markers for name in (one.column, *one.adjust))]
    patients = read_patients(stated, _roles(stated, asked), path.parent)
    table = patients.table.frame
    _name_by_labels(stated, patients.table)
    # A subgroup or a marker need not be a covariate, and `Study` takes only those as categorical.
    coded = [name for name in stated.categorical if loose(name) in map(loose, asked)]
    for column in Columns(table).expand(coded, "categorical"):
        table[column] = as_categories(table[column])
    study = Study(
        table,
        outcome=stated.outcome.built(),
        design=stated.design.built(),
        categorical=[name for name in stated.categorical if name not in coded],
        **stated.model_dump(include=_AS_IN_STUDY),
    )
    study.excluded.update(patients.excluded)
    study.notes[:0] = patients.table.notes
    study.covariates.missing_codes.update(codes_for_new_patients(stated, patients.table, study.covariates.names))
    markers = [one.build(Marker) for one in stated.markers]
    return Plan(study, method, compare, stated.subgroups, markers, stated.seed, [path, *patients.files], text)


def _roles(stated: PlanFile, asked: list[str]) -> Roles:
    outcome, design = stated.outcome, stated.design
    of_design = design.built().columns()
    used = [*outcome.built().columns, stated.treatment, *stated.predictive, *stated.prognostic, *of_design, *asked]
    numeric = [*stated.numeric, outcome.time, outcome.column if outcome.kind == "continuous" else None]
    numeric += [name for name, cuts in (stated.subgroups or {}).items() if cuts]
    numeric += [one.column for one in stated.markers if one.cutoff is not None]
    labelled = [stated.treatment, outcome.coded_column, design.by]
    labelled += [one.column for one in stated.markers if one.cutoff is None]
    return Roles(used, list(filter(None, numeric)), list(filter(None, labelled)))


def _name_by_labels(stated: PlanFile, table: Table) -> None:
    """A plan may name a labelled value by its code, and the table now holds labels."""
    columns = Columns(table.frame)

    def namer(column: str | None, role: str) -> Callable[[Any], Any]:
        name = columns.find(column, role) if column in columns else None
        labels = table.value_labels.get(str(name))
        if not (labels and isinstance(table.frame[name].dtype, pd.CategoricalDtype)):
            return lambda value: value
        return lambda value: [*map(labels.label, value)] if isinstance(value, list) else labels.label(value)

    def keyed(mapping: Any, name: Callable[[Any], Any]) -> Any:
        if not isinstance(mapping, dict):
            return mapping
        if len(named := {name(key): value for key, value in mapping.items()}) < len(mapping):
            raise InputError(f"{listing(mapping)} names one value by both its code and its label. Name each once.")
        return named

    arm, ending = namer(stated.treatment, "treatment"), namer(stated.outcome.coded_column, "outcome")
    stated.control = arm(stated.control)
    stated.threshold, stated.arm_labels = keyed(stated.threshold, arm), keyed(stated.arm_labels, arm)
    for key in stated.outcome.model_fields_set & {"event", "nonevent", "censored"}:
        setattr(stated.outcome, key, ending(getattr(stated.outcome, key)))
    if isinstance(chances := stated.design.probabilities, dict):
        if stated.design.by is None:
            stated.design.probabilities = keyed(chances, arm)
        else:
            by_stratum = keyed(chances, namer(stated.design.by, "strata"))
            stated.design.probabilities = {stratum: keyed(own, arm) for stratum, own in by_stratum.items()}
    for marker in stated.markers:
        if marker.cutoff is None:
            marker.positive = namer(marker.column, "marker")(marker.positive)
        if marker.arm is not None:
            marker.arm = arm(marker.arm)
