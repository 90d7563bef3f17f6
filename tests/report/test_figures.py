import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import bayes_itr as bi
from bayes_itr.drawing import arm_colour


def test_figures_curves_and_the_printed_plan_are_true_to_the_analysis():
    effects = [lambda x: 1.5 * (x.x2 > 0.5), lambda x: -x.x2]
    trial = bi.simulate.trial(600, 3, effects=effects, noise=0.5, seed=1)
    study = trial.study(
        threshold={1: 0.1, 2: 0.2}, units={"y": "mmol/L"}, arm_labels={2: "High"}, labels={"x2": "Urea"}
    )
    analysis = bi.analyze(study, seed=1, compare=[bi.frequentist.GLM()], subgroups={"x2": np.array([0.5])})

    colours = {name: arm_colour(arm, 0).lower() for arm, name in enumerate(["arm 0", "arm 1", "High"])}
    for name in bi.figures.__all__:
        if name in ("survival_curves", "propensity_by_arm"):
            with pytest.raises(bi.InputError, match="does not apply"):
                getattr(bi.figures, name)(analysis)
            continue
        figure = getattr(bi.figures, name)(analysis)
        labels = [label for axes in figure.axes for label in (axes.get_xlabel(), axes.get_ylabel())]
        assert isinstance(figure, Figure) and figure.caption and figure.alt
        assert "mmol/L" in " ".join([*labels, figure.get_supxlabel(), figure.get_supylabel()])
        for mark, text in zip(figure.legends[0].legend_handles, figure.legends[0].texts, strict=True):
            if (arm := text.get_text().removeprefix("Rule picks: ")) in colours:
                assert to_hex(mark.get_color()) == colours[arm]

    curve = bi.modifier_curve(analysis.fit, "X2")["mean"]
    values = curve[1].index.to_numpy()
    assert np.abs(curve[1] - 1.5 * (values > 0.5))[np.abs(values - 0.5) > 0.3].max() < 0.25
    assert np.abs(curve[2] + values).max() < 0.25
    results = analysis.results
    assert [row["mean"] for row in results["modifiers"][0]["curve"]] == curve.tolist()
    first, last = results["by_capacity"]["rows"][0], results["by_capacity"]["rows"][-1]
    assert first["shares"][results["by_capacity"]["arm"]] == pytest.approx(0.1, abs=0.005)
    assert last["mean"] == pytest.approx(results["theta"]["best_arm"]["mean"], abs=0.01)

    stated = {"bi": bi, "table": trial.data}
    exec(results["plan"]["text"], stated)
    assert stated["analysis"].results == results


def test_a_curve_with_close_relatives_moving_along_shows_their_joint_effect():
    x = bi.simulate.trial(500, 2, seed=1).data[["x1", "x2"]]
    twins = x.assign(x2=x.x1 + 0.05 * x.x2)
    fit = bi.fit(bi.simulate.trial(covariates=twins, effects=[lambda x: x.x1 + x.x2], seed=1).study(), seed=1)
    curve = bi.modifier_curve(fit, "x1", along=["x2"])["mean"][1]
    assert np.polyfit(curve.index, curve, 1)[0] == pytest.approx(2, abs=0.25)
