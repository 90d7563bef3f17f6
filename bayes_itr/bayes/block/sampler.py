"""Running the block kernel's chains on threads."""

import threading
from collections.abc import Callable

import joblib
import numpy as np

from bayes_itr.bayes.block import focus
from bayes_itr.bayes.block.chain import Chain, as_draws, new_record
from bayes_itr.bayes.block.jit import NORMAL, SURVIVAL
from bayes_itr.bayes.block.kernel import Record
from bayes_itr.bayes.block.rows import prepare
from bayes_itr.bayes.posterior import Draws, Posterior
from bayes_itr.parallel import get_default_worker_count, one_thread_each

WARM_UP = 200
# Looks at the chains in each stage of warm-up, ten sweeps apart. A shape's curvature changes as it settles.
_STAGES, _STAGES_WITH_SHAPE = (5, 5, 10), (1, 1, 2, 3, 5, 10)
# Matrix cells a call: enough to hide its overhead, few enough for the progress bar and for Ctrl-C.
_CELLS_A_CALL = 200_000_000


class BlockSampler:
    name = "block"

    def __init__(
        self, posterior: Posterior, chains: int, seed: np.random.SeedSequence, sweeps: int, threads: bool = True
    ) -> None:
        """`sweeps` is the least number over all chains, however few draws are kept."""
        self._posterior = posterior
        self._workers = min(chains, get_default_worker_count()) if threads else 1
        self._data = prepare(posterior)
        self._chains = [Chain(self._data, np.random.default_rng(own)) for own in seed.spawn(chains)]
        self._focus = focus.initial_focus(posterior, self._data, self._chains[0].state)
        # Wide chains with latent draws, which no one trajectory can move whole, mix half as fast at best.
        is_slow = self._data.kind != NORMAL and focus.most_joint(posterior) < len(self._data.x)
        self._sweeps = sweeps * (2 if is_slow else 1)
        self._stop = threading.Event()
        self._record: Record | None = None
        self._thin = 0

    def sample(self, draws: int, effort: int, advance: Callable[[int], None]) -> Draws:
        thin = effort * -(-self._sweeps // (draws * len(self._chains)))
        kept = 0
        if self._record is None:
            self._warm_up()
            self._record = new_record(self._posterior, (len(self._chains), draws))
        else:
            # The chains go on, and the earlier draws stay, at the new spacing.
            every = thin // self._thin
            kept = draws // every
            for array in self._record:
                for chain in array:
                    chain[:kept] = chain[::-every][:kept][::-1]
        record, self._thin = self._record, thin
        advance(kept * len(self._chains))
        step = max(1, _CELLS_A_CALL // (thin * (self._data.x.size + 100_000)))

        def fill(index: int) -> None:
            for start in range(kept, draws, step):
                if not self._stop.is_set():
                    part = Record(*(array[index, start : start + step] for array in record))
                    self._chains[index].run(self._focus, thin, part)
                    advance(len(part.variance))

        self._each_chain(fill)
        return as_draws(self._posterior, record, self._chains[0].rng)

    def _warm_up(self) -> None:
        def settle(index: int) -> None:
            chain, scratch = self._chains[index], new_record(self._posterior, (1,))
            for _ in range(looks):
                if not self._stop.is_set():
                    chain.run(self._focus, WARM_UP // 20, scratch)
                    watches[index].look(chain.state)

        # In stages, so that the last focus is learned from chains that have forgotten their start.
        stages = _STAGES_WITH_SHAPE if self._data.kind == SURVIVAL else _STAGES
        for stage, looks in enumerate(stages, 1):  # noqa: B007 (`settle` reads it)
            watches = [focus.Watch(self._data) for _ in self._chains]
            self._each_chain(settle)
            self._focus = focus.learned_focus(self._posterior, self._data, watches, stage == len(stages))

    def _each_chain(self, work: Callable[[int], None]) -> None:
        try:
            with one_thread_each():
                chains = map(joblib.delayed(work), range(len(self._chains)))
                joblib.Parallel(self._workers, backend="threading")(chains)
        except BaseException:
            self._stop.set()
            raise
