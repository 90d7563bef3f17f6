import json
import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

SECTIONS = ["verdict", "question", "data", "arms", "benefit", "rule", "validation", "model", "limits"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@pytest.fixture(scope="session")
def chromium():
    """A function, so that a test makes its other checks even where there is no browser."""
    started = []

    def browser():
        if not started:
            started.append(sync_playwright().start())
            names = "chromium", "chromium-browser", "google-chrome", started[0].chromium.executable_path
            if path := next(filter(None, map(shutil.which, names)), None):
                started.append(started[0].chromium.launch(executable_path=path, args=QUIET))
        if len(started) == 1:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed.")
        return started[1]

    yield browser
    if started:
        started[0].stop()


@pytest.fixture
def open_page(chromium):
    """Opens a file, and checks what every page must meet."""
    pages = []

    def opened(path):
        page, faults, requests = chromium().new_page(offline=True), [], []
        pages.append(page)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            wider = "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.innerText)"
            assert page.eval_on_selector_all(".scroll, pre", wider) == []
        figures = "all => all.map(one => [one.naturalWidth, one.alt, one.nextElementSibling.innerText])"
        for width, alt, caption in page.eval_on_selector_all("img", figures):
            assert width > 0 and len(alt) > 20 and len(caption) > 100
        assert page.locator("script, b, i").count() == 0
        assert not re.search(r"\b(nan|None|inf)\b(?! got| is|:)", page.inner_text("main").split("To run it again")[0])
        assert faults == [] and [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert path.stat().st_size < 3e6
        return page

    yield opened
    for page in pages:
        page.close()


def shown(text, values):
    """Whether the text's numbers are these, to the digits that it shows."""
    found = re.findall(r"[−-]?\d[\d,]*\.?\d*", text.replace("95% interval", ""))
    found = [number.replace("−", "-").replace(",", "").rstrip(".") for number in found]
    errors = [0.5001 * 10.0 ** -len(number.partition(".")[2]) for number in found]
    return len(found) == len(values) and all(
        abs(float(number) - value) <= error for number, value, error in zip(found, values, errors, strict=True)
    )


@pytest.fixture
def check_report(open_page):
    """Opens the report in a folder, and compares its numbers with those of results.json."""

    def check(folder):
        page, whole = open_page(Path(folder, "report.html")), json.loads(Path(folder, "results.json").read_text())
        found = whole | whole.get("cohort", {}).get("comparable", {})
        factor = 100 if found["outcome"]["kind"] == "binary" else 1
        assert page.eval_on_selector_all("section", "all => all.map(one => one.id)") == SECTIONS
        assert page.get_attribute("#verdict", "data-verdict") == found["verdict"]
        assert page.locator("#verdict dd").nth(2).bounding_box()["y"] < 700
        assert page.locator("img").count() >= 5

        def ranged(row):
            middle = next(row[key] for key in ("mean", "estimate", "effect") if key in row)
            ends = [] if row["lower"] == row["upper"] == 0 else [row["lower"], row["upper"]]
            return [factor * value for value in (middle, *ends)]

        def compare(table, rows):
            cells = "all => all.map(row => [...row.querySelectorAll('td:not(.text)')].map(cell => cell.innerText))"
            for texts, row in zip(page.eval_on_selector_all(f"#{table} tbody tr", cells), rows, strict=True):
                for text, values in zip(texts, row, strict=False):
                    if text.startswith(("over", "under")):
                        assert values[0] > 99 if text == "over 99%" else values[0] < 1
                    else:
                        assert text == "–" or shown(text, values), (table, text, values)

        arms, theta, tested = found["arms"], found["theta"], found["validation"]["theta"]
        sizes, chances, given = found["arm_sizes"], found["probability_best_arm"], found["allocation"]
        means = [[[sizes[a]], [factor * found["observed"][a]], ranged(arms[a]), [100 * chances[a]]] for a in arms]
        compare("arm-means", means)
        compare(
            "arm-benefits", [[ranged(found["raw_benefits"][a]), ranged(b)] for a, b in found["arm_benefits"].items()]
        )
        compare("modifiers", [[ranged(row), [100 * row["probability"]]] for row in found["modifiers"]])
        close = found["near_the_line_by_arm"]
        compare("allocation", [[[n], [100 * n / found["patients"]], [close[a]]] for a, n in given.items()])
        against = [key for key in theta if key != "control" or found["control"] != found["best_arm"]]
        gains = [
            [ranged(theta[key]), [100 * theta[key]["probability_positive"]], ranged(tested[key])] for key in against
        ]
        compare("gains", gains)
        compare("priors", [[[100 * row["agreement"]], ranged(row)] for row in found["model_checks"]["priors"].values()])

        rows = found["validation"]["by_preference"]
        compare(
            "preferences",
            [
                [[row["patients"]], [factor * row["predicted"]], ranged(row | {"mean": row["observed"]})]
                if row["patients"] >= 20
                else [[row["patients"]]]
                for row in rows
            ],
        )
        assert all(row["observed"] is row["predicted"] is None for row in rows if row["patients"] < 5)

        def headline(topic):
            text = page.locator(f"#verdict dt:has-text('{topic}') + dd strong").inner_text()
            return re.search(r"\d[\d,.]*", text)[0]

        gain = tested["best_arm"] if found["verdict"] == "confirmed" else theta["best_arm"]
        assert shown(headline("Θ"), [abs(ranged(gain)[0])])
        if found["verdict"] == "not_shown":
            assert shown(headline("still possible"), [factor * found["gain_still_possible"]])
        elif found["short_rule"]["covariates"]:
            assert page.locator("#short-rule p").all_text_contents() == found["short_rule"]["lines"]
        assert page.locator("#plan").text_content() == found["plan"]["text"]
        assert found["data_hash"] in page.inner_text("#limits")
        return page

    return check
