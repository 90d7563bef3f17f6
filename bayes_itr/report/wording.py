"""Numbers as a clinician reads them."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayes_itr.study.question import Question

type Row = Mapping[str, Any]  # an estimate under one of `_ESTIMATES`, with `lower` and `upper`

_ESTIMATES = "mean", "estimate", "effect", "difference"
NOT_ESTIMABLE = "not estimable"


def estimate_of(row: Row) -> float:
    """Return NaN for an estimate that is None, which is how results.json marks one that is not estimable."""
    estimate = next(row[key] for key in _ESTIMATES if key in row)
    return math.nan if estimate is None else estimate


class Wording:
    def __init__(self, question: Question, arm_means: Sequence[Row]) -> None:
        self._outcome, self._naming, self._is_net = question.outcome, question.naming, any(question.threshold)
        # As many decimals as the tightest arm's interval can support.
        self._decimals = self._supported(min(arm["upper"] - arm["lower"] for arm in arm_means), 10)

    def _supported(self, width: float, steps: int) -> int:
        """The decimals that cut an interval into at least this many steps."""
        decimals = math.ceil(math.log10(steps / width / self._outcome.display_factor)) if width > 0 else 0
        # Whole numbers, such as days, read as they are until they run to thousands.
        return decimals if decimals < -1 else max(0, decimals)

    def _decimals_of(self, row: Row) -> int:
        """One more for a narrow interval."""
        return self._decimals + (self._supported(row["upper"] - row["lower"], 5) > self._decimals)

    def number(self, value: float, decimals: int | None = None) -> str:
        decimals = self._decimals if decimals is None else decimals
        return decimal(round(value * self._outcome.display_factor, decimals), max(0, decimals))

    def exact(self, value: float) -> str:
        """A number that the analyst stated."""
        return entered(float(value * self._outcome.display_factor), 10)

    def _shown(self, row: Row, value: float) -> str:
        """One of a row's numbers. None rounds to 0 if the interval excludes it."""
        shown = self.number(value, self._decimals_of(row))
        if shown.strip("0.") or row["lower"] <= 0 <= row["upper"]:
            return shown
        return entered(float(value * self._outcome.display_factor), 1)

    def estimate(self, row: Row) -> str:
        value = estimate_of(row)
        return NOT_ESTIMABLE if math.isnan(value) else self._shown(row, value)

    def interval(self, row: Row) -> str:
        if row["lower"] is None:
            return "no interval"
        return f"{self._shown(row, row['lower'])} to {self._shown(row, row['upper'])}"

    def change(self, row: Row) -> str:
        """A benefit in the outcome's own words, which turn round if it is a harm."""
        value = estimate_of(row)
        if not (size := self._shown(row, abs(value))).strip("0."):
            return f"a difference of about 0 {self._outcome.unit}"
        return self._outcome.change(size, value > 0)

    def span(self, row: Row) -> str:
        """The interval that goes with `change`, with no minus sign to misread."""
        value, ends = estimate_of(row), (row["lower"], row["upper"])
        if all(value * end > 0 for end in ends):
            return f"95% interval {' to '.join(self._shown(row, size) for size in sorted(map(abs, ends)))}"
        lower, upper = (self._worded(self._shown(row, abs(end)), end) for end in ends)
        return f"95% interval from {lower} to {upper}"

    def gain(self, row: Row) -> tuple[str, str]:
        """As `change` and `span`. Net of thresholds, a gain can come with a worse outcome, so it is worded apart."""
        if math.isnan(estimate_of(row)):
            interval = self.interval(row)
            detail = interval if row["lower"] is None else f"95% interval {interval} {self._outcome.unit}"
            return f"a gain whose size is {NOT_ESTIMABLE}", detail
        if not self._is_net:
            return self.change(row), self.span(row)
        return f"a net gain worth {self.estimate(row)} {self._outcome.unit}", f"95% interval {self.interval(row)}"

    def signed(self, value: float) -> str:
        """As in "3 fewer"."""
        return self._worded(self.number(abs(value)), value)

    def _worded(self, size: str, value: float) -> str:
        return f"{size} {self._outcome.direction(value > 0)}" if size.strip("0.") else "0"

    @property
    def scale(self) -> str:
        """Of benefits in a table."""
        return (
            f"{self._outcome.unit} ({self._outcome.direction(True)} counts as positive)"
            if self._outcome.sign < 0
            else self._outcome.unit
        )

    @property
    def gain_scale(self) -> str:
        return f"{self._outcome.unit}, after taking off the thresholds" if self._is_net else self.scale

    def bound(self, value: float) -> str:
        """It must not round to 0."""
        decimals = self._decimals + (self._supported(value, 3) > self._decimals)
        return self.number(max(value, 0.1**decimals / self._outcome.display_factor), decimals)

    def at_most(self, value: float) -> str:
        bound = self.bound(value)
        return f"a net gain worth {bound} {self._outcome.unit}" if self._is_net else self._outcome.change(bound)

    def thresholds(self, by_arm: Mapping[Any, float]) -> str:
        costs = [f"{self.exact(cost)} for {self.arm(arm)}" for arm, cost in by_arm.items() if cost]
        bars = f"{joined(costs)} ({self._outcome.unit})"
        return f"To be worth giving in place of control, an arm's benefit must exceed {bars}."

    def arm(self, label: Any) -> str:
        return self._naming.quoted(label)


def joined(parts: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(parts[:-1])} {last} {parts[-1]}" if len(parts) > 1 else "".join(parts)


def some(names: Sequence[Any], most: int = 30) -> str:
    names = [*map(str, names)]
    return joined(names if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"])


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def probability(share: float) -> str:
    """Never 100%, which no finite set of draws can show, and never up to a cut-off that the wording goes by."""
    shown = math.floor(100 * share) if any(cut - 0.005 <= share < cut for cut in (0.8, 0.9)) else round(100 * share)
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{shown}%"


def share(part: float) -> str:
    """So that 100% means all, and 0% none."""
    return "over 99%" if 0.995 <= part < 1 else "under 1%" if 0 < part <= 0.005 else f"{part:.0%}"


def percent(*shares: float | None) -> str:
    """One share, or a range."""
    return "–" if None in shares else " to ".join(f"{100 * (one or 0):.0f}" for one in shares) + "%"


def step(per: str) -> str:
    """The step of a row of `modifiers()`."""
    if found := re.fullmatch(r"\+1 SD \((.+)\)", per):
        size = np.format_float_positional(float(found[1]), 2, fractional=False, trim="-")
        return f"{size} higher (1\N{NO-BREAK SPACE}SD)"
    if (found := re.fullmatch(r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?) vs (-?\d+(?:\.\d+)?(?:e[-+]\d+)?)", per)) and not {
        *per
    }.isdisjoint(".e"):
        high, low = map(float, found.groups())
        decimals = (
            0 if high.is_integer() and low.is_integer() else max(0, 1 - math.floor(math.log10(abs(high - low) or 1)))
        )
        return f"{decimal(high, decimals)} vs {decimal(low, decimals)}"
    return per


def stratum_effect(row: Row, name: str) -> str:
    """In one of a marker's strata."""
    form, factor = (".2f", 1) if name == "hazard ratio" else (".0f", 100)
    ends = (row[key] for key in ("effect", "lower", "upper"))
    effect, lower, upper = ("infinity" if end is None else f"{factor * end:z{form}}" for end in ends)
    return f"{effect}{' per 100' * (factor > 1)} (95% interval {lower} to {upper})".replace("-", "−")


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.{2 if value >= 0.1 else 3}f}"


def decimal(value: float, decimals: int) -> str:
    return f"{value:z,.{decimals}f}".replace("-", "−")


def entered(value: str | float | None, digits: int = 7) -> str:
    """A covariate's value, with its whole part in full."""
    if not isinstance(value, float):
        return "not recorded" if value is None else value
    digits = max(digits, len(f"{abs(value):.0f}"))
    return np.format_float_positional(value, digits, fractional=False, trim="-").replace("-", "−")


def quartiles(by_arm: Mapping[str, Sequence[float] | None]) -> dict[str, tuple[str, str]]:
    """Each arm's median and the range of its middle half, to the digits that this range supports."""
    known = np.array([one for one in by_arm.values() if one])
    spread = np.ptp(known) or np.abs(known).max() or 1
    decimals = 0 if (known == known.round()).all() else max(0, 1 - math.floor(math.log10(spread)))
    shown = {arm: [decimal(value, decimals) for value in one or ()] for arm, one in by_arm.items()}
    return {arm: (one[1], f"({one[0]} to {one[2]})") if one else ("–", "") for arm, one in shown.items()}
