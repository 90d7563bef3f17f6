"""Saved fits: one netCDF file, with no pickle and no patient. docs/saved-fits.md describes the format."""

import json
import os
import warnings
import zlib
from collections.abc import Mapping
from dataclasses import fields
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import xarray as xr

from bayes_itr.bayes import variables
from bayes_itr.bayes.basis.basis import Basis, layout_of
from bayes_itr.bayes.basis.lines import Lines
from bayes_itr.bayes.basis.terms import TERM
from bayes_itr.bayes.clock import Clock
from bayes_itr.bayes.convergence import Diagnostics
from bayes_itr.bayes.event_times import EventTimes
from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.bayes.likelihoods import Gaussian, Logistic
from bayes_itr.bayes.models import MODELS
from bayes_itr.bayes.posterior import Group
from bayes_itr.bayes.priors import PRIORS, Scales
from bayes_itr.bayes.residuals import Residuals
from bayes_itr.bayes.survival_fit import fit_class
from bayes_itr.errors import CovariateWarning, InputError, plain
from bayes_itr.outputs import replacing
from bayes_itr.rules.decisions import Value
from bayes_itr.study.cohort.adjustment import Adjustment
from bayes_itr.study.cohort.overlap import Overlap
from bayes_itr.study.cohort.propensity import Index
from bayes_itr.study.cohort.regions import Region
from bayes_itr.study.conditions import Condition
from bayes_itr.study.covariates import Covariates
from bayes_itr.study.encoding import Encoding
from bayes_itr.study.limits import within_memory
from bayes_itr.study.naming import Naming
from bayes_itr.study.outcomes import OUTCOMES
from bayes_itr.study.question import Question
from bayes_itr.study.study import Study, require_study

FORMAT_VERSION = 6
_SEAL = b"bayes-itr crc32 "
_CHANGED = "it was changed after it was saved"
_LIKELIHOODS = {likelihood.kind: likelihood for likelihood in (Gaussian, Logistic, EventTimes)}
_ENCODING = {
    "covariate": ("lowest", "highest"),
    "term": ("source", "level", "centre", "column", "loading", "is_rare"),
}
_VALUE = {
    "arm_means": ("arm", "sample"),
    "gains": ("arm", "sample"),
    "regret": ("sample",),
    "best_arm": (),
    "allocation": ("arm",),
}


def save(fit: BayesianFit, path: str | PathLike[str]) -> None:
    description = {
        "question": fit.question,
        "covariates": fit.encoding.covariates,
        "method": fit.method,
        "likelihood": fit.likelihood,
        "groups": fit.groups,
        "diagnostics": fit.diagnostics,
        "residuals": fit.residuals,
        "seed": fit.seed,
        "notes": fit.notes,
        "verdict": fit.verdict,
        "cautions": fit.cautions,
        "effective_sizes": fit.effective_sizes,
        "fingerprint": fit.fingerprint if fit.study is None else fit.study.fingerprint,
        "regions": [] if fit.overlap is None else fit.overlap.regions,
    }
    attributes = {
        "format": "bayes-itr fit",
        "format_version": FORMAT_VERSION,
        "written_by": f"bayes-itr {version('bayes-itr')}",
        "description": json.dumps(description, default=describe),
    }
    groups = fit.datasets(variables.named(fit.layout, fit.groups, fit.draws))
    groups["/"] = xr.Dataset(attrs=attributes)
    groups["encoding"] = xr.Dataset(
        {name: (dim, getattr(fit.encoding, name)) for dim, names in _ENCODING.items() for name in names}
    )
    groups["value"] = xr.Dataset({name: (dims, getattr(fit.value(), name)) for name, dims in _VALUE.items()})
    groups |= _cohort_groups(fit) | _basis_groups(fit.basis)
    # Checksums, so that a damaged copy fails to open rather than giving other recommendations.
    groups["/"].attrs["checksum"] = _checksum(groups)
    checked = {
        f"/{group}": {
            name: {"fletcher32": True} for name, array in dataset.data_vars.items() if array.ndim and array.size
        }
        for group, dataset in groups.items()
        if group != "/"
    }
    # Built in memory, because HDF5 ends the process with a segmentation fault when a write to disk fails.
    with (
        xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf", encoding=checked) as content,
        replacing(Path(path)) as (draft,),
        draft.open("w+b") as file,
    ):
        file.write(content)
        file.seek(0)
        file.write(_seal(file, len(content)))


def _seal(file: BinaryIO, size: int) -> bytes:
    """A checksum of the file's first bytes, to follow them. netCDF readers pass over it, and editors drop it."""
    total = 0
    for start in range(0, size, 2**22):
        total = zlib.crc32(file.read(min(2**22, size - start)), total)
    return _SEAL + f"{total:08x}".encode()


def _check_seal(path: Path) -> None:
    """Before HDF5 sees the file, since some damage makes that library hang or crash."""
    size = max(0, path.stat().st_size - len(_SEAL) - 8)
    with path.open("rb") as file:
        file.seek(size)
        seal = file.read()
        file.seek(0)
        if seal.startswith(_SEAL) and seal != _seal(file, size):
            raise ValueError(_CHANGED)


def _checksum(groups: Mapping[str, xr.Dataset]) -> str:
    """Of all that is read back, for a file that was edited or rewritten and so has lost its seal."""
    root = groups["/"].attrs
    total = zlib.crc32(f"{root['format_version']} {root['description']}".encode())
    for group in sorted(groups):
        for name, array in sorted((str(name), array.values) for name, array in groups[group].data_vars.items()):
            total = zlib.crc32(f"{group} {name} {array.shape}".encode(), total)
            # A chain at a time, since draws are views that must be copied to be read in order.
            for part in array if array.ndim > 2 else [array]:
                total = zlib.crc32(np.ascontiguousarray(part, array.dtype.newbyteorder("<")), total)
    return f"{total:08x}"


def _cohort_groups(fit: BayesianFit) -> dict[str, xr.Dataset]:
    def index(name: str, one: Index) -> dict[str, Any]:
        return {
            f"{name}_further": ((f"{name}_further_term", "ramps"), one.further),
            f"{name}_slopes": ((f"{name}_row", f"{name}_term"), one.slopes),
        }

    groups = {}
    if (overlap := fit.overlap) is not None:
        groups["overlap"] = index("propensity", overlap.propensity) | {"least_chances": ("arm", overlap.least_chances)}
    if (added := fit.adjustment) is not None and added.remainder is not None:
        groups["adjustment"] = {
            **index("propensity", added.propensity),
            **index("remainder", added.remainder),
            "markers": ("marker", added.markers),
            "curves": (("curve_term", "ramps"), added.curves),
            "centre": ("column", added.centre),
        }
    return {name: xr.Dataset(arrays) for name, arrays in groups.items()}


def _basis_groups(basis: Basis | None) -> dict[str, xr.Dataset]:
    if basis is None:
        return {}
    by_term = {name: basis.terms[name] for name in TERM.names or ()}
    by_term |= {name: getattr(basis, name) for name in ("centre", "scale", "trends", "is_predictive")}
    return {
        "lines": xr.Dataset({field.name: ("column", getattr(basis.lines, field.name)) for field in fields(Lines)}),
        "basis": xr.Dataset({name: (("term", f"of_{name}")[: array.ndim], array) for name, array in by_term.items()}),
    }


def _restore_basis(lines: dict[str, Any], by_term: dict[str, Any]) -> Basis:
    terms = np.zeros(len(by_term["centre"]), TERM)
    for name in TERM.names or ():
        terms[name] = by_term.pop(name)
    return Basis(Lines(**lines), terms, **by_term)


def _restore_overlap(arrays: dict[str, Any], regions: list[Any]) -> Overlap:
    found = [Region(**one | {"conditions": [Condition(**part) for part in one["conditions"]]}) for one in regions]
    return Overlap(_restore_index(arrays, "propensity"), arrays["least_chances"], found)


def _restore_adjustment(arrays: dict[str, Any]) -> Adjustment:
    propensity, remainder = _restore_index(arrays, "propensity"), _restore_index(arrays, "remainder")
    return Adjustment(propensity, remainder, arrays["markers"], arrays["curves"], arrays["centre"])


def _restore_index(arrays: dict[str, Any], name: str) -> Index:
    return Index(arrays[f"{name}_further"], arrays[f"{name}_slopes"])


def describe(value: Any) -> Any:
    """For `json.dumps`: a dataclass as its fields, with its kind where it is one of several."""
    if not hasattr(value, "__dataclass_fields__"):
        return plain(value) if hasattr(value, "item") else str(value)
    kind = {"kind": value.kind} if hasattr(value, "kind") else {}
    return kind | {field.name: getattr(value, field.name) for field in fields(value) if field.repr}


def load(path: str | PathLike[str], study: Study | None = None) -> BayesianFit:
    """Open a saved fit.

    Alone it scores new patients and gives Θ at the study's threshold. With the `study` that it was
    fitted to, it does everything.
    """
    if not isinstance(path, str | PathLike):
        raise InputError(f"load needs the path of a saved fit, not {type(path).__name__}.")
    if not os.path.isfile(path):
        raise InputError(f"There is no saved fit at {path}. `bayes-itr run` writes one as fit.nc.")
    try:
        _check_seal(Path(path))
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="sort") as tree:
            _check_format(tree.attrs, path)
            with within_memory(tree.nbytes, f"Opening {path}", "Save a smaller fit with fit.thinned(200).save(path)"):
                try:
                    fit = _verified(tree.load())
                except InputError as error:
                    # Its advice is for whoever states a study or a method.
                    raise ValueError("its description is not valid") from error
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"There is no permission to read {path}.") from error
    # Damage can surface as any error, in any of the libraries that read the file.
    except Exception as error:
        raise InputError(
            f"{path} is damaged, or is not a fit saved by bayes-itr ({error!s:.200}). Get a new copy, or fit it again."
        ) from error
    if study is not None:
        _check_same_study(fit, study)
        fit.study = study.as_fitted(fit.encoding, fit.overlap, fit.adjustment)
    return fit


def _check_format(attributes: Mapping[Any, Any], path: object) -> None:
    if str(attributes.get("format")) != "bayes-itr fit":
        raise InputError(f"{path} is not a fit saved by bayes-itr. `bayes-itr run` writes one as fit.nc.")
    number = plain(attributes.get("format_version"))
    if type(number) is not int or number < 1:
        raise ValueError(f"its format_version is {number!r}")
    if number > FORMAT_VERSION:
        writer = attributes.get("written_by", f"format {number}")
        raise InputError(f"{path} was saved by a newer version ({writer!s:.60}). Upgrade bayes-itr.")


def _verified(tree: xr.DataTree) -> BayesianFit:
    if tree.attrs["format_version"] >= 5 or "checksum" in tree.attrs:
        groups = {"/": tree, **tree.children}
        if tree.attrs["checksum"] != _checksum({name: node.to_dataset() for name, node in groups.items()}):
            raise ValueError(_CHANGED)
        return _restore(tree)
    fit = _restore(tree)
    _try_out(fit)
    return fit


def _try_out(fit: BayesianFit) -> None:
    """Earlier formats have no checksum of their own, but their parts must at least fit together."""
    question, covariates, layout = fit.question, fit.encoding.covariates, fit.layout
    value, some = fit.value(), fit.thinned(8)
    covered = [[j for one in fit.groups if one.part == part for j in range(one.start, one.stop)] for part in (0, 1)]
    typical = [own[0] if own else np.nan for own in covariates.levels]
    with warnings.catch_warnings(action="ignore", category=CovariateWarning):
        rule = some.recommend(pd.DataFrame([typical], columns=pd.Index(covariates.names, tupleize_cols=False)))
    is_sound = (
        covered == [[*range(layout.n_main)], [*range(layout.n_predictive)]]
        and len(set(question.arms)) == len(question.threshold) == len(value.gains)
        and type(question.control) is int
        and question.control >= 0
        and np.isfinite([*question.threshold, *rule["benefit"], fit.draws.coefficients.sum(dtype=float)]).all()
        and len(some.coefficients())
        and fit._repr_html_()
    )
    if not is_sound:
        raise ValueError("its parts do not fit together")


def _restore(tree: xr.DataTree) -> BayesianFit:
    def arrays(group: str) -> dict[str, Any]:
        return {str(name): array.values for name, array in tree[group].data_vars.items()}

    saved = json.loads(tree.attrs["description"])
    if tree.attrs["format_version"] == 1:
        _upgrade_format_1(saved)
    naming = Naming(**saved["question"].get("naming", {}))
    outcome = _of_kind(OUTCOMES, saved["question"]["outcome"]).named(naming)
    question = Question(**saved["question"] | {"outcome": outcome, "naming": naming})
    encoding_arrays = arrays("encoding")
    if tree.attrs["format_version"] < 6:
        encoding_arrays["is_rare"] = np.zeros(len(encoding_arrays["source"]), dtype=bool)
    encoding = Encoding(Covariates(**saved["covariates"]), **encoding_arrays)
    priors = {name: _of_kind(PRIORS, saved["method"][name]) for name in ("prior", "prognostic_prior")}
    groups = [Group(**group | {"scales": Scales(**group["scales"])}) for group in saved["groups"]]
    overlap = _restore_overlap(arrays("overlap"), saved["regions"]) if "overlap" in tree else None
    adjustment = _restore_adjustment(arrays("adjustment")) if "adjustment" in tree else None
    basis = _restore_basis(arrays("lines"), arrays("basis")) if "basis" in tree else None
    draws = variables.flattened(layout_of(question, encoding, adjustment, basis), groups, arrays("posterior"))
    draws.sample_stats = arrays("sample_stats")
    clock = {"clock": Clock(**saved["likelihood"]["clock"])} if "clock" in saved["likelihood"] else {}
    likelihood = _of_kind(_LIKELIHOODS, saved["likelihood"] | clock)
    method, diagnostics = _of_kind(MODELS, saved["method"] | priors), Diagnostics(**saved["diagnostics"])
    residuals = Residuals(**saved["residuals"])
    fit = fit_class(likelihood)(
        question,
        encoding,
        None,
        method,
        likelihood,
        groups,
        draws,
        diagnostics,
        residuals,
        saved["seed"],
        overlap,
        adjustment,
        basis,
    )
    fit.fingerprint = saved["fingerprint"]
    if tree.attrs["format_version"] >= 5:
        fit.notes, fit.verdict, fit.cautions = saved["notes"], saved["verdict"], saved["cautions"]
    if saved.get("effective_sizes"):
        fit.effective_sizes = saved["effective_sizes"]
    value = arrays("value")
    value["best_arm"] = int(value["best_arm"])
    fit.values[tuple(question.threshold)] = Value(**value)
    return fit


def _upgrade_format_1(saved: dict[str, Any]) -> None:
    """It had one method, and the outcome told the likelihood."""
    saved["method"]["kind"] = "glm"
    saved["likelihood"]["kind"] = {"continuous": "normal", "binary": "logistic"}[saved["question"]["outcome"]["kind"]]


def _of_kind(kinds: dict[str, Any], saved: dict[str, Any] | None) -> Any:
    return saved and kinds[saved["kind"]](**{name: value for name, value in saved.items() if name != "kind"})


def _check_same_study(fit: BayesianFit, study: Study) -> None:
    require_study(study)
    ours, theirs = fit.question, study.question
    horizon = getattr(ours.outcome, "horizon", None)
    same = {
        "patients, their order, the columns used or the design": fit.fingerprint == study.fingerprint,
        "outcome's kind or direction": (ours.outcome.kind, ours.outcome.sign)
        == (theirs.outcome.kind, theirs.outcome.sign),
        f"horizon, which is {horizon} in the fit": horizon == getattr(theirs.outcome, "horizon", None),
        "control arm": ours.control == theirs.control,
        "threshold": ours.threshold == theirs.threshold,
    }
    for what, agrees in same.items():
        if not agrees:
            raise InputError(
                f"This is not the study that the fit was made from: they differ in the {what}. "
                "Pass the original study, or load the fit alone to score other patients."
            )
