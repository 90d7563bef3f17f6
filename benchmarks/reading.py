"""CPU seconds and peak memory of `read_table`, by format, for long and wide tables of numbers.

    python benchmarks/reading.py

Each file is read in a new process, whose imports are left out of the time. Linux only, for the memory figure.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

SIZES = [(100_000, 20), (1_000_000, 20), (1000, 2000), (1000, 20_000)]
WRITERS = {
    "csv": "table.to_csv(path, index=False)",
    "parquet": "table.to_parquet(path)",
    "dta": "table.to_stata(path, write_index=False, version=118)",
    "sav": "pyreadstat.write_sav(table, path)",
    "xpt": "pyreadstat.write_xport(table, path)",
    "xlsx": "table.to_excel(path, index=False)",
}
WRITE = """
import sys, numpy as np, pandas as pd, pyreadstat
path, *size = sys.argv[1:]
table = pd.DataFrame(np.random.default_rng(1).normal(size=[*map(int, size)]).round(4)).add_prefix("x")
"""
READ = """
import os, sys
from bayes_itr import read_table
start = sum(os.times()[:4])
read_table(sys.argv[1])
print(sum(os.times()[:4]) - start)
"""


def measure(ending, rows, columns):
    # A sheet and a transport file cannot be that wide, and the longest sheet takes very long to write.
    if (ending == "xpt" and columns > 9999) or (ending == "xlsx" and rows * columns > 2_000_000):
        return ""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table.{ending}")
        subprocess.run([sys.executable, "-c", WRITE + WRITERS[ending], path, str(rows), str(columns)], check=True)
        process = subprocess.Popen([sys.executable, "-c", READ, path], stdout=subprocess.PIPE, text=True)
        seconds = float(process.stdout.read())
        return f"{seconds:.1f} s, {os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9:.1f} GB"


if __name__ == "__main__":
    print("| Format |", " | ".join("{:,} × {:,}".format(*size) for size in SIZES), "|\n" + "|---" * 5 + "|")
    for ending in WRITERS:
        print(f"| `.{ending}` |", " | ".join(measure(ending, *size) for size in SIZES), "|", flush=True)
