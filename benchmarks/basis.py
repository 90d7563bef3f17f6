"""The default model, or with BASIS=linear in the environment, the same with straight lines."""

import os

from bayes_itr.bayes.models import default_model


def model(study):
    return default_model(study.outcome)(basis=os.environ.get("BASIS", "flexible"))
