"""One chain of the block sampler, and the record of its draws."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.random import Generator

from bayes_itr.bayes.block import kernel
from bayes_itr.bayes.block.jit import Data, Focus, State
from bayes_itr.bayes.block.kernel import Record
from bayes_itr.bayes.block.rows import aligned
from bayes_itr.bayes.event_times import EventTimes
from bayes_itr.bayes.likelihoods import Gaussian
from bayes_itr.bayes.posterior import Draws, Posterior
from bayes_itr.interrupts import call_interruptibly


def new_record(posterior: Posterior, shape: tuple[int, ...]) -> Record:
    layout = posterior.layout
    n_shape = posterior.likelihood.loading.shape[1] if isinstance(posterior.likelihood, EventTimes) else 0
    sizes = layout.size, layout.n_main + layout.n_predictive, len(posterior.groups), layout.n_arms + 1, n_shape
    return Record(*(np.empty((*shape, size), np.float32) for size in sizes))


def as_draws(posterior: Posterior, record: Record, rng: Generator) -> Draws:
    scales = {}
    if isinstance(posterior.likelihood, Gaussian):
        scales = {"variance": record.variance[..., :-1], "typical_variance": record.variance[..., -1]}
        if posterior.likelihood.held:
            # Nothing else in the model depends on it.
            scales["excess"] = rng.standard_normal(scales["variance"].shape, np.float32)
    elif isinstance(posterior.likelihood, EventTimes):
        scales = posterior.likelihood.named(record.shape)
    for index, group in enumerate(posterior.groups):
        if group.is_shrunk:
            of_part = record.local_scales[..., group.part * posterior.layout.n_main :]
            scales[f"{group.name}_tau"] = record.global_scales[..., index]
            scales[f"{group.name}_lambda"] = of_part[..., group.columns]
    return Draws(record.coefficients, scales)


class Chain:
    def __init__(self, data: Data, rng: Generator) -> None:
        self.data, self.rng = data, rng
        n_columns, n_rows = data.x.shape
        # Chains start apart and visit columns in turn from different places, so that R-hat can tell.
        self.order = np.roll(np.arange(n_columns), rng.integers(n_columns))
        self.state = State(
            coefficients=np.zeros((n_columns, len(data.coding))),
            lambda2=rng.standard_cauchy((2, n_columns)) ** 2,
            tau2=(data.shrinkage * rng.lognormal(size=len(data.shrinkage))) ** 2,
            precision=np.ones(len(data.coding)),
            typical_variance=np.ones(1),
            shape=np.zeros(data.times.loading.shape[2]),
            latent=np.zeros(len(data.times.seen)),
            omega=aligned(n_rows),
            working=data.y.copy(),
            predictor=aligned(n_rows),
            residual=aligned(n_rows),
            information=np.zeros((2, n_columns)),
            damping=np.array([1.0, 1.0, 3.0]),
        )
        self.state.omega[:] = 1
        self.state.residual[:] = data.y
        # Where a move that fails its test is undone from.
        self._spare = State(*(array.copy() for array in self.state))

    def run(self, focus: Focus, thin: int, record: Record) -> None:
        run_kernel = partial(kernel.run, self.rng, self.data, self.state, self._spare, focus, self.order, thin, record)
        if kernel.run.signatures:
            run_kernel()
        else:
            # The first call compiles the kernel, or loads it from the cache.
            call_interruptibly(run_kernel)

    def move_to(self, posterior: Posterior, named: Mapping[str, np.ndarray]) -> None:
        """Put the chain at the given values of the model's variables."""
        data, state = self.data, self.state
        for index, group in enumerate(posterior.groups):
            columns, places = group.columns_in(posterior.layout), slice(1, None) if group.part else slice(1)
            state.coefficients[columns, places] = np.reshape(named[group.name], (-1, len(columns))).T
            if group.is_shrunk:
                state.tau2[index] = named[f"{group.name}_tau"] ** 2
                state.lambda2[group.part, columns] = named[f"{group.name}_lambda"] ** 2
        if posterior.likelihood.is_linear:
            state.precision[:], state.typical_variance[0] = 1 / named["variance"], named["typical_variance"]
        elif isinstance(posterior.likelihood, EventTimes):
            state.shape[:] = posterior.likelihood.flattened(named)[0]
        slopes = (data.coding @ state.coefficients.T).astype(np.float32)
        for slope, start, stop in zip(slopes, data.starts[:-1], data.starts[1:], strict=True):
            state.predictor[start:stop] = slope @ data.x[:, start:stop]
        state.residual[:] = state.working - state.omega * state.predictor
