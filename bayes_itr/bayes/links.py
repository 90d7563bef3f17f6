"""Choosing the flexible survival model's link: on which scale do covariates act alike at all times?

On the wrong one, a strong covariate biases the restricted means, however large the study.
"""

import numpy as np

from bayes_itr.rules.families import FAMILIES, Family
from bayes_itr.scores.risk_sets import Ends
from bayes_itr.scores.stepwise import RiskScore

LINKS: dict[str, Family] = {"odds": FAMILIES["logistic"], "hazards": FAMILIES["extreme"], "probit": FAMILIES["normal"]}
_PERIODS, _GROUPS = 8, 24
# The log likelihood by which another link must beat "odds", whose chains mix best, above all with many columns.
_LEAD, _LEAD_IF_WIDE, _WIDE = 1.0, 6.0, 200


def best_link(columns: np.ndarray, arm: np.ndarray, time: np.ndarray, seen: np.ndarray) -> str:
    """By the likelihood of each arm's times, in periods, given a risk score. `columns` has no intercept."""
    totals = dict.fromkeys(LINKS, 0.0)
    totals["odds"] = _LEAD if len(columns) < _WIDE else _LEAD_IF_WIDE
    for own in (arm == code for code in range(arm.max() + 1)):
        x, ends = columns[:, own], Ends(time[own], seen[own], np.ones(own.sum()))
        if len((score := RiskScore.learn(x, ends)).terms):
            table = _life_table(score.log_risk(x), time[own], seen[own])
            totals = {name: total + _log_likelihood(LINKS[name], *table) for name, total in totals.items()}
    return max(totals, key=totals.__getitem__)


def _life_table(score: np.ndarray, time: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each risk group's mean score, and (period, group) of its events and of its patients who last the period."""
    # Narrower groups at both ends, where patients differ most.
    edges = np.quantile(score, (1 - np.cos(np.linspace(0, np.pi, _GROUPS + 1)[1:-1])) / 2)
    group = np.unique(np.searchsorted(edges, score), return_inverse=True)[1]
    ends = np.unique(np.quantile(time[seen], np.linspace(0, 1, _PERIODS + 1)[1:], method="higher"))[:, None]
    starts = np.vstack([-np.inf, ends[:-1]])
    events = seen & (time > starts) & (time <= ends)
    # A patient censored within a period lasted the share of it that its events had by then.
    by_then, before, after = (np.searchsorted(np.sort(time[seen]), one, "right") for one in (time, starts, ends))
    lasted = ~events * ((by_then - before) / (after - before)).clip(0, 1)
    members = np.eye(group.max() + 1)[group]
    return score @ members / members.sum(axis=0), events @ members, lasted @ members


def _log_likelihood(family: Family, scores: np.ndarray, events: np.ndarray, lasted: np.ndarray) -> float:
    # Imported here, so that scoring from a saved fit does not wait for it.
    from scipy import optimize

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Of the score's slope, z at the first period's end, and the logs of its later steps."""
        steps = np.append(parameters[1], np.exp(parameters[2:]))
        z = steps.cumsum()[:, None] + parameters[0] * scores
        hazards = np.diff(family.cumulative_hazard(z), axis=0, prepend=0)
        chances = 1e-100 - np.expm1(-hazards)
        by_z = -np.diff(lasted - events * (1 - chances) / chances, axis=0, append=0) * np.exp(family.log_hazard(z))
        by_step = by_z.sum(axis=1)[::-1].cumsum()[::-1] * np.append(1, steps[1:])
        value, gradient = (
            np.sum(lasted * hazards - events * np.log(chances)),
            np.append(by_z.sum(axis=0) @ scores, by_step),
        )
        return value / events.sum(), gradient / events.sum()

    z = family.z_at(np.cumsum(np.log1p(events.sum(axis=1) / (lasted.sum(axis=1) + 0.5))))
    start = [0, z[0], *np.log(np.diff(z))]
    bounds = [(-5, 5), (-30, 10), *[(-15, 4)] * (len(z) - 1)]
    return float(-optimize.minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds).fun * events.sum())
