import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_itr as bi
from bayes_itr.report.wording import Wording
from bayes_itr.study.question import Question


def wording(outcome, width=0.05):
    return Wording(Question(outcome, "arm", [0, 1], 0, [0, 0], None), [{"lower": 0, "upper": width}])


DEATH = bi.Binary("died", event=1, better="lower")
HEALING = bi.Survival("t", "healed", event=1, horizon=30, better="lower", time_unit="days")


@pytest.mark.parametrize(
    ("outcome", "width", "row", "words"),
    [
        (DEATH, 0.05, (0.041, 0.01, 0.07), "4.1 fewer events per 100 patients (95% interval 1.0 to 7.0)"),
        (DEATH, 0.05, (-0.041, -0.07, -0.01), "4.1 more events per 100 patients (95% interval 1.0 to 7.0)"),
        (DEATH, 0.2, (0.01, -0.05, 0.08), "1 fewer event per 100 patients (95% interval from 5 more to 8 fewer)"),
        (DEATH, 0.2, (0.05, 0.00004, 0.1), "5 fewer events per 100 patients (95% interval 0.004 to 10)"),
        (
            DEATH,
            0.2,
            (0.001, -0.05, 0.05),
            "a difference of about 0 events per 100 patients (95% interval from 5 more to 5 fewer)",
        ),
        (
            HEALING,
            12,
            (1.2, -4, 6),
            "1 day less waiting for the event in the first 30 days (95% interval from 4 more to 6 less)",
        ),
    ],
)
def test_a_benefit_or_a_harm_is_put_in_the_outcomes_words(outcome, width, row, words):
    say, row = wording(outcome, width), dict(zip(("mean", "lower", "upper"), row, strict=True))
    assert f"{say.change(row)} ({say.span(row)})" == words


@given(st.lists(st.floats(-1, 1).map(lambda x: round(x, 9)), min_size=3, max_size=3), st.floats(1e-4, 1))
def test_rounding_never_moves_an_interval_onto_or_across_zero(numbers, width):
    lower, mean, upper = sorted(numbers)
    say, row = wording(DEATH, width), {"mean": mean, "lower": lower, "upper": upper}
    low, high = (float(end.replace("−", "-")) for end in say.interval(row).split(" to "))
    assert (low > 0, high < 0) == (lower > 0, upper < 0)
    assert not re.search("[−-]", say.change(row) + say.span(row))


def test_display_names_must_be_text_for_known_columns_and_tell_things_apart(make_study):
    for options, cause in [
        ({"labels": {"markr": "M"}}, "Did you mean 'marker'"),
        ({"units": {"age": 3}}, "must be given some text"),
        ({"labels": ["age"]}, "must be a mapping"),
        ({"labels": {"marker": "Age"}}, "one name"),
        ({"arm_labels": {"drug A": "Placebo"}}, "two arms one name"),
        ({"arm_labels": {"drug C": "C"}}, "not among the arms"),
    ]:
        with pytest.raises(bi.InputError, match=cause):
            make_study(**options)
