"""Time and peak memory of `read_table` beside `pandas.read_csv`, on CSV files of 20 and 200 MB.

    python -m benchmarks.reading

Each reading runs in a new process. Its times leave out the imports; its peak memory includes them.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from benchmarks.common import collect

SHAPES = ("clinical", "measurements", "flags")
MEGABYTES = (20, 200)
READERS = {"read_csv": "pandas", "read_table": "annealtree"}
_CHILD = """
import json, sys, time
from {module} import {reader} as read
wall, cpu = time.perf_counter(), time.process_time()
table = read(sys.argv[1])
wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
# Unlike getrusage, this peak does not start from the parent's.
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
print(json.dumps(dict(rows=len(table), wall_seconds=wall, cpu_seconds=cpu, peak_mb=peak)))
"""


def rows(shape: str, start: int, n: int, rng: np.random.Generator) -> pa.Table:
    """Return some rows: a registry's mix of columns, full-precision floats, or zeros and ones."""
    if shape == "measurements":
        return pa.table({f"x{j}": rng.normal(size=n) for j in range(20)})
    if shape == "flags":
        return pa.table({f"x{j}": rng.integers(0, 2, n) for j in range(100)})
    labs = {f"lab{j}": rng.lognormal(3, 1, n).round(j % 4 + 1) for j in range(8)}
    return pa.table(
        {
            "id": np.arange(start, start + n),
            "age": rng.integers(18, 95, n),
            "sex": rng.choice(["female", "male"], n),
            "site": rng.choice([f"hospital {k}" for k in range(40)], n),
            "admitted": np.datetime64("2010-01-01") + rng.integers(0, 5000, n),
            "smoker": rng.random(n) < 0.3,
            **{name: pa.array(x, mask=rng.random(n) < 0.05) for name, x in labs.items()},
            "died": rng.integers(0, 2, n),
        }
    )


def write(path: Path, shape: str, megabytes: int) -> None:
    """Write a CSV file of about that size."""
    rng, n_rows = np.random.default_rng(0), 0
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            options = csv.WriteOptions(include_header=n_rows == 0, quoting_style="none")
            csv.write_csv(rows(shape, n_rows, 2000, rng), file, options)
            n_rows += 2000


def measure(shape: str, megabytes: int) -> list[dict]:
    """Read one file with each reader."""
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder) / "table.csv", shape, megabytes)
        for reader, module in READERS.items():
            command = [sys.executable, "-c", _CHILD.format(module=module, reader=reader), path]
            runs.append({"reader": reader} | json.loads(subprocess.check_output(command)))
    return runs


def main(arguments: list[str] | None = None) -> None:
    """Measure what the results file lacks, and print each figure as a multiple of pandas's."""
    argparse.ArgumentParser(description=__doc__).parse_args(arguments)
    cases = [{"shape": shape, "megabytes": size} for shape in SHAPES for size in MEGABYTES]
    table = collect("reading", cases, measure).set_index(["reader", "shape", "megabytes"])
    ratios = table.loc["read_table"] / table.loc["read_csv"]
    print(table.round(2), pd.DataFrame(ratios.drop(columns="rows")).round(2), sep="\n\n")


if __name__ == "__main__":
    main()
