"""Bayesian individualized treatment rules. The public names are listed in ``__init__.pyi``."""

import lazy_loader

from bayes_itr.environment import configure_arrow_allocator

configure_arrow_allocator()

# Names load on first use, so that `bayes-itr --help` answers at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
