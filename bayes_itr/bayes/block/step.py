"""The block kernel as a PyMC step method."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep

from bayes_itr.bayes import variables
from bayes_itr.bayes.block import focus
from bayes_itr.bayes.block.chain import Chain, as_draws, new_record
from bayes_itr.bayes.block.rows import prepare
from bayes_itr.bayes.block.sampler import WARM_UP
from bayes_itr.errors import InputError


class BlockStep(BlockedStep):
    """Updates every variable of a fit's model: ``pm.sample(step=BlockStep(model=fit.model), model=fit.model)``.

    `sweeps` is the number of sweeps over the coefficients between draws.
    """

    name = "block"
    default_blocked = True
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {}

    def __init__(
        self, vars: Any = None, *, model: Any = None, sweeps: int = 2, blocked: bool = True, rng: Any = None
    ) -> None:
        model = pm.modelcontext(model)
        self._posterior = variables.posterior_of(model)
        self.vars = model.value_vars
        if not blocked or (vars is not None and len(vars) != len(self.vars)):
            raise InputError("BlockStep updates all of the model's variables together. Leave out vars and blocked.")
        self._data, self._sweeps = prepare(self._posterior), sweeps
        self.setup_chain(np.random.default_rng(rng), 0, 0)

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        self.rng = rng
        self._chain = Chain(self._data, rng)
        self._focus = focus.initial_focus(self._posterior, self._data, self._chain.state)
        self._focus = self._focus._replace(is_tuning=self._focus.is_tuning and tune > 0)
        self._watch = focus.Watch(self._data)
        self._calls_to_focus = min(tune, WARM_UP)

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
        posterior = self._posterior
        # PyMC holds the scales as logarithms.
        natural = {
            name.removesuffix("_log__"): np.exp(v) if name.endswith("_log__") else v for name, v in point.items()
        }
        self._chain.move_to(posterior, variables.from_free(posterior.groups, natural))
        record = new_record(posterior, (1,))
        self._chain.run(self._focus, self._sweeps, record)
        if self._calls_to_focus > 0:
            self._watch.look(self._chain.state)
            self._calls_to_focus -= 1
            if self._calls_to_focus % 25 == 0:
                self._focus = focus.learned_focus(posterior, self._data, [self._watch], not self._calls_to_focus)
                self._watch = focus.Watch(self._data)
        named = variables.named(posterior.layout, posterior.groups, as_draws(posterior, record, self.rng))
        named |= variables.non_centred(posterior.groups, named)
        moved = {}
        for name, value in point.items():
            drawn = named[name.removesuffix("_log__")].astype(float).reshape(value.shape)
            moved[name] = np.asarray(np.log(drawn) if name.endswith("_log__") else drawn)
        return moved, [{}]
