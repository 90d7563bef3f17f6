"""The recommendation for one patient in plain words, with all that qualifies it."""

from typing import Any

from bayes_itr.report.patient.case import Case
from bayes_itr.report.summaries import CLOSE
from bayes_itr.report.verdict import Point
from bayes_itr.report.wording import Wording, capital, probability, some
from bayes_itr.study.effective_sizes import is_small_sample


def headline(case: Case, say: Wording) -> str:
    row, fit = case.recommendation, case.fit
    arm, best = say.arm(row["arm"]), say.arm(fit.best_arm)
    if case.outside_range:
        return f"Check {_named(case, case.outside_range)} first: no patient of the study had such a value."
    if row["no_overlap"]:
        return "The study cannot say which arm suits this patient."
    if small_arms := _name_small_arms(case, say):
        return f"The study has too few data on {small_arms} to settle the choice. Its rule would pick {arm}."
    if fit.verdict != "confirmed" and row["arm"] != fit.best_arm:
        return f"The study gives no firm grounds to depart from {best}. Its unproven rule would pick {arm}."
    if case.hinges_on and fit.verdict == "confirmed":
        return f"The choice depends on what is not recorded: {_named(case, case.hinges_on)}."
    return f"The rule picks {arm} for this patient{', but the choice is close' * (row['probability_best'] < CLOSE)}."


def points(case: Case, say: Wording) -> list[Point]:
    row, question = case.recommendation, case.fit.question
    found = [Point("Caution", "", caution) for caution in _on_values(case)]
    if row["no_overlap"]:
        rest = ", so the arms cannot be compared for them. The model's figures would be a guess, and are not shown."
        return [*found, Point("No figures", "Patients with these values all but never got one of the arms", rest)]
    arm, is_net = say.arm(row["arm"]), any(question.threshold)
    rest = f" on {arm}, compared with {say.arm(case.rival)} ({say.span(case.lead)})."
    if case.lead["mean"] < 0:
        rest += f" The rule picks {arm} because that difference is short of the threshold."
    # The model's probability knows nothing of a missing or distant value, and rests on its priors in a small arm.
    if not (case.hinges_on or case.outside_range or _name_small_arms(case, say)):
        rest += f" The probability that {arm} is the best arm for such patients is "
        rest += f"{probability(row['probability_best'])}{', after allowing for the threshold' * is_net}."
    found.append(Point("What to expect", capital(say.change(case.lead)), rest))
    if is_net:
        found.append(Point("Threshold", "", say.thresholds(dict(zip(question.arms, question.threshold, strict=True)))))
    cautions = ["Arms were not randomised in the study, so this assumes no unmeasured confounding."]
    cautions = cautions * bool(case.fit.overlap) + case.fit.cautions
    return [*found, _verdict(case, say), *(Point("Caution", "", caution) for caution in cautions)]


def _name_small_arms(case: Case, say: Wording) -> str:
    """Return whichever of the recommended arm and the runner-up have a small effective size, in words."""
    sizes = zip(case.fit.question.arms, case.fit.effective_sizes, strict=False)
    compared = (case.recommendation["arm"], case.rival)
    return " and ".join(say.arm(arm) for arm, size in sizes if arm in compared and is_small_sample(size))


def _verdict(case: Case, say: Wording) -> Point:
    leading = f" The leading single arm is {say.arm(case.fit.best_arm)}."
    lead, rest = {
        "confirmed": ("A gain from personalising was confirmed", " in patients whom the rule was not learned on."),
        "suggested": ("A gain from personalising was suggested, but not confirmed", f".{leading}"),
        "not_shown": (
            "No gain from personalising was shown",
            f", so the rule is no ground for treating patients differently.{leading}",
        ),
        None: ("None is on record", f": this fit does not say whether its rule held up in other patients.{leading}"),
    }[case.fit.verdict]
    return Point("The study's verdict", lead, rest)


def _on_values(case: Case) -> list[str]:
    found = []
    if case.outside_range:
        found.append(
            f"Outside the range of the study's patients: {_named(case, case.outside_range)}. Check the value and its "
            "unit. If it is right, whatever the model says of this patient is a guess."
        )
    if case.missing:
        found.append(
            f"Not recorded, and so filled in from the study's patients: {_named(case, case.missing)}. The intervals "
            "leave out the doubt about the true value."
        )
    if case.hinges_on:
        found[-1] += f" With a common value of {_named(case, case.hinges_on)}, the rule would pick another arm."
    return found


def _named(case: Case, covariates: list[Any]) -> str:
    return some([*map(case.fit.question.naming.label, covariates)], 4)
