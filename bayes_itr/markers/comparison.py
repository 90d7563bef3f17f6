"""One arm against control, within the marker-positive and the marker-negative patients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_itr.errors import InputError, counted, listing, plain, require_number
from bayes_itr.markers.hazards import Profile, of_times
from bayes_itr.markers.performance import STRATA, Performance
from bayes_itr.markers.published import generator
from bayes_itr.markers.responses import of_responses
from bayes_itr.markers.strata import Share, Stratum
from bayes_itr.parallel import one_thread_each
from bayes_itr.scores.censoring import Censoring
from bayes_itr.scores.kaplan_meier import KaplanMeier
from bayes_itr.scores.observed import predictors_of
from bayes_itr.scores.risk_sets import Ends, RiskSets, drift_tests
from bayes_itr.study.baseline import check_baseline_codes, read_baseline
from bayes_itr.study.cells import find_label
from bayes_itr.study.disclosure import smooth_quantiles
from bayes_itr.study.effective_sizes import SMALL_COUNT
from bayes_itr.study.outcomes import Binary, Survival
from bayes_itr.study.study import Study, require_study

_EVENTS_A_COLUMN, _MOST_COLUMNS, _LARGEST_FRAILTY = 5, 100, 3


class Comparison:
    """One arm against control, in strata that are yet to be given."""

    def __init__(self, study: Study, arm: Any, adjust: Sequence[Any]) -> None:
        require_study(study)
        if not isinstance(study.outcome, Binary | Survival):
            raise InputError(
                "A marker's indices need a Binary or Survival outcome. State which values count as a response, or see "
                "how the benefit varies with subgroups(fit, by=[marker])."
            )
        self.study, others = study.comparable, study.question.others
        if arm is None and len(others) > 1:
            raise InputError(f"State the arm to compare with control: one of {listing(study.arms[k] for k in others)}.")
        self.arm = others[0] if arm is None else find_label(arm, study.arms, "The arm", "the study's arms")
        if self.arm not in others:
            raise InputError(f"Arm {plain(arm)!r} is the control. State the arm to compare with it.")
        self.notes = [*study.cautions]
        if len(others) > 1:
            self.notes.append("Patients of the other arms count in the prevalence and in every number of patients.")
        self._encoding, values = read_baseline(self.study, adjust, "adjust", self.notes)
        for name, levels in zip(self._encoding.covariates.names, self._encoding.covariates.levels, strict=True):
            if levels is None:
                check_baseline_codes(self.study, name)
        self._x = self._encoding.transform(values)[1:]
        if gaps := [self._encoding.covariates.names[j] for j in np.flatnonzero(np.isnan(values).any(axis=1))]:
            self.notes.append(f"Gaps in {listing(gaps)} get the mean, and being missing counts as a covariate.")
        if self.study.cohort is not None:
            if self.study.cohort.is_crowded:
                raise InputError(
                    "A marker's indices balance the arms by weights alone, which leaves bias with so many confounders "
                    "for so few patients. Use subgroups(fit, by=[marker]), which also uses the model of the outcome."
                )
            lacking = len(study) - len(self.study)
            self.notes.append(
                "Arms were not randomised, so patients are weighted by their propensity, which assumes no unmeasured "
                "confounding." + f" Left out for lack of counterparts: {counted(lacking, 'patient')}." * bool(lacking)
            )

    def check_censoring(self, marker: Any) -> None:
        study, allowed = self.study, [marker, *self._encoding.covariates.names]
        if study.seen.all():
            return
        columns = study.encoding.transform(study.values, np.float32)[1:]
        censoring = Censoring.learn(columns, study.arm, study.y, study.seen, np.inf)
        if names := [name for name in predictors_of(censoring, study) if name not in allowed]:
            self.notes.append(
                f"Follow-up depends on {listing(names)}. If that also predicts the event, the hazard ratios are biased "
                "unless they are adjusted for it."
            )

    @one_thread_each()
    def performance(self, marker: np.ndarray, wording: str, frailty: float, seed: int) -> Performance:
        """`marker` is 1 for positive patients, 0 for negative ones, and NaN for those left out."""
        study, rng, notes = self.study, generator(seed), list(self.notes)
        require_number("frailty", frailty)
        if not 0 <= frailty <= _LARGEST_FRAILTY:
            raise InputError(f"frailty is an SD of the log hazard, from 0 to {_LARGEST_FRAILTY}, not {frailty:g}.")
        if frailty and not isinstance(study.outcome, Survival):
            raise InputError("A frailty needs a Survival outcome. For a binary one, see the result's copula().")
        members = [np.flatnonzero(marker == value) for value in (1, 0)]
        for name, own in zip(STRATA, members, strict=True):
            for code in (self.arm, study.question.control):
                if not np.any(study.arm[own] == code):
                    raise InputError(
                        f"With positive meaning {wording}, no marker-{name} patient got arm {study.arms[code]!r} "
                        f"({len(members[0]):,} are positive and {len(members[1]):,} negative), so there are no indices."
                    )
        strata = [self._stratum(name, own, frailty, rng, notes) for name, own in zip(STRATA, members, strict=True)]
        sizes, adjusted = [len(own) for own in members], self._encoding.covariates.names
        naming = study.question.naming
        description = (
            f"Marker-positive: {wording}. Comparing {naming.quoted(study.arms[self.arm])} "
            + f"with {naming.quoted(study.control)}"
            + f", adjusted for {listing(map(naming.label, adjusted), 12)}" * bool(adjusted)
            + f", with a frailty of SD {frailty:g}" * bool(frailty)
            + "."
        )
        return Performance(strata, Share.counted(sizes[0], sum(sizes), rng), description, notes, sizes)

    def _stratum(
        self, name: str, own: np.ndarray, frailty: float, rng: np.random.Generator, notes: list[str]
    ) -> Stratum:
        study, x = self.study, self._x[:, own]
        x, is_treated, weights = x[np.ptp(x, axis=1) > 0], study.arm[own] == self.arm, self._weights(own)
        compared = weights > 0
        if isinstance(study.outcome, Binary):
            responded = study.y[own] == (study.outcome.sign > 0)
            _require_room(
                name, len(x), int(np.bincount(responded[compared], minlength=2).min()), "of the rarer outcome"
            )
            if (fewest := min(is_treated.sum(), np.sum(compared & ~is_treated))) < SMALL_COUNT:
                notes.append(f"One arm has only {counted(fewest, f'marker-{name} patient')}, so go by the intervals.")
            return of_responses(responded, is_treated, weights, x, rng)
        ends = Ends(study.y[own][compared], study.seen[own][compared], weights[compared])
        x, treated, events = x[:, compared], 1.0 * is_treated[compared], int(ends.counted.sum())
        if not events:
            raise InputError(f"No marker-{name} patient had the event, so that stratum has no hazard ratio.")
        _require_room(name, len(x), events, "events")
        profile = Profile(ends, treated, x, frailty)
        stratum = of_times(profile, events, study.outcome.sign, rng)
        notes += _beyond_follow_up(name, ends, treated, float(stratum.estimate.chances().independent))
        if events < SMALL_COUNT:
            notes.append(f"The marker-{name} stratum has only {counted(events, 'event')}, so its figures are rough.")
        elif not frailty and 0 < (ratio := float(stratum.estimate.chances().effect)) < np.inf:
            sets, terms = RiskSets(ends, profile.risk(np.log(ratio))), treated[None]
            if drift_tests(ends, sets, np.vstack([terms, x]), {"arm": terms})["p_value"].item() < 0.01:
                notes.append(
                    f"In marker-{name} patients the hazard ratio changes over time (p < 0.01). The indices and their "
                    "bounds assume that it does not."
                )
        return stratum

    def _weights(self, own: np.ndarray) -> np.ndarray:
        """Inverse chances, scaled so that each arm counts as its effective number of patients. 0 in other arms."""
        study, weights = self.study, np.zeros(len(own))
        for code in (self.arm, study.question.control):
            patients = own[on_arm := study.arm[own] == code]
            inverse = study.cohort.stands_for[patients] if study.cohort else 1 / study.probabilities[patients, code]
            weights[on_arm] = inverse / self._overstatement(patients, inverse) if np.ptp(inverse) else 1
        return weights

    def _overstatement(self, patients: np.ndarray, weights: np.ndarray) -> float:
        """By what factor these weights overstate an arm's precision, for its mean or for any slope."""
        y, seen = self.study.y[patients], self.study.seen[patients]
        if isinstance(self.study.outcome, Binary):
            residuals = y - np.average(y, weights=weights)
        else:
            sets = RiskSets(Ends(y, seen, weights), np.ones(len(y)))
            residuals = seen - sets.hazard.cumsum()[sets.times.searchsorted(y)]
        x = self._x[:, patients]
        parts = np.vstack([np.ones(len(y)), residuals, x - x @ weights[:, None] / weights.sum()]) ** 2 + 1e-12
        return float(np.max(parts @ weights**2 / (parts @ weights)))


def _beyond_follow_up(stratum: str, ends: Ends, treated: np.ndarray, chance: float) -> list[str]:
    """The formula counts every patient's event, however late. Some patients may never have one."""
    late = smooth_quantiles(ends.time, [0.9])[0]
    free = np.prod([KaplanMeier(*(part[treated == code] for part in ends)).at(late) for code in (0, 1)])
    if free < 0.2:
        return []
    return [
        f"By time {late:.4g}, {free:.0%} of marker-{stratum} patients would have had the event on neither arm, and for "
        f"them the indices extrapolate. Counting only events up to then, about {chance * (1 - free):.0%} of that "
        f"stratum benefit, not {chance:.0%}."
    ]


def _require_room(stratum: str, columns: int, events: int, noun: str) -> None:
    if columns > min(_MOST_COLUMNS, events / _EVENTS_A_COLUMN):
        raise InputError(
            f"adjust has {counted(columns, 'term')}, and the marker-{stratum} patients have {events:,} {noun}. "
            f"It takes {_EVENTS_A_COLUMN} for each term, and at most {_MOST_COLUMNS} terms. Adjust for fewer."
        )
