"""What it takes to run an analysis again."""

import platform
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from importlib.metadata import version
from typing import Any

import tomlkit

from bayes_itr.errors import InputError, plain
from bayes_itr.study.columns import loose
from bayes_itr.study.study import Study

_LIBRARIES = "numpy", "scipy", "pandas", "numba", "scikit-learn", "statsmodels", "pymc", "nutpie"


def versions() -> dict[str, str]:
    return {"Python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def in_toml(plan: str) -> str:
    """Without its comments, which were not written for the report's readers, and without any ids that it keeps."""
    try:
        keys = tomllib.loads(plan)
    except (tomllib.TOMLDecodeError, TypeError) as error:
        raise InputError(f"plan must be the text of a TOML plan ({error}).") from error
    joined = keys.get("join", [])
    tables = [keys, *([joined] if isinstance(joined, dict) else joined)]
    ids = {loose(table["id"]) for table in tables if "id" in table}
    for kept in (table.get("keep", {}) for table in tables):
        kept |= {name: "(the ids are not shown)" for name in kept if loose(name) in ids}
    return tomlkit.dumps(keys).strip()


def in_python(study: Study, **asked: Any) -> str:
    """Code that states the study again from its `table`, and calls `analyze` with these arguments."""
    question, own, naming = study.question, study.covariates, study.question.naming
    stated = {
        "outcome": study.outcome,
        "treatment": question.treatment,
        "control": study.control,
        "predictive": own.names[: own.n_predictive],
        "design": study.design,
    }
    optional = {
        "prognostic": own.names[own.n_predictive :],
        "categorical": [name for name, levels in zip(own.names, own.levels, strict=True) if levels],
        "id": question.id,
        "threshold": any(question.threshold) and dict(zip(question.arms, question.threshold, strict=True)),
        "missing_outcomes": study.missing_outcomes == "drop" and "drop",
        "missing_codes": study.declarations.missing_codes,
        "numeric": study.declarations.numeric,
        "labels": naming.labels,
        "units": naming.units,
        "arm_labels": {arm: naming.arm(arm) for arm in study.arms if str(arm) in naming.arms},
    }
    stated |= {name: value for name, value in optional.items() if value}
    asked = {name: value for name, value in asked.items() if value is not None}
    return f"study = bi.Study(\n    table,\n{_lines(stated)})\nanalysis = bi.analyze(\n    study,\n{_lines(asked)})"


def _lines(arguments: dict[str, Any]) -> str:
    return "".join(f"    {name}={_code(value)},\n" for name, value in arguments.items())


def _code(value: Any) -> str:
    value, place = plain(value), type(value).__module__.split(".")
    if is_dataclass(value) and place[0] == "bayes_itr":
        arguments = [
            f"{field.name}={_code(getattr(value, field.name))}"
            for field in fields(value)
            if field.repr and field.init and not _is_default(getattr(value, field.name), field)
        ]
        package = f"{place[1]}." * (place[1] in ("frequentist", "markers"))
        return f"bi.{package}{type(value).__name__}({', '.join(arguments)})"
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_code(key)}: {_code(one)}' for key, one in value.items())}}}"
    # scikit-learn's ensembles can be iterated, and print themselves well.
    if isinstance(value, Iterable) and not (isinstance(value, str) or hasattr(value, "get_params")):
        return f"[{', '.join(map(_code, value))}]"
    return repr(value)


def _is_default(value: Any, field: Any) -> bool:
    default = field.default if field.default_factory is MISSING else field.default_factory()
    return type(value) is type(default) and bool(value == default)
