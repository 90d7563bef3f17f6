"""A publication's numbers, as they are typed on the command line."""

from typing import Any

from bayes_itr.errors import InputError
from bayes_itr.markers.performance import STRATA
from bayes_itr.markers.published import from_hazard_ratios, from_rates
from bayes_itr.markers.request import Findings


def from_typed(rates: dict[str, Any], ratios: dict[str, Any], prevalence: str | None) -> Findings:
    """From whichever of the two has entries."""
    share = None if prevalence is None else _rate("prevalence", prevalence)
    if rates and ratios:
        options = [f"--{name.replace('_', '-')}{'-hr' * (name in STRATA)}" for name in ratios]
        raise InputError(f"Remove {', '.join(options)}: that is for hazard ratios. Rates are of the good outcome.")
    if rates:
        if len(rates) < 4:
            raise InputError(
                "Give all of --positive-treated, --positive-control, --negative-treated, --negative-control."
            )
        return Findings(from_rates(**{name: _rate(name, text) for name, text in rates.items()}, prevalence=share), [])
    if not {"positive", "negative"} <= ratios.keys():
        raise InputError("Give a plan, four response rates, or both --positive-hr and --negative-hr. See --help.")
    return Findings(from_hazard_ratios(**ratios, prevalence=share), [])


def _rate(name: str, text: str) -> Any:
    try:
        if "/" in text:
            return tuple(map(int, text.split("/")))
        return float(text.strip()[:-1]) / 100 if text.strip().endswith("%") else float(text)
    except ValueError:
        raise InputError(f"--{name.replace('_', '-')} must be like 0.607, 60.7% or 37/61, not {text!r}.") from None
