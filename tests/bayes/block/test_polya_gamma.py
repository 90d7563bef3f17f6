import numba
import numpy as np
import pytest

from bayes_itr.bayes.block.polya_gamma import polya_gamma


@numba.njit
def draws(rng, weight, predictor):
    return np.array([polya_gamma(rng, weight, predictor) for _ in range(200_000)])


@pytest.mark.parametrize("weight", [1.0, 0.2, 1.7, 30.0])
@pytest.mark.parametrize("predictor", [0.0, 0.01, -1.0, 3.1, 3.2, 12.0, 178.0, -1000.0])
def test_draws_have_the_exact_laplace_transform(weight, predictor):
    omega = draws(np.random.default_rng(1), weight, predictor)

    def log_cosh(x):
        return np.logaddexp(x, -x)

    for t in np.array([0.05, 1, 4]) / omega.mean():
        exact = np.exp(weight * (log_cosh(predictor / 2) - log_cosh(np.sqrt(predictor**2 / 4 + t / 2))))
        values = np.exp(-t * omega)
        assert abs(values.mean() - exact) < 4.5 * values.std() / np.sqrt(len(values))
