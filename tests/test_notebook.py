import bayes_itr as bi
from bayes_itr.evaluation.comparison import Comparison
from bayes_itr.evaluation.validation import validate_first

HOSTILE = "<script>$a$"


def test_results_show_in_a_notebook_and_users_text_stays_text():
    trial = bi.simulate.trial(300, 2, kind="binary", effects=[lambda x: 3 * x.x2], confounding=[lambda x: x.x1], seed=1)
    marker, drug, outcome = (f"{HOSTILE} {name}" for name in ("marker", "drug", "outcome"))
    study = bi.Study(
        trial.data.assign(arm=trial.data.arm.map({0: "usual", 1: drug})).rename(columns={"x2": marker, "y": outcome}),
        outcome=bi.Binary(outcome, event=1, better="higher"),
        treatment="arm",
        control="usual",
        predictive=[marker],
        design=bi.Observational(["x1"]),
    )
    fit, methods = bi.fit(study, bi.GLM(), seed=1), bi.frequentist
    references = [methods.GLM(), methods.ALearning(), methods.WeightedClassifier(), methods.Boosting(rounds=2)]
    fits = [bi.fit(study, method, seed=1) for method in references]
    assert all(method.name in repr(one) and "\n" not in repr(one) for method, one in zip(references, fits, strict=True))
    validation, by_fold = validate_first(study.comparable, {HOSTILE: bi.GLM()}, 1, False, 1)
    with_text = [
        *fits,
        fit,
        fit.simplify(),
        Comparison(study.comparable, by_fold, 1),
        bi.check_overlap(study),
        bi.subgroups(fit),
        bi.markers.from_study(study, marker, ">", cutoff=0),
    ]
    for result in [*with_text, bi.check_model(fit), validation]:
        html = result._repr_html_()
        assert "<table" in html and "<script" not in html and "$" not in html.replace("<span>$</span>", "")
        assert "&lt;script&gt;" in html or result not in with_text
