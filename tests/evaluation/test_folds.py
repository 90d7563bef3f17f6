from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bayes_itr.evaluation import folds

arms = st.lists(st.integers(3, 60), min_size=2, max_size=6).map(lambda sizes: np.repeat(range(len(sizes)), sizes))


@given(arms, st.integers(0, 99))
def test_every_training_set_has_every_arm_and_none_of_the_scored_patients(arm, seed):
    k_fold = folds.k_fold(arm, seed)
    for split in [*k_fold, *folds.sequential(arm, seed, 1), *folds.resampled(arm, seed, 0)]:
        assert set(arm[split.learn]) == set(arm)
        assert not set(split.learn) & set(split.score)
    assert sorted(np.concatenate([split.score for split in k_fold])) == list(range(len(arm)))


@given(arms, st.integers(0, 99))
def test_each_step_learns_from_what_was_scored_before_and_equal_keys_are_equal_splits(arm, seed):
    steps = folds.sequential(arm, seed, 0)
    for before, after in pairwise(steps):
        assert set(after.learn) == {*before.learn, *before.score}
    shared = {split.key: split for split in folds.k_fold(arm, seed)}[steps[-1].key]
    assert (shared.learn.tolist(), shared.score.tolist()) == (steps[-1].learn.tolist(), steps[-1].score.tolist())


@given(arms, st.integers(0, 99))
def test_folds_do_not_depend_on_the_arms_labels(arm, seed):
    ours, theirs = (folds.deal(codes, np.random.default_rng(seed), 10) for codes in (arm, arm.max() - arm))
    assert ours.tolist() == theirs.tolist()
