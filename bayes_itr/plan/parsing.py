"""From a plan's name to its checked keys."""

import os
import re
import tomllib
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bayes_itr.errors import InputError, suggestion
from bayes_itr.plan.sections import PlanFile
from bayes_itr.study.outcomes import OUTCOMES
from bayes_itr.study.tables.unpacking import read_text

_PACKAGE = Path(__file__).parents[1]
# Inside the package once installed, and beside it in a checkout.
SHIPPED = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"
_MOST_BYTES = 20_000_000

# What is never guessed.
MEANINGS = {
    "treatment": "the column of arms",
    "control": "the arm that benefits are measured against",
    "predictive": "the baseline covariates that may change the treatment effect",
    "kind": '"continuous", "binary" or "survival"',
    "better": '"higher" or "lower": which way the outcome, the event\'s chance or the time to it is better',
    "column": "the outcome's column",
    "time": "the column of follow-up times",
    "status": "the column that tells an event from a censored time",
    "event": "the value that counts as the event",
    "horizon": "the time up to which event-free time is counted",
}


def find_plan(name: str | Path) -> Path:
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}
    if os.path.isfile(name):
        return Path(name)
    if str(name).removesuffix(".toml") in shipped:
        return shipped[str(name).removesuffix(".toml")]
    raise InputError(f"{name} is neither a file nor one of the shipped plans. {suggestion(name, shipped)}")


def plan_text(path: Path) -> str:
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is too large for a plan. If it is a table, draft its plan with `bayes-itr init`.")
    text, _ = read_text(path)
    # A lone carriage return ends a line for people, but not for TOML.
    return re.sub(r"\r+\n?", "\n", text)


def parse_plan(text: str, path: Path) -> PlanFile:
    try:
        keys = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not a valid TOML plan: {error}. Text needs straight quotes, and a path forward slashes."
        ) from error
    try:
        stated = PlanFile.model_validate(keys)
    except ValidationError as error:
        # A mistyped or misplaced key is the cause of a missing one, so it is told first.
        if all(problem["type"] == "missing" for problem in error.errors()):
            _require_complete(keys, path)
        raise InputError(f"In {path}: {' '.join(map(_explain, error.errors()))}") from error
    _require_complete(keys, path)
    if (stated.data is None) == (stated.dataset is None):
        raise InputError(f'{path} must state either data = "file.csv" or dataset = "name", and not both.')
    return stated


def outcome_keys(kind: str) -> list[str]:
    """Those that an outcome of this kind must have, beside its direction."""
    return [field.name for field in fields(OUTCOMES[kind]) if field.default is MISSING and field.name != "better"]


def _require_complete(keys: dict[str, Any], path: Path) -> None:
    """One message for all that is left to state."""
    outcome = keys.get("outcome", {})
    outcome = outcome if isinstance(outcome, dict) else {"kind": outcome}
    left = [f"{key!r} is missing: {MEANINGS[key]}" for key in ("treatment", "control", "predictive") if key not in keys]
    left += [f"'outcome.{key}' is missing: {MEANINGS[key]}" for key in ("kind", "better") if key not in outcome]
    if (kind := str(outcome.get("kind")).strip().lower()) in OUTCOMES:
        left += [
            f"under [outcome], {key!r} is missing: {MEANINGS[key]}" for key in outcome_keys(kind) if key not in outcome
        ]
    else:
        by_kind = "; ".join(f"{', '.join(outcome_keys(kind))} if {kind}" for kind in OUTCOMES)
        left.append(f"under [outcome], by its kind: {by_kind}")
    if len(left) == 1:
        raise InputError(f"In {path}, {left[0]}. State it; it is never guessed.")
    if left:
        raise InputError("\n  - ".join([f"{path} leaves these to state, and none is ever guessed:", *left]))


def _explain(problem: Any) -> str:
    key = ".".join(str(part) for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "missing":
        return f"{key!r} is missing. State it (a key of the plan itself goes above the first [section])."
    if problem["type"] == "value_error":
        return f"{f'under [{key}], ' if key else ''}{problem['ctx']['error']}"
    expected = "should be a [section]" if problem["type"] == "model_type" else problem["msg"].removeprefix("Input ")
    return f"{key!r} {expected}, not {problem['input']!r}."
