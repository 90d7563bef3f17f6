"""`check_overlap`: can an observational study's arms be compared, and for whom?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bayes_itr.notebook import card
from bayes_itr.study.effective_sizes import compute_kish_sizes
from bayes_itr.study.study import Study, require_study

# A standardised difference this large, and beyond chance at this level over all terms, is imbalance.
_LARGE, _LEVEL = 0.25, 0.01


@dataclass(frozen=True, repr=False)
class OverlapChecks:
    """Made by `check_overlap` and `analyze`."""

    propensity: pd.DataFrame  # each patient's chance of each arm
    no_overlap: pd.Series
    regions: pd.DataFrame  # where an arm is all but absent
    arms: pd.DataFrame  # patients, those with counterparts, their effective number, and those whose weight was capped
    balance: pd.DataFrame  # by other arm and term: standardised differences from control, before and after

    def __repr__(self) -> str:
        regions = f"{self.regions}\n\n" * (not self.regions.empty)
        return f"<OverlapChecks>\n{self.arms}\n\n{regions}{self.balance}"

    def _repr_html_(self) -> str:
        facts = {
            "Patients without a counterpart": f"{self.no_overlap.sum():,} of {len(self.no_overlap):,}",
            "Terms left unbalanced": f"{self.balance['unbalanced'].sum():,} of {len(self.balance):,}",
        }
        tables = {
            "Arms": self.arms,
            "Where an arm is all but absent": self.regions,
            "Standardised differences from control": self.balance,
        }
        return card("Overlap and balance", facts, {name: one for name, one in tables.items() if not one.empty})


def check_overlap(study: Study) -> OverlapChecks:
    """The propensity, the patients without a counterpart, and the balance of the rest. It uses no outcome."""
    require_study(study)
    whole, part, labels = study.require_cohort(), study.comparable.require_cohort(), study.question.labels
    assert study.overlap is not None
    counts = part.stands_for
    effective = compute_kish_sizes(part.arm, counts)
    arms = {
        "patients": np.bincount(whole.arm),
        "comparable": np.bincount(part.arm),
        "effective": effective,
        "clipped": np.bincount(part.arm[part.is_clipped(part.cross_fitted)], minlength=len(labels)),
    }
    regions = [(str(one), study.arms[one.arm], one.patients, one.on_arm) for one in study.overlap.regions]
    return OverlapChecks(
        pd.DataFrame(whole.fitted, study.index, labels),
        pd.Series(study.overlap.is_lacking(study.encoding, study.values), study.index, name="no_overlap"),
        pd.DataFrame(regions, columns=["region", "arm", "patients", "on_arm"]),
        pd.DataFrame(arms, labels),
        _balance(study, counts, effective),
    )


def _balance(study: Study, counts: np.ndarray, effective: np.ndarray) -> pd.DataFrame:
    part, control, others = study.comparable, study.question.control, study.question.others
    columns = study.encoding.transform(study.values, np.float32)[1:]
    own = [study.arm == arm for arm in range(len(study.arms))]
    before = np.array([columns[:, rows].mean(axis=1, dtype=float) for rows in own])
    # One SD for before and after, so that only the means move.
    spread = np.sqrt(np.mean([columns[:, rows].var(axis=1, dtype=float) for rows in own], axis=0)) + 1e-12
    shares = np.eye(len(own))[part.arm] * counts[:, None] / np.bincount(part.arm, counts)
    after = (study.encoding.transform(part.values, np.float32)[1:] @ shares.astype(np.float32)).T
    before, after = ((means[others] - means[control]) / spread for means in (before, after))
    noise = np.sqrt(1 / effective[others] + 1 / effective[control])[:, None]
    is_unbalanced = np.abs(after) > np.maximum(_LARGE, -special.ndtri(_LEVEL / 2 / max(1, after.size)) * noise)
    index = pd.MultiIndex.from_product(
        [study.question.labels[others], study.encoding.column_names], names=["arm", "term"]
    )
    table = pd.DataFrame({"before": before.ravel(), "after": after.ravel(), "unbalanced": is_unbalanced.ravel()}, index)
    return table.iloc[np.argsort(-np.abs(before.ravel()), kind="stable")]
