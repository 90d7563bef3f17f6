"""Outcomes: which columns, which direction is better, and how their cells become numbers."""

import re
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, listing, plain, require_choice, require_number
from bayes_itr.study.cells import find_label, is_blank, position, read_labels, read_numbers
from bayes_itr.study.columns import Columns, rows
from bayes_itr.study.naming import Naming
from bayes_itr.study.times import earliest_time, follow_up, positive_times


@dataclass(frozen=True, kw_only=True)
class Outcome(ABC):
    better: str
    # A study's display names for its columns.
    naming: Naming = field(default=Naming(), init=False, compare=False, repr=False)

    kind: ClassVar[str]
    # The words for less of it, and for more.
    directions: ClassVar[tuple[str, str]]
    # The fields that name a column, and what messages call that column.
    roles: ClassVar[dict[str, str]] = {"column": "outcome"}
    # Reports show outcomes times this factor: a risk reads best per 100 patients.
    display_factor: ClassVar[float] = 1

    def __post_init__(self) -> None:
        require_choice("better", self.better, ("higher", "lower"))

    @property
    def sign(self) -> int:
        """Multiplies an outcome so that more is better."""
        return 1 if self.better == "higher" else -1

    @property
    def columns(self) -> list[Any]:
        return [getattr(self, name) for name in self.roles]

    @property
    def numeric_columns(self) -> list[Any]:
        """The columns that hold measurements, as opposed to event codes."""
        return self.columns[:1]

    @property
    def span(self) -> float:
        """The largest benefit that is possible."""
        return np.inf

    @property
    def name(self) -> Any:
        return self.columns[0]

    @property
    def title(self) -> str:
        return self.naming.label(self.name)

    def named(self, naming: Naming) -> Self:
        own = [*map(str, self.columns)]
        labels, units = ({key: one[key] for key in own if key in one} for one in (naming.labels, naming.units))
        named = replace(self)
        object.__setattr__(named, "naming", Naming(labels, units))
        return named

    def direction(self, is_better: bool) -> str:
        return self.directions[is_better == (self.sign > 0)]

    def found_in(self, columns: Columns) -> Self:
        """With its columns spelled as the table spells them."""
        found = {name: plain(columns.find(getattr(self, name), role)) for name, role in self.roles.items()}
        return replace(self, **found)

    @property
    @abstractmethod
    def unit(self) -> str:
        """The words after a displayed difference in this outcome."""

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def change(self, amount: str, is_better: bool = True) -> str:
        """A benefit or a harm of the displayed amount, in words."""

    @abstractmethod
    def read(self, table: pd.DataFrame, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The outcome as floats, and whether each was seen rather than censored, from columns without blanks."""

    @abstractmethod
    def check_threshold(self, threshold: float) -> None:
        """Refuse a threshold that no benefit on this scale could reach."""

    def check_blanks(self, table: pd.DataFrame) -> None:  # noqa: B027 (most have nothing to check)
        """Refuse empty cells that may not mean "missing"."""

    def varies(self, y: np.ndarray, seen: np.ndarray) -> bool:
        """Whether any patient is known to have fared differently from another."""
        return bool(np.ptp(y) > 1e-13 * np.abs(y).max() + 1e-150)

    def check_observed(self, y: np.ndarray, seen: np.ndarray, arm: np.ndarray, arms: list[Any]) -> None:
        """Refuse outcomes that cannot answer the question."""
        if not self.varies(y, seen):
            raise InputError(
                f"The outcome {self.name!r} is constant: it is the same for every patient, so no arm can "
                "be told from another. Check the column and, for a binary outcome, the event's code."
            )

    def disguises(self, y: np.ndarray, seen: np.ndarray) -> list[tuple[Any, np.ndarray]]:
        """The forms in which the outcome could turn up among the covariates, each with its column."""
        return [(self.name, y)]


@dataclass(frozen=True)
class Continuous(Outcome):
    """A measured outcome. `better` is ``"higher"`` or ``"lower"``."""

    column: Any

    kind = "continuous"
    directions = "lower", "higher"

    @property
    def unit(self) -> str:
        return self.naming.units.get(str(self.column)) or f"units of {self.title}"

    @property
    def description(self) -> str:
        return f"mean {self.naming.with_unit(self.column)}"

    def change(self, amount: str, is_better: bool = True) -> str:
        measured = _measured(amount, self.naming.units.get(str(self.column), "units"))
        return f"{measured} {self.direction(is_better)} {self.title} on average"

    def read(self, table: pd.DataFrame, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        y = read_numbers(table[self.column], " For an outcome with two values, use Binary.")
        return y.copy(), np.ones(len(y), dtype=bool)

    def check_threshold(self, threshold: float) -> None:
        """Any difference in means is possible."""


@dataclass(frozen=True)
class Binary(Outcome):
    """An event that happens or not, analysed as the event's probability.

    Parameters
    ----------
    event
        The value, or list of values, that counts as the event.
    better
        ``"lower"`` when the event is bad, ``"higher"`` when it is good.
    nonevent
        The other values. Required when the column has more than two.
    """

    column: Any
    _: KW_ONLY
    event: Any
    nonevent: Any = None

    kind = "binary"
    directions = "fewer", "more"
    display_factor = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        _keep_codes(self, self.column, "nonevent")

    @property
    def numeric_columns(self) -> list[Any]:
        return []

    @property
    def span(self) -> float:
        return 1.0

    @property
    def unit(self) -> str:
        return "events per 100 patients"

    @property
    def description(self) -> str:
        return f"events per 100 patients ({_is_one_of(self.title, self.event)})"

    def change(self, amount: str, is_better: bool = True) -> str:
        return f"{amount} {self.direction(is_better)} event{'s' * (amount != '1')} per 100 patients"

    def read(self, table: pd.DataFrame, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        happened = _read_events(table[self.column], "binary outcome", self.event, "nonevent", self.nonevent, notes)
        return happened.astype(float), np.ones(len(happened), dtype=bool)

    def check_threshold(self, threshold: float) -> None:
        if abs(threshold) > 1:
            raise InputError(
                f"The threshold {threshold:g} is not a difference in probability. "
                f"For {threshold:g} events per 100 patients, write {threshold / 100:g}."
            )


@dataclass(frozen=True)
class Survival(Outcome):
    """A time to an event, analysed as the restricted mean: the average event-free time up to `horizon`.

    Parameters
    ----------
    time, status
        The columns of follow-up times, and of how each follow-up ended.
    event
        The status, or list of statuses, that marks an event.
    horizon
        In the unit of `time`. Every arm must have a patient who was followed that long.
    better
        ``"higher"`` when the event is bad, so that a longer time is better; ``"lower"`` when it is good.
    censored
        The other statuses. Required when the column has more than two.
    time_unit
        What the report calls the unit of `time`, such as ``"days"``.
    """

    time: Any
    status: Any
    _: KW_ONLY
    event: Any
    horizon: float
    censored: Any = None
    time_unit: str | None = None

    kind = "survival"
    directions = "less", "more"
    roles: ClassVar[dict[str, str]] = {"time": "outcome's time", "status": "outcome's status"}

    def __post_init__(self) -> None:
        super().__post_init__()
        _keep_codes(self, self.status, "censored")
        require_number("horizon", self.horizon, above=0)
        object.__setattr__(self, "horizon", float(self.horizon))
        if self.time == self.status:
            raise InputError(f"Column {self.time!r} cannot be both the time and the status.")
        if self.time_unit is not None and not (isinstance(self.time_unit, str) and self.time_unit.strip()):
            raise InputError(f'time_unit must be a word such as "days", not {self.time_unit!r}.')

    @property
    def span(self) -> float:
        return self.horizon

    @property
    def title(self) -> str:
        return self.naming.labels.get(str(self.time), "event-free time" if self.sign > 0 else "time to the event")

    @property
    def unit(self) -> str:
        return self.time_unit or self.naming.units.get(str(self.time)) or f"units of {self.naming.label(self.time)}"

    @property
    def description(self) -> str:
        return f"mean time without the event ({_is_one_of(self.naming.label(self.status), self.event)}) {self.window}"

    @property
    def window(self) -> str:
        return f"in the first {_measured(f'{self.horizon:,.6g}', self.unit)}"

    def change(self, amount: str, is_better: bool = True) -> str:
        what = "event-free time" if self.sign > 0 else "waiting for the event"
        return f"{_measured(amount, self.unit)} {self.direction(is_better)} {what} {self.window}"

    def read(self, table: pd.DataFrame, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        time = read_numbers(table[self.time]) + 0.0
        if (negative := time < 0).any():
            raise InputError(
                f"The time {self.time!r} is negative in {rows(table.index[negative])}: {listing(time[negative], 3)}. "
                "Times count from the start of treatment. Correct them or, if they mean missing, state missing_codes."
            )
        seen = _read_events(table[self.status], "status", self.event, "censored", self.censored, notes)
        if (at_once := int((seen & (time == 0)).sum())) and time.any():
            notes.append(
                f"Events at time 0: {at_once:,}. Models of log time (AFT) count them at {earliest_time(time):.3g}, "
                "and the others as they are."
            )
        if len(longest := np.unique(time)[-2:]) == 2 and longest[1] > 20 * longest[0] > 0:
            notes.append(
                f"The longest time in {self.time!r} is far beyond the next: over 20 times as long. "
                "If it is mistyped, or a code for a missing time, correct it."
            )
        return time, seen

    def endings(self, table: pd.DataFrame) -> list[dict[str, Any]]:
        """Each status with its number of patients, and whether it is an event."""
        codes, labels = read_labels(table[self.status], [])
        events = {position(value, labels) for value in as_list(self.event)}
        counts = enumerate(np.bincount(codes[codes >= 0]).tolist())
        return [{"status": str(labels[code]), "patients": n, "is_event": code in events} for code, n in counts]

    @property
    def has_competing_events(self) -> bool:
        return len(as_list(self.censored)) > 1

    def check_threshold(self, threshold: float) -> None:
        if abs(threshold) >= self.horizon:
            raise InputError(
                f"The threshold {threshold:g} is out of reach: no benefit can exceed the horizon, {self.horizon:g}. "
                f"State both in the unit of {self.time!r}."
            )

    def check_blanks(self, table: pd.DataFrame) -> None:
        blank = is_blank(table[self.status]) & ~is_blank(table[self.time])
        if blank.any() and {ending["is_event"] for ending in self.endings(table)} == {True}:
            raise InputError(
                f"The status {self.status!r} is empty in {rows(table.index[blank])}, and an event everywhere else. "
                "If empty means censored, write a code there: leaving those patients out would shorten every time. "
                "If it means missing, take those rows out of the table."
            )

    def check_follow_up(self, longest: float, arm: str) -> None:
        if self.horizon > longest:
            # In full, so that the number works when it is typed back in.
            usable = np.format_float_positional(longest, trim="-")
            way_out = f"The largest usable horizon is {usable}" if longest else "All of its times are 0"
            raise InputError(
                f"The horizon {self.horizon:.15g} is past the follow-up of {arm}: none of its times is that long. "
                f"{way_out}, in the unit of {self.time!r}."
            )

    def varies(self, y: np.ndarray, seen: np.ndarray) -> bool:
        return bool((seen & (y < self.horizon)).any() and y.any())

    def check_observed(self, y: np.ndarray, seen: np.ndarray, arm: np.ndarray, arms: list[Any]) -> None:
        longest = follow_up(y, arm)
        self.check_follow_up(float(longest.min()), f"arm {arms[longest.argmin()]!r}")
        if not self.varies(y, seen):
            raise InputError(
                f"No event occurs before the horizon {self.horizon:g}, so no arm can be told from another. The first "
                f"is at {y[seen].min():g}. Check that the horizon is in the unit of {self.time!r}."
            )

    def disguises(self, y: np.ndarray, seen: np.ndarray) -> list[tuple[Any, np.ndarray]]:
        times = [y, np.minimum(y, self.horizon), np.log(positive_times(y)), np.log1p(y)]
        statuses = [seen, seen & (y <= self.horizon)]
        return [(self.time, time) for time in times] + [(self.status, status * 1.0) for status in statuses]


def require_survival(outcome: Outcome, method: str, instead: str) -> Survival:
    if not isinstance(outcome, Survival):
        raise InputError(f"{method} needs a Survival outcome, and this study's is {outcome.kind}. Use {instead}.")
    return outcome


def as_list(values: Any) -> list[Any]:
    if values is None:
        return []
    return [plain(value) for value in values] if pd.api.types.is_list_like(values) else [plain(values)]


def _measured(amount: str, unit: str) -> str:
    if amount == "1":
        unit = re.sub(r"^(unit|point|minute|hour|day|week|month|year)s\b", r"\1", unit)
    return f"{amount} {unit}"


def _is_one_of(column: Any, codes: Any) -> str:
    return f"{column} = {' or '.join(map(str, as_list(codes)))}"


def _keep_codes(outcome: Binary | Survival, column: Any, rest: str) -> None:
    """Hold the event's codes and the rest as plain values, which a saved fit can store."""
    if not as_list(outcome.event):
        raise InputError(f"State which value of {column!r} counts as the event, with event=.")
    for name in ("event", rest):
        stated = getattr(outcome, name)
        object.__setattr__(outcome, name, as_list(stated) if pd.api.types.is_list_like(stated) else plain(stated))


def _read_events(column: pd.Series, role: str, event: Any, rest: str, others: Any, notes: list[str]) -> np.ndarray:
    """Whether each cell is one of `event`. `others` are the codes stated under the argument named `rest`."""
    codes, labels = read_labels(column, notes)
    events = {find_label(value, labels, "The event", f"the values of {column.name!r}") for value in as_list(event)}
    if others is not None or len(labels) > 2:
        stated = {position(value, labels) for value in as_list(others)}
        if both := [labels[code] for code in events if code in stated]:
            raise InputError(f"{listing(both)} of {column.name!r} is listed as both event and {rest}.")
        if left := [code for code in range(len(labels)) if code not in events | stated]:
            left.sort(key=np.bincount(codes).__getitem__)
            raise InputError(
                f"The {role} {column.name!r} has values that are not accounted for: "
                f"{listing(labels[code] for code in left)} (the rarest in "
                f"{rows(column.index[codes == left[0]])}). List every value under event= or {rest}=, "
                "or leave it empty if it means missing."
            )
    return np.isin(codes, list(events))


OUTCOMES: dict[str, type[Outcome]] = {outcome.kind: outcome for outcome in (Continuous, Binary, Survival)}
