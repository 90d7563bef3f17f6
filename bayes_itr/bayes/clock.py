"""A rising function of time: a spline, whose slope runs straight from knot to knot, in a time's position.

A position is z in the best simple fit without covariates. That is a straight line in log time, with a step
wherever many events tie.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from bayes_itr.rules.families import FAMILIES, Family
from bayes_itr.study.disclosure import MIN_GROUP_SIZE, smooth_quantiles
from bayes_itr.study.times import earliest_time, positive_times, smooth_longest_time

type Side = Literal["left", "right"]

_MOST_SPANS = 8
# A time gets a step if this many events, and this share of them, tie at it. A smooth curve would misplace them.
_TIED_COUNT, _TIED_SHARE = 5, 0.03
# Stands for a cumulative hazard of 0, whose position is −∞.
_LEAST_HAZARD = 1e-20


class Basis(NamedTuple):
    """A study's own times, as the likelihood needs them."""

    rises: np.ndarray  # (knot, patient)
    widths: np.ndarray  # (knot, patient): each slope's part in the height of a tied event's step, else in z's slope
    is_tied: np.ndarray


@dataclass(frozen=True)
class Clock:
    """z(t) = offset + Σₖ slopeₖ · riseₖ(t). With every slope 1 it is the position itself."""

    family: str
    longest: float  # about the longest follow-up; the unit of time within, so that the user's unit does not matter
    earliest: float  # stands for time 0 on the straight line
    centre: float  # of log time, for the events that do not tie
    spread: float  # 0 if there are none
    ties: list[float]
    steps: list[float]  # of the cumulative hazard, at each tie
    offset: float  # the position at which every rise is 0
    knots: list[float]  # positions

    @classmethod
    def straight(cls, time: np.ndarray, seen: np.ndarray, family: Family) -> Self:
        informs = seen | (time > 0)
        longest, earliest = smooth_longest_time(time), earliest_time(time)
        logs = _rounded_logs(positive_times(time)[informs] / longest)
        centre, spread = _straight_line(logs, seen[informs], family) if seen.any() else (0.0, 0.0)
        return cls(family.name, longest, earliest, centre, spread, [], [], 0.0, [0.0])

    @classmethod
    def bending(cls, time: np.ndarray, seen: np.ndarray, family: Family) -> Self:
        times, counts = np.unique(time[seen], return_counts=True)
        is_heavy = (counts >= max(_TIED_COUNT, _TIED_SHARE * seen.sum())) | (times == 0)
        ties, at_risk = times[is_heavy], len(time) - np.searchsorted(np.sort(time), times[is_heavy])
        # Half a patient more, so that a step which ends all follow-up stays finite.
        steps = -np.log1p(-counts[is_heavy] / (at_risk + 0.5))
        clock = replace(
            cls.straight(time, seen & ~np.isin(time, ties), family), ties=ties.tolist(), steps=steps.tolist()
        )
        events, end = clock._own_positions(time[seen]), clock._own_positions(np.array(clock.longest))
        if len(events) < MIN_GROUP_SIZE:
            # Too few to average over, so their positions go on a coarse grid.
            events = events.round()
        spans = min(_MOST_SPANS, round(len(events) ** (1 / 3)))
        # The first and last events lie far apart, so they get knots of their own.
        shares = np.append([0.2 / spans, 1 - 0.2 / spans], np.linspace(0, 1, spans + 1))
        knots = np.unique(smooth_quantiles(events, shares, trim=0))
        if end > knots[-1] and times[-1] < 0.9 * clock.longest:
            knots = np.append(knots, end)
        # A long, late span is where a curve levels off, and its slope must be free to drop at the start.
        lengths = np.diff(knots)
        if len(lengths) > 2 and (late := np.flatnonzero(lengths[-2:] > 3 * np.median(lengths)) - 2).size:
            knots = np.union1d(knots, knots[:-1][late] + lengths[late] / 5)
        offset = smooth_quantiles(events, [0.5])[0]
        return replace(clock, offset=float(offset), knots=knots.tolist())

    def position(self, time: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return self._stepped(np.log(time / self.longest), time, "right")

    def informs(self, time: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """A patient censored at time 0 says nothing, unless the curve has a step there."""
        return seen | (time > 0) | (0 in self.ties)

    def basis(self, time: np.ndarray, seen: np.ndarray) -> Basis:
        position, is_tied = self._own_positions(time), seen & np.isin(time, self.ties)
        rises = self.rises(position)
        step = rises - self.rises(self._own_positions(time, "left"))
        return Basis(rises, np.where(is_tied, step, _by_knot(np.ones(len(time)), self._ramps(position))), is_tied)

    def log_speed(self, time: np.ndarray) -> np.ndarray:
        """Of the position between steps: what turns a density in z into one in time."""
        family, safe = FAMILIES[self.family], np.where(time > 0, time, self.earliest)
        line = (np.log(safe / self.longest) - self.centre) / (self.spread or 1)
        ratio = family.log_hazard(line) - family.log_hazard(self._own_positions(time)) if self.ties else 0
        return ratio - np.log((self.spread or 1) * safe)

    def rises(self, position: np.ndarray) -> np.ndarray:
        """(knot, time): the integral from the offset of that knot's share in the slope."""
        return _by_knot(position - self.offset, self._areas(position) - self._areas(np.array([self.offset])))

    def time_at(self, z: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """The first time that reaches each z, with slopes (..., knot) for each."""
        family, knots = FAMILIES[self.family], np.array(self.knots)
        heights = self.offset + slopes @ self.rises(knots)
        passed = (z[..., None] > heights).sum(axis=-1, keepdims=True)
        first, last = np.maximum(passed - 1, 0), np.minimum(passed, len(knots) - 1)
        slope, end = np.take_along_axis(slopes, first, -1), np.take_along_axis(slopes, last, -1)
        bend = (end - slope) / np.where(last > first, knots[last] - knots[first], 1)
        left = z[..., None] - np.take_along_axis(heights, first, -1)
        position = (knots[first] + 2 * left / (slope + np.sqrt(slope**2 + 2 * bend * left)))[..., 0]
        ties = np.array(self.ties)
        done = np.searchsorted(self.position(ties), position)
        with np.errstate(all="ignore"):
            line = family.z_at(family.cumulative_hazard(position) - np.append(0, np.cumsum(self.steps))[done])
            smooth = self.longest * np.exp(self.centre + self.spread * line) if self.spread else np.inf
        return np.fmin(smooth, np.append(ties, np.inf)[done])

    def _own_positions(self, time: np.ndarray, side: Side = "right") -> np.ndarray:
        logs = _rounded_logs(np.where(time > 0, time, self.earliest) / self.longest)
        return self._stepped(np.where(time > 0, logs, -np.inf) if self.ties else logs, time, side)

    def _stepped(self, logs: np.ndarray, time: np.ndarray, side: Side) -> np.ndarray:
        """`side` says whether a step at the time itself is included."""
        line = (logs - self.centre) / self.spread if self.spread else np.full_like(logs, -np.inf)
        if not self.ties:
            return line.clip(-1e6)
        family, steps = FAMILIES[self.family], np.append(0, np.cumsum(self.steps))
        return family.z_at(
            family.cumulative_hazard(line) + steps[np.searchsorted(self.ties, time, side)] + _LEAST_HAZARD
        )

    def _ramps(self, position: np.ndarray) -> np.ndarray:
        knots = np.array(self.knots)[:, None]
        return ((position - knots[:-1]) / np.diff(knots, axis=0)).clip(0, 1)

    def _areas(self, position: np.ndarray) -> np.ndarray:
        knots = np.array(self.knots)[:, None]
        return np.diff(knots, axis=0) * self._ramps(position) ** 2 / 2 + (position - knots[1:]).clip(0)


def _by_knot(whole: np.ndarray, ramps: np.ndarray) -> np.ndarray:
    return -np.diff(np.vstack([whole, ramps, np.zeros_like(whole)]), axis=0)


def _rounded_logs(shares: np.ndarray) -> np.ndarray:
    # Single precision drops the last digits, in which days and years would differ, so both give the same draws.
    return np.log(shares).astype(np.float32).astype(float)


def _straight_line(logs: np.ndarray, seen: np.ndarray, family: Family) -> tuple[float, float]:
    """The centre and spread of log time. Weak priors keep them finite when events are few or all tied."""
    # Imported here, so that scoring from a saved fit does not wait for it.
    from scipy import optimize

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        shift, log_spread = parameters
        stretched = (logs - middle) * np.exp(-log_spread)
        likelihood, slope, _ = family.terms(stretched + shift, seen)
        value = seen.sum() * log_spread - likelihood.sum() + shift**2 / 50 + log_spread**2 / 2
        gradient = np.array([shift / 25 - slope.sum(), seen.sum() + slope @ stretched + log_spread])
        return value / len(logs), gradient / len(logs)

    middle = logs.mean()
    start = [0, np.log(logs.std() + 0.01)]
    shift, log_spread = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", bounds=[(-20, 20), (-7, 5)]).x
    return float(middle - shift * np.exp(log_spread)), float(np.exp(log_spread))
