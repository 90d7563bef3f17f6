"""The package's errors and warnings, and the wording and argument checks that they share."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """Input that cannot be analysed. The message names the column, the rows or values, and the way out."""


class ConvergenceError(RuntimeError):
    """The chains did not converge, even after sampling longer and more carefully."""


class CovariateWarning(UserWarning):
    """A covariate of new patients is empty, or has values far outside the study's range."""


def plain(value: Any) -> Any:
    """A numpy scalar as the Python value that users would type."""
    return value.item() if hasattr(value, "item") and getattr(value, "ndim", None) == 0 else value


def listing(values: Iterable[Any], most: int = 6) -> str:
    values = list(values)
    shown = ", ".join(repr(plain(value))[:60] for value in values[:most])
    return shown + (f" and {len(values) - most:,} more" if len(values) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggestion(name: Any, known: Iterable[Any]) -> str:
    """A sentence that offers the nearest known name, or else lists the known ones."""
    by_text = {str(option).casefold(): option for option in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_text, n=1)
    if nearest:
        return f"Did you mean {listing([by_text[nearest[0]]])}?"
    return f"Choose from {listing(by_text.values(), 12)}." if by_text else "It has no values."


def require_choice(argument: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{argument} must be one of {listing(choices)}, not {value!r}.")


def require_number(argument: str, value: Any, above: float = -math.inf, below: float = math.inf) -> None:
    if not _is_instance(value, Real) or not above < float(value) < below:
        limits = [f" above {above:g}"] * math.isfinite(above) + [f" below {below:g}"] * math.isfinite(below)
        raise InputError(f"{argument} must be a finite number{' and'.join(limits)}, not {value!r:.80}.")


def require_count(argument: str, value: Any, least: int) -> None:
    if not _is_instance(value, Integral) or int(value) < least:
        raise InputError(f"{argument} must be a whole number of at least {least}, not {value!r:.80}.")


def _is_instance(value: Any, number_type: type) -> bool:
    """A bool and a numpy.timedelta64 are registered as integers, but are not numbers here."""
    is_duration = getattr(getattr(value, "dtype", None), "kind", "") == "m"
    return isinstance(value, number_type) and not isinstance(value, bool) and not is_duration
