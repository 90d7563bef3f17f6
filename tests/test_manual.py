"""The README and docs/ as a reader would use them: their code runs, and what they name exists."""

import inspect
import re
import sys
import tomllib
from dataclasses import MISSING
from functools import cache, partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
import typer

import bayes_itr as bi
from bayes_itr.bayes.models import MODELS, default_model
from bayes_itr.bayes.survival_fit import BayesianCoxFit
from bayes_itr.cli import app
from bayes_itr.frequentist.cox import CoxFit
from bayes_itr.plan.sections import REFERENCES, PlanFile

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    """Each with the number of lines above it."""
    text = page.read_text(encoding="utf-8")
    return [
        (text.count("\n", 0, found.start(3)), re.sub(f"(?m)^{found[1]}", "", found[3]))
        for found in FENCED.finditer(text)
        if found[2] == language
    ]


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def each_page(language=None):
    pages = [page for page in PAGES if language is None or blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def simulated_table(seed, n=200):
    """The drug prevents relapse at high marker values. The other columns are there for pages to name."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "patient": [f"P{seed}{i:03d}" for i in range(n)],
            "arm": rng.choice(["placebo", "drug"], n),
            "age": rng.normal(60, 10, n).round(),
            "marker": rng.normal(5, 2, n).round(2),
            "sex": rng.choice(["female", "male"], n),
            "site": rng.choice(["north", "south", "west"], n),
            "gene_1": rng.normal(size=n),
            "gene_2": rng.normal(size=n),
        }
    )
    odds = 0.03 * (table["age"] - 60) - (table["arm"] == "drug") * (table["marker"] - 5)
    return table.assign(relapse=np.where(rng.logistic(size=n) < odds, "yes", "no"))


def simulated_study(seed):
    outcome = bi.Binary("relapse", event="yes", better="lower")
    question = {"treatment": "arm", "control": "placebo", "predictive": ["age", "marker"], "id": "patient"}
    return bi.Study(simulated_table(seed), outcome=outcome, **question)


@cache
def analysis():
    return bi.analyze(simulated_study(1), seed=1)


# What a page may use without defining it.
CONTEXT = {
    "bi": lambda: bi,
    "table": partial(simulated_table, 1),
    "study": partial(simulated_study, 1),
    "second_study": partial(simulated_study, 2),
    "new_patients": lambda: simulated_table(3, 5).drop(columns=["arm", "relapse"]),
    "analysis": analysis,
    "fit": lambda: analysis().fit,
    "validation": lambda: analysis().validation,
}
# The files that it may read without writing them.
FILES = {
    "trial.csv": lambda path: simulated_table(1).to_csv(path, index=False),
    "trial.xlsx": lambda path: simulated_table(1).to_excel(path, index=False),
    "results/fit.nc": lambda path: analysis().fit.save(path),
}


class Names(dict):
    """A page's variables. Those of the context are made when first read."""

    def __missing__(self, name):
        return self.setdefault(name, CONTEXT[name]())


@each_page("python")
def test_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = Names(__name__="__main__")
    for above, code in blocks(page, "python"):
        for name, write in FILES.items():
            if f'"{name}"' in code and not Path(name).exists():
                Path(name).parent.mkdir(exist_ok=True)
                write(name)
        # So that a traceback shows the page's own line.
        compiled = compile("\n" * above + code, page, "exec")
        if path := re.match(r"# (bayes_itr/\S+)\.py\n", code):
            # A file for the reader to add to the package.
            module = ModuleType(path[1].replace("/", "."))
            monkeypatch.setitem(sys.modules, module.__name__, module)
            exec(compiled, vars(module))
        else:
            exec(compiled, names)


# What a part of a plan leaves out.
REST_OF_PLAN = {
    "treatment": "arm",
    "control": "placebo",
    "predictive": ["age"],
    "outcome": {"kind": "continuous", "column": "y", "better": "higher"},
}


@each_page("toml")
def test_toml_is_a_plan_or_part_of_one(page):
    for _, text in blocks(page, "toml"):
        plan = PlanFile.model_validate(REST_OF_PLAN | tomllib.loads(text))
        outcome = plan.outcome.built()
        plan.design.built()
        plan.method.build(MODELS[plan.method.kind] if plan.method.kind else default_model(outcome))
        for reference in plan.compare or ():
            reference.build(REFERENCES[reference.kind])
        for marker in plan.markers:
            marker.build(bi.markers.Marker)


def test_no_block_escapes_by_its_language():
    for page in PAGES:
        languages = {found[2] for found in FENCED.finditer(page.read_text(encoding="utf-8"))}
        assert languages <= {"python", "toml", "sh", "text"} and "```" not in prose(page), page.name


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@each_page()
def test_links_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]+`", "", prose(page)))
    assert not [link for link in links if not resolves(link, page)]


OPTIONS = {
    name: {"--help", *(option for one in command.params for option in one.opts + one.secondary_opts)}
    for name, command in typer.main.get_command(app).commands.items()
}


@each_page()
def test_commands_and_options_exist(page):
    # One that ends in a space quotes literal bytes, as the mark in a saved fit.
    spans = [span for span in re.findall(r"`([^`\n]+)`", prose(page)) if not span.endswith(" ")]
    code = [text for language in ("sh", "text") for _, text in blocks(page, language)]
    code += re.findall(r"(?m)^    (.+)", prose(page))
    options = partial(re.findall, r"(?<!\S)--[\w-]+")
    for line in [*spans, *"\n".join(code).replace("\\\n", " ").splitlines()]:
        for command, rest in re.findall(r"(?<![\w/-])bayes-itr +([a-z][\w-]*)([^#|&;]*)", line):
            assert command in OPTIONS and set(options(rest)) <= OPTIONS[command], line
    known = set().union(*OPTIONS.values())
    if page.name == "benchmarks.md":
        for script in (ROOT / "benchmarks").glob("*.py"):
            known.update(re.findall(r'"(--[\w-]+)"', script.read_text(encoding="utf-8")))
    assert {option for span in spans if span.startswith("--") for option in options(span)} <= known


API = ROOT / "docs" / "api.md"
MODULES = {"bi": bi} | {f"bi.{name}": one for name in bi.__all__ if inspect.ismodule(one := getattr(bi, name))}


def public(module):
    """A module without `__all__` offers what it defines."""
    own = [name for name, one in vars(module).items() if getattr(one, "__module__", None) == module.__name__]
    names = getattr(module, "__all__", [name for name in own if name[0] != "_" and callable(vars(module)[name])])
    return {name: one for name in names if not inspect.ismodule(one := getattr(module, name))}


def sections(text, level):
    parts = re.split(rf"(?m)^{level} (.+)", text)
    return {heading.strip("`"): body for heading, body in zip(parts[1::2], parts[2::2], strict=True)}


def entries(section):
    """By name, the parameters that the first column of its tables states."""
    cells = " ".join(re.findall(r"(?m)^\| (`.+?) \|", section))
    return dict(re.findall(r"`(\w+)(\(.*?\))?`", cells))


def check_signature(name, stated, real):
    if not callable(real) or (inspect.isclass(real) and issubclass(real, Exception)):
        assert not stated, name
        return
    assert stated, name
    ours = inspect.signature(eval(f"lambda {stated[1:-1]}: None", public(bi))).parameters.values()
    theirs = [one for one in inspect.signature(real).parameters.values() if one.name != "self"]
    assert [(one.name, one.kind) for one in ours] == [(one.name, one.kind) for one in theirs], name
    for our, their in zip(ours, theirs, strict=True):
        field, default = getattr(real, "__dataclass_fields__", {}).get(our.name), their.default
        if field and field.default_factory is not MISSING:
            default = field.default_factory()
        assert default is not their.empty if our.default is ... else our.default == default, (name, our.name)


@cache
def source_of(cls):
    return "".join(inspect.getsource(one) for one in cls.__mro__ if one.__module__.startswith("bayes_itr"))


def has_attribute(cls, name):
    return hasattr(cls, name) or re.search(rf"self\.{name}\b|\n    {name}:", source_of(cls))


def test_the_api_reference_has_every_public_name_and_parameter():
    page = sections(prose(API), "##")
    classes = sections(page["Members"], "###")
    for heading, module in MODULES.items():
        stated, real = entries(page[heading]), public(module)
        # A class that users do not call has its members listed instead.
        assert stated.keys() | (classes.keys() & real.keys()) == real.keys()
        for name, signature in stated.items():
            check_signature(name, signature, real[name])


def test_the_api_reference_has_only_members_that_exist():
    classes = {name: one for module in MODULES.values() for name, one in public(module).items()}
    classes |= {"Survival fits": BayesianCoxFit, "Reference fits": CoxFit}
    for heading, section in sections(sections(prose(API), "##")["Members"], "###").items():
        for name, signature in entries(section).items():
            assert has_attribute(classes[heading], name), (heading, name)
            check_signature(name, signature, getattr(classes[heading], name, None))
