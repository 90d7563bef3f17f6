"""Each arm's effective sample size, and the cautions about arms in which it is small."""

import numpy as np

from bayes_itr.errors import counted
from bayes_itr.study.designs import varies_by_patient
from bayes_itr.study.study import Study

# The count of patients or events at which a result starts to depend on the priors more than on the data.
SMALL_COUNT = 10


def compute_kish_sizes(arm: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (Σw)² / Σw² by arm."""
    return np.bincount(arm, weights) ** 2 / np.bincount(arm, weights**2)


def compute_effective_sizes(study: Study) -> np.ndarray:
    """Return, by arm, the smallest of Kish's sizes under the scores' weights and a cohort's balancing weights."""
    study = study.comparable
    probabilities = study.probabilities
    sizes = [np.bincount(study.arm).astype(float)]
    if varies_by_patient(probabilities):
        sizes.append(compute_kish_sizes(study.arm, 1 / probabilities[np.arange(len(study)), study.arm]))
        # Kish's size in expectation. Realised weights look even if no patient with a probability near 0 got the arm.
        sizes.append(len(study) ** 2 / (1 / probabilities).sum(axis=0))
    if study.cohort is not None:
        sizes.append(compute_kish_sizes(study.arm, study.cohort.stands_for))
    return np.min(sizes, axis=0)


def is_small_sample(effective_size: float) -> bool:
    """Return whether `effective_size`, rounded as a caution prints it, is at most `SMALL_COUNT`."""
    return round(effective_size) <= SMALL_COUNT


def describe_small_arms(study: Study) -> list[str]:
    """Return one caution for each arm with a small effective sample size."""
    patient_counts = np.bincount(study.comparable.arm)
    scope = "" if study.cohort is None else " with counterparts"
    cautions = []
    for label, patient_count, size in zip(study.arms, patient_counts, compute_effective_sizes(study), strict=True):
        if not is_small_sample(size):
            continue
        arm_name = study.question.naming.quoted(label)
        patients = counted(int(patient_count), "patient") + scope
        rounded_size = max(1, round(size))
        if rounded_size == patient_count:
            fact = f"Only {patients} got {arm_name}."
        else:
            fact = (
                f"Some kinds of patient had little chance of getting {arm_name}. Once weighted to stand for all, the "
                f"{patients} who got it count as only about {rounded_size}."
            )
        cautions.append(f"{fact} That is too few to judge it by: its figures lean on the model and its priors.")
    return cautions
