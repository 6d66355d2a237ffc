"""Imports point one way, those within functions too. Those for annotations alone do not count."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sbmlabc

# A part may import those in the rows above it. A module belongs to the longest name that fits.
LAYERS = [
    "errors display rounds projection",
    "limits cores examples units",
    "codegen storage.atomic storage.graph weighted",
    "model tables mixtures storage.netcdf",
    "engines priors",
    "simulation",
    "objective",
    "petab results",
    "storage",
    "sampler",
    "selection studies updating",
    "commands",
    "cli",
    "__main__",
]
RANKS = {part: rank for rank, row in enumerate(LAYERS) for part in row.split()}
# Result.save and Copula.save are conveniences, and import what writes them when they are called.
EXCEPTIONS = {("results.result", "storage.files"), ("priors.copula", "storage.files")}
OF_SBML = {"model", "engines", "simulation", "objective", "petab"}


def imported(node, package):
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (each.name for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{module}.{each.name}" for each in node.names)
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from imported(child, package)


@pytest.fixture(scope="module")
def edges():
    """Pairs of a module and one that it imports."""
    root, found = Path(sbmlabc.__file__).parent, set()
    paths = {
        ".".join(path.relative_to(root).with_suffix("").parts): path
        for path in root.rglob("*.py")
        if path != root / "__init__.py"
    }
    for module, path in paths.items():
        package = f"sbmlabc.{module}".rpartition(".")[0]
        for name in imported(ast.parse(path.read_text(encoding="utf-8")), package):
            if name.startswith("sbmlabc."):
                own = name.removeprefix("sbmlabc.")
                found |= {(module, k) for k in (own, own.rpartition(".")[0]) if k in paths}
    return found


def part_of(module):
    fitting = [part for part in RANKS if f"{module}.".startswith(f"{part}.")]
    assert fitting, f"Give {module} a place in LAYERS."
    return max(fitting, key=len)


def test_imports_point_one_way(edges):
    wrong = {
        (module, other)
        for module, other in edges
        if part_of(module) != part_of(other) and RANKS[part_of(module)] <= RANKS[part_of(other)]
    }
    assert wrong == EXCEPTIONS


def test_samplers_know_nothing_of_sbml_and_do_not_plot(edges):
    used = {other for module, other in edges if part_of(module) == "sampler"}
    assert not {part_of(each) for each in used} & OF_SBML
    drawing = "results.plots", "results.report", "results.objectives"
    assert not [each for each in used if each.startswith(drawing)]
