"""The subcommands that fit nothing: inspect, simulate and example."""

import json
import shlex
import sys
from argparse import Namespace
from typing import Any

import sbmlabc

from ..errors import InputError
from ..limits import CELLS, check_limit
from ..storage.atomic import write_whole
from ..tables.workbook import SUFFIXES
from ..tables.writing import to_csv
from .arguments import experiments_of, is_petab, noise_of


def inspect(arguments: Namespace) -> int:
    from ..studies.design import planned_for

    if is_petab(arguments.model):
        problem = sbmlabc.load_petab(
            arguments.model, engine=arguments.engine, method=arguments.method
        )
        print(problem.prior.table().to_string(float_format="{:.4g}".format))
        objective = problem.objective
    else:
        if (arguments.conditions or arguments.sheet) and not arguments.data:
            raise InputError("--conditions and --sheet go with a table of data. Give that too.")
        model = sbmlabc.load_model(arguments.model)
        print(model.table().to_string(float_format="{:.6g}".format, na_rep=""))
        print("\nFormulas of these, such as A / (A + B), can be observed too.")
        experiments = experiments_of(arguments) if arguments.data else None
        objective = planned_for(model, experiments, arguments.engine, arguments.method)
    if has_data := arguments.data or is_petab(arguments.model):
        print("", objective.table().to_string(), sep="\n")
    if len(objective.columns):
        print("", _format_listing(objective.columns.reset_index()), sep="\n")
    print(f"\nEngine: {objective.engine}, because {objective.engine_reason}.")
    if not has_data and arguments.engine == "auto" and arguments.method == "ode":
        print("That was over the times 0 to 10. A fit checks again with its own experiments.")
    return 0


def _format_listing(table: Any) -> str:
    columns = [[name, *map(str, table[name])] for name in table]
    widths, rows = [max(map(len, column)) for column in columns], zip(*columns, strict=True)
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def simulate(arguments: Namespace) -> int:
    if arguments.out and arguments.out.suffix.lower() in SUFFIXES:
        raise InputError(f"The table is CSV text. Call it {arguments.out.with_suffix('.csv')}.")
    if arguments.out and arguments.out.exists() and not arguments.overwrite:
        raise InputError(f"{arguments.out} exists. Choose another with --out, or add --overwrite.")
    model, pairs = sbmlabc.load_model(arguments.model), [k.partition("=") for k in arguments.set]
    if len(values := {name.strip(): value for name, _, value in pairs}) < len(pairs):
        raise InputError("--set is given twice for one id.")
    outputs = arguments.outputs or model.states
    noise = noise_of(arguments.noise, outputs)
    options = {
        k: getattr(arguments, k) for k in ("conditions", "replicates", "method", "engine", "seed")
    }
    table = sbmlabc.simulate_data(
        model, _times(arguments.times), outputs, values, noise=noise, **options
    )
    if arguments.out:
        write_whole(arguments.out, to_csv(table))
    else:
        sys.stdout.write(to_csv(table))
    return 0


def _times(text: str) -> list[float]:
    times: list[float] = []
    for part in text.split(","):
        try:
            first, *rest = map(float, part.split(":"))
            last, step = rest or (first, 1)
            count = int((last - first) / step + 1e-9) + 1 if rest else 1
        except ValueError, ArithmeticError:
            count = 0
        if count < 1:
            raise InputError(f"--times cannot be {part!r}. Write 0,1,2,5, or FIRST:LAST:STEP.")
        check_limit("The times", len(times) + count, CELLS // 10)
        times += [float(f"{first + i * step:.12g}") for i in range(count)]
    return times


def example(arguments: Namespace) -> int:
    folder = sbmlabc.example(arguments.name)
    if (folder / "problem.yaml").exists():
        print(shlex.join(["sbmlabc", "fit", str(folder / "problem.yaml")]))
        return 0
    problem = json.loads((folder / "problem.json").read_text(encoding="utf-8"))
    options = ["--epsilon", str(problem["epsilon"])] if "epsilon" in problem else []
    if (folder / "conditions.csv").exists():
        options += ["--conditions", str(folder / "conditions.csv")]

    def show(words: list[Any], prior: dict[str, list[Any]]) -> None:
        for name, (family, low, high) in prior.items():
            words += ["--prior", f"{name}={family}({low},{high})"]
        print(shlex.join(["sbmlabc", *map(str, words), *options]))

    files, earlier = [folder / "model.xml", folder / "data.csv"], "fit"
    own = [
        word
        for key in ("distance", "method")
        if key in problem
        for word in (f"--{key}", problem[key])
    ]
    show(["fit", *files, *own], problem["prior"])
    for name, prior in problem.get("updates", {}).items():
        show(["update", earlier, folder / f"{name}.csv", "--out", f"fit-{name}"], prior)
        earlier = f"fit-{name}"
    return 0
