"""Filling in the templates, so that users' text stays text."""

from typing import Any

import jinja2
from markupsafe import Markup

from bayes_itr.drawing import arm_colour
from bayes_itr.report import wording
from bayes_itr.study.question import Question

_FORMS = "capital", "decimal", "joined", "p_value", "percent", "probability", "quartiles", "share", "some", "step"


def filled(template: str, question: Question, values: dict[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayes_itr.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {name: getattr(wording, name) for name in (*_FORMS, "entered", "stratum_effect")}
    environment.filters |= {"count": "{:,.0f}".format, "figure": lambda figure: Markup(figure.html())}
    environment.filters |= {name: getattr(question.naming, name) for name in ("arm", "label", "with_unit")}
    colours = {str(label): arm_colour(arm, question.control) for arm, label in enumerate(question.arms)}
    environment.globals |= values | {"outcome": question.outcome, "colours": colours}
    parts = environment.get_template("parts.html").module
    environment.globals |= {name: getattr(parts, name) for name in ("box", "gain", "given", "ranged", "swatched")}
    return environment.get_template(template).render()
