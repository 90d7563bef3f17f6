"""A patient with a unique level and extreme values appears in none of the files that are handed on."""

import base64
import json
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_itr as bi
from bayes_itr.bayes.basis.terms import RAW
from bayes_itr.report.summaries import of_overlap

RARE_LABEL = "Zanzibar"
PLANTED = {"weight": 412.737, "age": 3.14159, "skewed": 0.0123457, "grade": 17.4321, "dose": 37.2519, "assay": 8.12573}
PLANTED_OUTCOMES = {"score": 987.654, "years": 731.293}
OUTCOMES = {
    "continuous": bi.Continuous("score", better="higher"),
    "binary": bi.Binary("cured", event=True, better="higher"),
    "survival": bi.Survival("years", "status", event="died", censored=["alive", "moved"], horizon=2, better="higher"),
}
COVARIATES = [*PLANTED, "site", "country", "sex"]
NUMBER_PATTERN = re.compile(r"\d+\.\d+(?:e[-+]?\d+)?")


def make_table(is_cohort=False, size=300):
    rng = np.random.default_rng(3)
    table = pd.DataFrame(
        {
            "weight": rng.normal(75, 12, size),
            "age": rng.normal(60, 10, size),
            "skewed": 0.2 + rng.lognormal(size=size),
            "grade": rng.choice([1.0, 2.0, 3.0], size),
            "dose": 0.0,
            "assay": np.nan,
            "site": rng.choice(["north", "south", "west"], size),
            "country": "home",
            "sex": rng.choice(["female", "male"], size),
        }
    )
    log_odds = is_cohort * ((table.weight - 75) / 24 + 2 * (table.age > 60) - 1)
    table["arm"] = np.where(rng.logistic(size=size) < log_odds, "drug", "placebo")
    signal = (table.arm == "drug") * ((table.weight - 75) / 12 + (table.site == "west")) + np.log(table.skewed) / 2
    table["score"] = signal + rng.normal(size=size)
    table["cured"] = rng.logistic(size=size) < 2 * signal
    event_time, censoring_time = np.exp(0.7 * (signal + rng.gumbel(size=size))), rng.uniform(0, 8, size)
    table["years"] = np.minimum(event_time, censoring_time)
    table["status"] = np.where(event_time < censoring_time, "died", "alive")
    labels = {"site": RARE_LABEL, "country": RARE_LABEL, "arm": "drug", "status": "died"}
    for column, value in (PLANTED | PLANTED_OUTCOMES | labels).items():
        table.loc[0, column] = value
    table.loc[1, "status"] = "moved"
    return table


def make_study(table, kind, is_cohort=False):
    design = bi.Observational(confounders=["weight", "age", "skewed", "site"]) if is_cohort else bi.Randomized()
    options = {"treatment": "arm", "control": "placebo", "predictive": COVARIATES, "design": design}
    return bi.Study(table, outcome=OUTCOMES[kind], **options)


def read_page(path):
    """Return the page's text with its figures' SVG source."""
    page = path.read_text(encoding="utf-8")
    figures = [base64.b64decode(data).decode() for data in re.findall(r"svg\+xml;base64,([^\"]+)", page)]
    assert figures
    texts = [text for figure in figures for text in re.findall(r">([^<]+)</text>", figure)]
    return " ".join([re.sub(r"base64,[^\"]+", "", page), *texts])


def parse_numbers(text):
    return np.array(NUMBER_PATTERN.findall(text), dtype=float)


def assert_absent(numbers, secrets, tolerance=2e-5):
    numbers = np.abs(np.ravel(numbers).astype(float))
    for secret in np.abs(secrets):
        assert not np.isclose(numbers, secret, rtol=tolerance, atol=0).any(), secret


def check_saved_fit(path, table):
    """Search the file for the planted values, as stored and after undoing each transform."""
    secrets = [*PLANTED.values(), *PLANTED_OUTCOMES.values()]
    tree, fit = xr.load_datatree(path), bi.load(path)
    groups = [node for name, node in tree.children.items() if name not in ("posterior", "sample_stats", "value")]
    stored = [array.values.ravel() for node in groups for array in node.data_vars.values()]
    stored += [parse_numbers(str(coordinate.values.tolist())) for coordinate in tree["posterior"].coords.values()]
    stored = np.concatenate([*stored, parse_numbers(tree.attrs["description"])])
    assert_absent(stored, secrets)
    assert RARE_LABEL not in json.dumps(
        [json.loads(tree.attrs["description"])[key] for key in ("notes", "cautions", "regions")]
    )
    encoding = fit.encoding
    assert_absent([2 / encoding.loading, encoding.centre * len(table)], secrets)
    for name in ("weight", "age", "skewed"):
        term = encoding.term_names.index(name)
        column = 1 + encoding.column[term]
        standardized = (table[name].to_numpy() - encoding.centre[term]) * encoding.loading[term]
        assert_absent(stored, standardized[:1])
        # No quantile is any one patient's value either.
        quantiles = []
        if fit.basis is not None:
            lines, terms = fit.basis.lines, fit.basis.terms
            quantiles += [lines.low[column], lines.high[column], lines.middle[column]]
            quantiles += [*terms["places"][(terms["shapes"][:, 0] == RAW) & (terms["columns"][:, 0] == column)].flat]
            limits = np.array([lines.low[column], lines.high[column]])
            assert_absent(limits - len(table) * lines.centre[column], standardized[:1], 1e-3)
            if lines.bend[column]:
                quantiles.append(lines.middle[column] - 1 / (1.05 * lines.bend[column]))
        if fit.adjustment is not None:
            ramps = np.vstack(
                [fit.adjustment.curves, fit.adjustment.propensity.further, fit.overlap.propensity.further]
            )
            ramps = ramps.reshape(-1, 3)
            quantiles += [*ramps[ramps[:, 0] == column, 1:].flat]
        assert_absent(quantiles, standardized, 1e-6)
    if clock := getattr(fit.likelihood, "clock", None):
        times = table.years[table.years != fit.horizon].to_numpy()
        assert_absent([clock.longest, 2 * clock.earliest, 100 * clock.earliest, fit.reach], times, 1e-6)
        assert_absent([*clock.knots, clock.offset], clock.position(times), 1e-6)


@pytest.mark.parametrize(
    ("kind", "is_cohort", "method"),
    [("continuous", True, None), ("binary", False, bi.GLM()), ("survival", False, bi.Cox())],
    ids=["continuous-cohort-flexible", "binary-trial-linear", "survival-trial-linear"],
)
def test_the_outputs_of_an_analysis_do_not_show_the_patient(kind, is_cohort, method, tmp_path, check_report):
    table = make_table(is_cohort)
    references = [bi.frequentist.OutcomeWeighted()]
    analysis = bi.analyze(make_study(table, kind, is_cohort), method, seed=1, progress=False, compare=references)
    analysis.save(tmp_path)
    bi.patient_page(bi.load(tmp_path / "fit.nc"), table.iloc[2]).save(tmp_path / "patient.html")
    results_text = (tmp_path / "results.json").read_text(encoding="utf-8")
    for text in (results_text, read_page(tmp_path / "report.html"), read_page(tmp_path / "patient.html")):
        assert RARE_LABEL not in text
        assert_absent(parse_numbers(text), [*PLANTED.values(), *PLANTED_OUTCOMES.values()], 2e-6)
        assert not re.search(r"(?<![\d.])(412\.7|987\.[67]|731\.[23])", text)
    check_saved_fit(tmp_path / "fit.nc", table)

    results = json.loads(results_text)
    baseline = {row["covariate"]: row for row in results["baseline"]}
    assert baseline["country"]["levels"] == {"home or a rarer level": results["arm_sizes"]}
    assert baseline["assay"]["levels"] == {}
    assert pd.DataFrame(baseline["site"]["levels"]).sum(axis=1).to_dict() == results["arm_sizes"]
    assert min(sum(counts.values()) for row in baseline.values() for counts in row.get("levels", {}).values()) >= 5
    assert min(row["patients"] for row in results["subgroups"]["benefits"]) >= 5
    assert min((row["patients"] for row in results.get("survival", {}).get("endings", [])), default=5) >= 5
    axes = bi.figures.benefit_by_patient(analysis).axes[0]
    dots = np.concatenate([line.get_ydata() for line in axes.lines if line.get_marker() == "o"])
    assert len(dots) == len(analysis.compared) // 5
    check_report(tmp_path)


@pytest.mark.parametrize(
    ("kind", "is_cohort", "method"),
    [
        ("binary", True, bi.GLM(basis="flexible")),
        ("survival", False, bi.FlexibleSurvival(basis="flexible")),
        ("survival", True, bi.AFT()),
    ],
    ids=["binary-cohort-flexible", "survival-trial-flexible", "survival-cohort-linear"],
)
def test_a_saved_fit_holds_no_extreme_and_still_scores_the_patient(kind, is_cohort, method, tmp_path):
    table = make_table(is_cohort)
    fit = bi.fit(make_study(table, kind, is_cohort), method, seed=1)
    fit.save(tmp_path / "fit.nc")
    check_saved_fit(tmp_path / "fit.nc", table)
    loaded = bi.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.recommend(table), fit.recommend())
    assert not fit.recommend().outside_range.any()
    assert loaded.recommend(table[:1].assign(weight=5000)).outside_range.all()
    assert bi.patient_page(loaded, table.iloc[2]).typical[["dose", "assay"]].tolist() == [None, None]


def test_a_short_rule_does_not_single_out_the_patient():
    table = make_table()
    table["score"] = (table.arm == "drug") * (1 - 0.001 * table.weight) + np.random.default_rng(1).normal(0, 0.1, 300)
    table.loc[0, "score"] = -40
    fit = bi.fit(make_study(table, "continuous"), bi.GLM(bi.Normal(1)), seed=1)
    assert fit.recommend().arm[0] == "placebo"
    with pytest.warns(UserWarning, match="No short rule was found"):
        rule = fit.simplify(form="tree")
    assert RARE_LABEL not in str(rule)
    assert rule.recommend().arm.value_counts().min() >= 5


def test_small_regions_without_overlap_are_counted_but_not_named():
    rng = np.random.default_rng(1)
    sites = np.repeat(
        [*(f"large {index}" for index in range(10)), *(f"rare {index}" for index in range(30))], [30] * 10 + [4] * 30
    )
    table = pd.DataFrame({"site": sites, "score": rng.normal(size=len(sites))})
    table["arm"] = np.where(table.site.str.startswith("large") & (rng.random(len(sites)) < 0.7), "drug", "placebo")
    options = {"treatment": "arm", "control": "placebo", "design": bi.Observational(confounders=["site"])}
    study = bi.Study(table, outcome=OUTCOMES["continuous"], predictive=["site"], **options)
    summary = of_overlap(bi.check_overlap(study), study)
    assert summary["regions"] == [] and summary["in_small_regions"] == 120
    assert not re.search(r"rare \d", json.dumps([summary, study.notes]))


def test_a_report_leaves_out_a_marker_stratum_of_few_patients():
    table = make_table()
    table.loc[:3, ["age", "arm"]] = [[120, "drug"], [121, "drug"], [122, "placebo"], [123, "placebo"]]
    markers = [bi.markers.Marker("age", ">", cutoff=110), bi.markers.Marker("age", ">", cutoff=60, cutoffs=[55, 110])]
    results = bi.analyze(make_study(table, "binary"), bi.GLM(), seed=1, markers=markers).results
    (marker,) = results["markers"]
    assert {row["cutoff"] for row in marker["curves"]["cutoff"]} == {55}
    assert any("age > 110" in note and "fewer than 5 patients" in note for note in results["notes"])
