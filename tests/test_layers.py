import re
from pathlib import Path

import bayes_itr

# A module may import from its own layer and from those before it. Layers in one set stay apart.
LAYERS = [
    {"errors", "interrupts", "notebook"},
    {"cluster", "environment", "progress", "staging"},
    {"drawing", "outputs", "parallel"},
    {"study"},
    {"scores"},
    {"rules"},
    {"bayes", "frequentist", "simulate"},
    {"fitting", "datasets"},
    {"evaluation"},
    {"markers"},
    {"report"},
    {"analysis", "figures"},
    {"plan"},
    {"cli"},
    {"__init__", "__main__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def test_imports_run_one_way():
    package = Path(bayes_itr.__file__).parent
    for path in package.rglob("*.py"):
        own = path.relative_to(package).parts[0].removesuffix(".py")
        for found in re.findall(r"from bayes_itr(?:\.(\w+)| import (.+))", path.read_text(encoding="utf-8")):
            for other in "".join(found).split(", "):
                assert other == own or RANK[other] < RANK[own], f"{path} imports {other}"
