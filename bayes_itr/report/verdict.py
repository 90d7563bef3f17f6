"""The verdict in plain words, for the report's first screen, the command line and notebooks."""

from typing import Any, NamedTuple

from bayes_itr.notebook import card
from bayes_itr.report.wording import Wording, capital, joined, probability, share
from bayes_itr.study.cohort.checks import NAMED_REGIONS
from bayes_itr.study.effective_sizes import is_small_sample
from bayes_itr.study.question import Question

HEADLINES = {
    "confirmed": "A gain from personalising treatment is confirmed.",
    "suggested": "A gain from personalising treatment is suggested, but not confirmed.",
    "not_shown": "No gain from personalising treatment was shown.",
}
# By its probability of being best, an arm is clearly ahead, is ahead, or is out of the running.
_CLEARLY, _LEANING, _HARDLY = 0.975, 0.8, 0.025


class Point(NamedTuple):
    topic: str
    lead: str  # the part to read first
    rest: str


def as_lines(headline: str, points: list[Point]) -> str:
    return "\n".join([headline, *(f"{topic}: {lead}{rest}" for topic, lead, rest in points)])


def as_facts(points: list[Point]) -> dict[str, str]:
    return {topic: " ".join(one.lead + one.rest for one in points if one.topic == topic) for topic, _, _ in points}


def comparators(results: dict[str, Any]) -> dict[str, str]:
    """Control has no row of its own when it is the best arm."""
    names = {
        "best_arm": "Everyone on the best single arm",
        "control": "Everyone on control",
        "random": "Arms at random",
    }
    return {key: name for key, name in names.items() if key != "control" or results["control"] != results["best_arm"]}


def about_comparable(results: dict[str, Any]) -> dict[str, Any]:
    """The results with their counts of patients limited to those whom Θ is about."""
    return results | results.get("cohort", {}).get("comparable", {})


class Verdict:
    def __init__(self, results: dict[str, Any], question: Question) -> None:
        self._results = results = about_comparable(results)
        self._unit, self._cohort = question.outcome.unit, results.get("cohort")
        self.say = Wording(question, list(results["arms"].values()))
        self.headline = HEADLINES[results["verdict"]]
        self.has_threshold = any(results["threshold"].values())
        self.is_one_arm = max(results["allocation"].values()) == results["patients"]
        self._best, self._sure = self.say.arm(results["best_arm"]), results["probability_best_arm"][results["best_arm"]]
        self._small_arms = [arm for arm, size in results["effective_arm_sizes"].items() if is_small_sample(size)]

    def __str__(self) -> str:
        return as_lines(self.headline, self.points)

    def card(self) -> str:
        return card(self.headline, as_facts(self.points))

    @property
    def points(self) -> list[Point]:
        results, points = self._results, [self._advice, self._gain, self._best_arm]
        if results["verdict"] == "not_shown":
            points.append(self._still_possible)
        if self.has_threshold:
            chosen = " The analyst set that, to stand for side effects and cost."
            points.append(Point("Threshold", "", self.say.thresholds(results["threshold"]) + chosen))
        return points + self._scope + [Point("Caution", "", caution) for caution in results["cautions"]]

    @property
    def _is_clear(self) -> bool:
        """Whether one arm is clearly the best. In a cohort, the doubly robust estimates must bear out the model."""
        results, costs = self._results, self._results["threshold"]
        robust = results["validation"]["arm_benefits"] if self._cohort else {}
        # Neither a lead of a small arm nor a lead over one rests on enough data.
        if self._small_arms or any(row["estimate"] is None for row in robust.values()):
            return False
        if (best := results["best_arm"]) in robust:
            return self._sure >= _CLEARLY and robust[best]["lower"] > costs[best]
        return self._sure >= _CLEARLY and all(row["upper"] < costs[arm] for arm, row in robust.items())

    def _name_arms(self, arms: list[str]) -> str:
        return joined([self.say.arm(arm) for arm in arms])

    def _advise_with_small_arms(self) -> str:
        """Return the advice on a single arm. Two or more arms of adequate size can still be compared."""
        results = self._results
        advice = f"There are too few data on {self._name_arms(self._small_arms)} to settle which arm is best."
        adequate_count = len(results["arms"]) - len(self._small_arms)
        if adequate_count > 1 and results["best_arm"] not in self._small_arms and self._sure >= _LEANING:
            advice += f" Among the other arms, the data lean towards {self._best}"
            advice += ", given the threshold." if self.has_threshold else "."
        return advice

    @property
    def _advice(self) -> Point:
        results, say, is_clear = self._results, self.say, self._is_clear
        is_confirmed, cautions = results["verdict"] == "confirmed", "caution" + "s" * (len(results["cautions"]) > 1)
        favoured = f"{self._best}{', given the threshold' * self.has_threshold}"
        if is_confirmed:
            shares = {arm: n / results["patients"] for arm, n in results["allocation"].items() if n}
            given = [f"{say.arm(arm)} to {share(part)}" for arm, part in shares.items()]
            unless = f", subject to the {cautions} below" * bool(results["cautions"])
            lead = f"The data support choosing each patient's arm by the rule{unless}."
            rest = f" It gives {joined(given)} of patients like these."
            if recommended_small_arms := [arm for arm in self._small_arms if arm in shares]:
                rest += f" There are too few data on {self._name_arms(recommended_small_arms)} to support that part."
        elif results["verdict"] == "suggested":
            lead = "Test the rule on other patients before it guides care."
            rest = (
                f" As one arm for all, the data favour {favoured}." if is_clear else " No single arm is clearly best."
            )
        else:
            chances = results["probability_best_arm"]
            leading = [
                say.arm(arm) for arm in sorted(chances, key=chances.get, reverse=True) if chances[arm] >= _HARDLY
            ]
            lead = f"The data do not settle the choice between {joined(leading)}."
            if self._small_arms:
                lead = self._advise_with_small_arms()
            elif is_clear:
                lead = f"As one arm for all, the data favour {favoured}."
            elif self._sure >= _LEANING:
                lead = f"The data lean towards {favoured}, but do not settle which arm is best."
            rest = " They give no firm grounds for choosing by a patient's characteristics."
        rest += " Weigh side effects and cost too: this analysis does not." * (not self.has_threshold)
        rest += " Only a randomised trial could show this firmly." * bool(self._cohort and (is_clear or is_confirmed))
        rest += f" Read the {cautions} below first." * bool(results["cautions"] and not is_confirmed)
        return Point("What to do", lead, rest)

    @property
    def _gain(self) -> Point:
        results, say, topic = self._results, self.say, "Gain from personalising (Θ)"
        theta = results["theta"]["best_arm"]
        modelled, tested = say.gain(theta), say.gain(results["validation"]["theta"]["best_arm"])
        against = "compared with giving everyone the best single arm"
        if results["verdict"] == "confirmed":
            rest = f" ({tested[1]}), {against}. That is from patients whom the rule was not learned on."
            rest += " The model's own interval reaches 0, but the verdict does not rest on it." * (theta["lower"] <= 0)
            return Point(topic, capital(tested[0]), rest + self._outcome_alone)
        if self.is_one_arm:
            return Point(topic, f"A gain of 0 {self._unit}", ": the rule picks the same arm for every patient.")
        rest = f" ({modelled[1]}) by the model, {against}."
        if results["verdict"] == "suggested":
            rest += f" In patients whom the rule was not learned on, it was {tested[0]} ({tested[1]})."
        return Point(topic, capital(modelled[0]), f"{rest} That may be no gain at all.{self._outcome_alone}")

    @property
    def _outcome_alone(self) -> str:
        row = self._results["theta"]["best_arm"] | {"mean": self._results["gain_before_thresholds"]}
        alone = self.say.change(row | {"lower": min(0, row["lower"]), "upper": max(0, row["upper"])})
        return (
            " A net gain counts each treatment as costing its threshold. In the outcome alone, the model expects the "
            f"rule to give {alone}."
        ) * self.has_threshold

    @property
    def _best_arm(self) -> Point:
        results, say = self._results, self.say
        benefits, best, control = results["arm_benefits"], results["best_arm"], say.arm(results["control"])
        net = ", after allowing for the threshold" * self.has_threshold
        rest = f". By the model, the probability that it is best on average is {probability(self._sure)}{net}."
        if self._small_arms:
            rest = f", by the model{net}. With so few data on {self._name_arms(self._small_arms)}, that is not firm."
        arm = best if best in benefits else max(benefits, key=lambda other: benefits[other]["mean"])
        subject = f"Compared with {control}, it" if arm == best else f"Compared with it, {say.arm(arm)}"
        verb = "is estimated to give" if self._small_arms else "gives"
        rest += f" {subject} {verb} {say.change(benefits[arm])} ({say.span(benefits[arm])})"
        rest += ", which is short of the threshold." if arm != best and benefits[arm]["mean"] > 0 else "."
        return Point("Best single arm" if self._is_clear else "Leading single arm", capital(self._best), rest)

    @property
    def _still_possible(self) -> Point:
        rest = (
            f", compared with {self._best} for all. The data leave that much room for a perfect rule on these "
            "characteristics, under this model. So they do not prove that all patients respond alike."
        )
        rest += " That room includes the chance that another arm is best for all." * (self._sure < 0.99)
        if self._small_arms:
            rest += f" With so few data on {self._name_arms(self._small_arms)}, the true room may be larger."
        return Point("Gain still possible", f"Up to {self.say.at_most(self._results['gain_still_possible'])}", rest)

    @property
    def _scope(self) -> list[Point]:
        """What an observational study's verdict assumes, and whom it is about."""
        if (cohort := self._cohort) is None:
            return []
        assumption = (
            ", so all of this assumes no unmeasured confounding: that nothing but the recorded characteristics "
            "influenced both the choice of arm and the outcome. The data cannot check that."
        )
        points = [Point("Assumption", "Arms were not randomised", assumption)]
        if cohort["no_overlap"]:
            kinds = [f"those with {row['name']}" for row in cohort["regions"][:NAMED_REGIONS]]
            kinds += ["the other groups that the report lists"] * (len(cohort["regions"]) > NAMED_REGIONS)
            if cohort["in_small_regions"]:
                kinds.append("those in groups too small to name")
            if cohort["by_propensity_alone"]:
                kinds.append("those who were all but sure to get, or not to get, one arm")
            covered = f"This is about the {self._results['patients']:,} patients who had counterparts in every arm"
            others = f". It says nothing of the other {cohort['no_overlap']:,}: {'; '.join(kinds)}."
            points.append(Point("Who is covered", covered, others))
        return points
