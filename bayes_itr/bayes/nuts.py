"""Sampling the PyMC model with nutpie."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import nutpie
import pytensor

from bayes_itr.bayes import variables
from bayes_itr.bayes.model import build_model
from bayes_itr.bayes.posterior import Draws, Posterior
from bayes_itr.interrupts import call_interruptibly

# Target acceptance and tuning steps, for the first run and for each escalation.
_CARE = ((0.9, 600), (0.98, 1000), (0.997, 2000))
_STATISTICS = ("diverging", "energy", "depth", "n_steps", "step_size", "logp")


class NutsSampler:
    name = "nuts"

    def __init__(
        self, posterior: Posterior, chains: int, seed: np.random.SeedSequence, coords: Mapping[str, Any]
    ) -> None:
        self._posterior, self._chains, self._seed = posterior, chains, seed
        self._model = build_model(posterior, coords)
        self._compiled: Any = None
        self._care = iter(_CARE)

    def sample(self, draws: int, effort: int, advance: Callable[[int], None]) -> Draws:
        if self._compiled is None:
            self._compiled = call_interruptibly(self._compile_model)
        target_accept, tune = next(self._care)
        reported = 0

        def report(chains: list[Any]) -> None:
            nonlocal reported
            done = sum(chain.finished_draws for chain in chains) * draws // (tune + draws * effort)
            advance(done - reported)
            reported = done

        # A blocking call would catch KeyboardInterrupt and return the partial trace.
        background_sampler = nutpie.sample(
            self._compiled,
            draws=draws * effort,
            tune=tune,
            chains=self._chains,
            seed=int(self._seed.spawn(1)[0].generate_state(1)[0]),
            target_accept=target_accept,
            save_warmup=False,
            progress_bar=False,
            progress_callback=report,
            blocking=False,
        )
        try:
            trace = background_sampler.wait()
        except BaseException:
            background_sampler.cancel()
            raise
        values = {name: array.values[:, ::effort] for name, array in trace["posterior"].data_vars.items()}
        result = variables.flattened(self._posterior.layout, self._posterior.groups, values)
        statistics = trace["sample_stats"]
        result.sample_stats = {name: statistics[name].values[:, ::effort] for name in _STATISTICS}
        result.diverged = statistics["diverging"].values
        return result

    def _compile_model(self) -> Any:
        try:
            return nutpie.compile_pymc_model(self._model)
        except OSError:
            # PyTensor's numba cache could not be written, as on a full disk or under a file-size limit.
            with pytensor.config.change_flags(numba__cache=False):
                return nutpie.compile_pymc_model(self._model)
