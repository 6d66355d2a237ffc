"""Reading a million rows, against pandas.read_csv of the same file. An argument sets the rows."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import sbmlabc as abc
from sbmlabc.objective.resolution import resolve_experiments


def wide_table(n):
    """A hundred experiments, with two outputs and their sd, at all 17 digits."""
    rng = np.random.default_rng(0)
    labels = np.array([f"run {i}" for i in range(100)])[np.arange(n) * 100 // n]
    values = {name: rng.lognormal(size=n) for name in ("A", "A_sd", "B", "B_sd")}
    return pd.DataFrame({"experiment": labels, "time": np.arange(n) % (n // 100) / 8} | values)


def seconds(call, *arguments, **options):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        call(*arguments, **options)
        times.append(time.perf_counter() - start)
    return np.median(times)


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    wide = wide_table(rows)
    long = wide_table(rows // 4).melt(["experiment", "time"])
    with_units = pd.concat([pd.DataFrame([["", "min", *["nM"] * 4]], columns=wide.columns), wide])
    annotated = wide.assign(notes="")
    annotated.loc[7, ["A", "A_sd", "B", "B_sd", "notes"]] = [*[np.nan] * 4, "bubble"]
    forms = {
        "wide": (wide, {}),
        "semicolons and decimal commas": (wide, {"sep": ";", "decimal": ","}),
        "with a row of units": (with_units, {}),
        "long": (long, {}),
        "with notes, and a dash in each column": (annotated, {}),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (table, options) in forms.items():
            missing = "-" if table is annotated else ""
            table.to_csv(path := Path(folder, "data.csv"), index=False, na_rep=missing, **options)
            own, peer = (
                seconds(abc.read_experiments, path),
                seconds(pd.read_csv, path, low_memory=False, **options),
            )
            print(f"{name}: {own:.2f} s, {own / peer:.1f} times pandas.read_csv", flush=True)
        experiments = abc.read_experiments(wide)
        model = "A -> B; k * A; A = 10; B = 0; k = 1"
        duration = seconds(resolve_experiments, abc.load_model(model).equations, experiments)
        print(f"the roles, once the model is known: {duration:.2f} s")
        print(f"a DataFrame: {seconds(abc.read_experiments, wide):.2f} s")
        wide[: rows // 10].to_excel(path := Path(folder, "data.xlsx"), index=False)
        own, peer = (
            seconds(abc.read_experiments, path),
            seconds(pd.read_excel, path, engine="openpyxl"),
        )
        print(f"a tenth as a workbook: {own:.2f} s, {own / peer:.2f} times pandas.read_excel")
