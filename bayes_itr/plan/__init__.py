"""Analysis plans: TOML files that mirror `Study`. A plan runs no code."""

from bayes_itr.plan.building import Plan, read_plan
from bayes_itr.plan.parsing import SHIPPED

__all__ = ["SHIPPED", "Plan", "read_plan"]
