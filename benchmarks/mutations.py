"""Remove Jacobian terms, one at a time, from a copy of the block sampler, and show that its tests then fail.

python benchmarks/mutations.py
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
TESTS = ("test_agrees_with_a_long_nuts_run", "test_simulation_based_calibration_gives_uniform_ranks")
# The file, the term, what replaces it, and the case that uses the move.
# The global move's term for τ is left out: without it the test run does not end.
MUTATIONS = {
    "Global move: active λ": ("global_scale.py", "(1 - len(active)) *", "1 *", "continuous-2"),
    "Stretch: unshrunk coefficients": ("exact.py", "n_unshrunk * math", "0 * math", "binary-2"),
    "Stretch: τ": ("exact.py", "math.log(proposed) + log_global", "log_global", "binary-2"),
    "Swap: the wide prior's density": ("correlated.py", "gain = math.log(", "gain = 0 * math.log(", "continuous-2"),
}


def outcomes(file, term, replacement, case):
    with tempfile.TemporaryDirectory() as folder:
        for name in ("bayes_itr", "tests"):
            shutil.copytree(ROOT / name, Path(folder, name), ignore=shutil.ignore_patterns("__pycache__"))
        source = Path(folder, "bayes_itr/bayes/block", file)
        text = source.read_text(encoding="utf-8")
        assert text.count(term) == 1, term
        source.write_text(text.replace(term, replacement), encoding="utf-8")
        for test in TESTS:
            command = [
                sys.executable,
                "-m",
                "pytest",
                "-qm",
                "",
                f"tests/bayes/block/test_posterior.py::{test}[{case}]",
            ]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            # A crash would prove nothing: it is the comparison that must fail.
            yield "fails" if "\nE       assert" in done.stdout.replace("AssertionError: ", "") else "DOES NOT FAIL"


if __name__ == "__main__":
    print("| Jacobian removed | Agreement with NUTS | Uniform ranks |\n|---|---|---|")
    for name, mutation in MUTATIONS.items():
        print(f"| {name} | {' | '.join(outcomes(*mutation))} |", flush=True)
