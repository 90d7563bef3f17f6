"""What an observational study is refused for, and what its analyst is told."""

from dataclasses import replace

import numpy as np

from bayes_itr.errors import InputError, counted, listing
from bayes_itr.study.cells import Label
from bayes_itr.study.cohort.cohort import Cohort
from bayes_itr.study.cohort.further_terms import columns_of
from bayes_itr.study.cohort.overlap import Overlap
from bayes_itr.study.disclosure import MIN_GROUP_SIZE
from bayes_itr.study.limits import SMALLEST_ARM

NAMED_REGIONS = 4
WAY_OUT = (
    "Remove a covariate only if it was measured after treatment began, or cannot bear on the outcome. Otherwise "
    "these data cannot compare the arms, and leaving it out would bias the result."
)


def with_evident_confounders(cohort: Cohort, notes: list[str]) -> Cohort:
    """A covariate that clearly predicts the arm, and is in the study as it bears on the outcome, is a confounder."""
    encoding, unlisted = cohort.encoding, np.setdiff1d(columns_of(cohort.propensity.further), cohort.listed)
    if not len(added := np.unique(encoding.source[encoding.first_terms[unlisted - 1]])):
        return cohort
    notes.append(
        "These covariates clearly predict the arm too, so they count as confounders though they were not listed: "
        f"{listing([encoding.covariates.names[j] for j in added], 30)}."
    )
    return replace(cohort, confounders=np.union1d(cohort.confounders, added))


def require_counterparts(cohort: Cohort, overlap: Overlap, rows: np.ndarray, arms: list[Label]) -> None:
    """`rows` are the patients who have them."""
    sizes = np.bincount(cohort.arm[rows], minlength=len(arms))
    if sizes.min() >= SMALLEST_ARM:
        return
    leading = dict.fromkeys(
        cohort.encoding.covariate_of(column - 1) for column in columns_of(overlap.propensity.further)
    )
    raise InputError(
        f"The covariates{f' (above all {listing(leading, 3)})' if leading else ''} all but determine the arm: only "
        f"{counted(int(sizes.min()), 'patient')} of arm {arms[sizes.argmin()]!r} could have had any of the arms. "
        + "".join(f"{line} " for line in _regions(overlap, arms))
        + WAY_OUT
    )


def notes(whole: Cohort, comparable: Cohort, overlap: Overlap | None, arms: list[Label]) -> list[str]:
    found = []
    if overlap and (lacking := len(whole.arm) - len(comparable.arm)):
        found.append(
            f"{counted(lacking, 'patient')} of {len(whole.arm):,} had no counterpart in some arm. Such patients are "
            "flagged as no_overlap, and count neither in fits nor in Θ."
            + "".join(f" {line}" for line in _regions(overlap, arms))
        )
    clipped = {"scores": comparable.is_clipped(comparable.cross_fitted).sum()}
    if whole.design.use == "weighting":
        clipped["regressions"] = comparable.is_clipped(comparable.fitted).sum()
    return found + [f"In {where}, {clipping(count, whole)}" for where, count in clipped.items() if count]


def clipping(count: int, cohort: Cohort) -> str:
    least = " or ".join(dict.fromkeys(f"{chance:.2g}" for chance in cohort.least_chances))
    return (
        f"the weight of {counted(count, 'patient')} was capped, as the estimated chance of their own arm was under "
        f"its least of {least}."
    )


def _regions(overlap: Overlap, arms: list[Label]) -> list[str]:
    named = [region for region in overlap.regions if region.patients >= MIN_GROUP_SIZE][:NAMED_REGIONS]
    lines = [
        f"Of the {region.patients:,}{' others' * (region is not overlap.regions[0])} with {region}, "
        f"{region.on_arm or 'none'} got arm {arms[region.arm]!r}."
        for region in named
    ]
    unnamed_count = len(overlap.regions) - len(named)
    if unnamed_count and named:
        lines.append(f"The like holds in {counted(unnamed_count, 'more group')}.")
    elif unnamed_count:
        lines.append(f"An arm is all but absent in {counted(unnamed_count, 'group')} too small to name.")
    return lines
