"""Summaries of follow-up times, and the substitute for time 0 in models of log time."""

import numpy as np

from bayes_itr.study.disclosure import MIN_GROUP_SIZE, floor_to_grid, smooth_quantiles


def follow_up(time: np.ndarray, arm: np.ndarray) -> np.ndarray:
    """Each arm's longest time."""
    return np.array([time[arm == code].max() for code in range(arm.max() + 1)])


def coarsen_follow_up(time: np.ndarray, arm: np.ndarray, horizon: float) -> float:
    """Return a time, from `horizon` on, that every arm's follow-up reaches. It is exact if enough patients share it."""
    exact = float(follow_up(time, arm).min())
    if exact <= horizon or np.sum(time == exact) >= MIN_GROUP_SIZE:
        return exact
    return max(horizon, floor_to_grid(exact * (1 - 1e-6), horizon, 4))


def smooth_longest_time(time: np.ndarray) -> float:
    """Return about the longest time, without the value of any single patient."""
    return float(smooth_quantiles(time[time > 0], [1])[0])


def earliest_time(time: np.ndarray) -> float:
    """What stands for time 0, which has no logarithm: half the shortest other time, and at most 1% of the longest.

    Unless enough patients share the shortest time, the result is rounded down by up to a half.
    """
    shortest = float(time[time > 0].min())
    limit = smooth_longest_time(time) / 100
    if np.sum(time == shortest) >= MIN_GROUP_SIZE:
        return min(shortest / 2, limit)
    return min(floor_to_grid(shortest / 2, limit, 1), limit)


def positive_times(time: np.ndarray) -> np.ndarray:
    return np.where(time > 0, time, earliest_time(time))
