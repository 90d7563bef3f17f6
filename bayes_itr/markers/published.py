"""A marker's indices from the few numbers that a publication gives."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from bayes_itr.errors import InputError, listing, require_choice, require_count, require_number
from bayes_itr.markers.formulas import Hazards, Rates
from bayes_itr.markers.performance import STRATA, Performance
from bayes_itr.markers.strata import Share, Stratum, normal_hazards, of_rates

type Rate = float | tuple[int, int]

_MOST_PATIENTS = 10**9
# How far, in its standard errors, rounding and skew may put an estimate from the middle of its interval.
_OFF_CENTRE = 1


def from_rates(
    *,
    positive_treated: Rate,
    positive_control: Rate,
    negative_treated: Rate,
    negative_control: Rate,
    prevalence: Rate | None = None,
    seed: int = 0,
) -> Performance:
    """From how often the good outcome occurred in each marker stratum and arm.

    Parameters
    ----------
    positive_treated, positive_control, negative_treated, negative_control
        Rates from 0 to 1, or else ``(responders, patients)`` for each. Only counts give intervals.
    prevalence
        The share of patients who are marker-positive, taken as known, or ``(positive, patients)``.
        Default: estimated from the counts.
    """
    stated = {
        "positive_treated": positive_treated,
        "positive_control": positive_control,
        "negative_treated": negative_treated,
        "negative_control": negative_control,
    }
    rng, cells = generator(seed), {name: _rate(name, value) for name, value in stated.items()}
    counts = {name: cell for name, cell in cells.items() if isinstance(cell, tuple)}
    if not counts:
        rates = np.reshape(list(cells.values()), (2, 2, 1))
        strata = [Stratum(Rates(*pair)) for pair in rates]
        return Performance(strata, _prevalence(prevalence, rng), "A marker, from response rates.")
    if lacking := [name for name in cells if name not in counts]:
        raise InputError(f"Give (responders, patients) for {listing(lacking)} too, or rates for all four.")
    shares = [Share.counted(*cell, rng) for cell in counts.values()]
    sizes = np.reshape([patients for _, patients in counts.values()], (2, 2)).sum(axis=1).tolist()
    share = _prevalence((sizes[0], sum(sizes)) if prevalence is None else prevalence, rng)
    strata = [of_rates(*shares[:2]), of_rates(*shares[2:])]
    return Performance(strata, share, "A marker, from counts of responders.", patients=sizes)


def from_hazard_ratios(
    *,
    positive: float,
    negative: float,
    prevalence: Rate | None,
    positive_events: int | None = None,
    negative_events: int | None = None,
    positive_interval: tuple[float, float] | None = None,
    negative_interval: tuple[float, float] | None = None,
    interval_level: float = 0.95,
    treated_share: float = 0.5,
    better: str = "higher",
    seed: int = 0,
) -> Performance:
    """From the hazard ratio, treated over control, in each marker stratum.

    Parameters
    ----------
    prevalence
        The share of patients who are marker-positive, taken as known, or ``(positive, patients)``.
    positive_events, negative_events
        Each stratum's events in both arms together, in a trial that gave `treated_share` of patients the treatment.
    positive_interval, negative_interval
        Or else the ratio's confidence interval, at `interval_level`. Without either, there are no intervals.
    better
        ``"higher"`` when the event is bad, so that a longer time is better; ``"lower"`` when it is good.
    """
    require_choice("better", better, ("higher", "lower"))
    require_number("interval_level", interval_level, above=0, below=1)
    require_number("treated_share", treated_share, above=0, below=1)
    if treated_share != 0.5 and positive_events is None and negative_events is None:
        raise InputError("treated_share serves only with positive_events and negative_events. Remove it.")
    if interval_level != 0.95 and positive_interval is None and negative_interval is None:
        raise InputError("interval_level is that of the stated intervals. For the result's, use summary(level=...).")
    rng, sign, strata = generator(seed), 1 if better == "higher" else -1, []
    stated = (positive, positive_events, positive_interval), (negative, negative_events, negative_interval)
    for name, (ratio, events, limits) in zip(STRATA, stated, strict=True):
        require_number(f"The hazard ratio (treated over control, not its logarithm) under {name}", ratio, above=0)
        if events is not None and limits is not None:
            raise InputError(f"Give {name}_events or {name}_interval, not both. The interval is the more exact.")
        error = None if limits is None else _error(f"{name}_interval", ratio, limits, interval_level)
        if events is not None:
            require_count(f"{name}_events", events, 1)
            error = (events * treated_share * (1 - treated_share)) ** -0.5
        draws = None if error is None else normal_hazards(np.log(ratio), error, sign, rng)
        strata.append(Stratum(Hazards(np.log(ratio), sign), draws, draws))
    if len(lacking := [name for name, one in zip(STRATA, strata, strict=True) if one.posterior is None]) == 1:
        raise InputError(f"Give {lacking[0]}_events or {lacking[0]}_interval too: intervals need both strata's.")
    event = "bad" if sign > 0 else "good"
    return Performance(strata, _prevalence(prevalence, rng), f"A marker, from hazard ratios of a {event} event.")


def generator(seed: int) -> np.random.Generator:
    require_count("seed", seed, 0)
    return np.random.default_rng(seed)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))


def _is_pair(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, set | dict) and [*map(_is_number, value)] == [True, True]


def _rate(name: str, value: Any) -> Rate:
    if _is_pair(value):
        count, total = value
        if count % 1 or total % 1 or not 0 <= count <= total or not 1 <= total <= _MOST_PATIENTS:
            raise InputError(
                f"{name} is {count:g} of {total:g} patients. Counts must be whole numbers, with the first from 0 up "
                "to the second, such as (37, 61)."
            )
        return int(count), int(total)
    if not _is_number(value):
        raise InputError(f"{name} must be a share such as 0.607, or counts such as (37, 61), not {value!r}.")
    if not 0 <= value <= 1:
        way_out = f" For {value:g}%, write {value / 100:g}." * bool(1 < value <= 100)
        raise InputError(f"{name} must be a share from 0 to 1, not {value:g}.{way_out}")
    return float(value)


def _prevalence(stated: Any, rng: np.random.Generator) -> Share:
    if stated is None:
        raise InputError("State the prevalence, the share of patients who are marker-positive.")
    rate = _rate("prevalence", stated)
    share = Share.counted(*rate, rng) if isinstance(rate, tuple) else Share.known(rate)
    if share.estimate in (0, 1):
        raise InputError(
            f"A prevalence of {share.estimate:g} leaves no marker-{STRATA[int(share.estimate)]} patients, so the "
            "marker tells nobody apart. It must be above 0 and below 1, such as 0.575."
        )
    return share


def _error(name: str, ratio: float, limits: Any, level: float) -> float:
    """The standard error of the log hazard ratio."""
    lower, upper = limits if _is_pair(limits) else (0, 0)
    if not 0 < lower <= ratio <= upper or lower == upper:
        raise InputError(f"{name} must be (lower, upper), above 0 and around the ratio {ratio:g}, not {limits!r}.")
    error = np.log(upper / lower) / (2 * special.ndtri((1 + level) / 2))
    if abs(np.log(ratio / np.sqrt(lower * upper))) > _OFF_CENTRE * error:
        raise InputError(
            f"{name}, {lower:g} to {upper:g}, is that of a hazard ratio near {np.sqrt(lower * upper):.3g}, not "
            f"{ratio:g}. Check all three numbers, or give the events instead."
        )
    return float(error)
