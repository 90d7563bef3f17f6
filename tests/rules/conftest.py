import numpy as np
import pandas as pd
import pytest

import bayes_itr as bi
from bayes_itr.rules.gain import PosteriorFit


class KnownFit(PosteriorFit):
    """Its posterior mean effects are stated functions of the covariates, so it needs no sampler."""

    sample_shape = (2, 10)

    def __init__(self, study, effects):
        super().__init__(study.question, study.encoding, study, seed=0)
        self.effects = effects

    def _columns(self, values):
        return np.array_split(values, 3, axis=1)

    def _outcomes(self, values):
        x = pd.DataFrame(values.T, columns=self.encoding.covariates.names)
        means = np.array([np.zeros(len(x)), *(effect(x) for effect in self.effects)], dtype=float)
        return means[..., None] * np.linspace(0.5, 1.5, 20)


@pytest.fixture(scope="session")
def known_fit():
    """From each other arm's effect. `covariates` is a count or a table, whose levels the effects see as codes."""

    def make(*effects, covariates=5, patients=600, seed=1, **options):
        trial = bi.simulate.trial(patients, covariates, baseline=0.0, effects=[0.0] * len(effects), seed=seed)
        return KnownFit(trial.study(**options), effects)

    return make
