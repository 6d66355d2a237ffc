"""The benchmark of everything has a case for all that is public."""

import inspect
import re

from everything_cases import CASES
from everything_inputs import USUAL, Inputs

import sbmlabc as abc
from sbmlabc.cli import _parser
from sbmlabc.engines.choice import METHODS
from sbmlabc.objective.objective import Objective
from sbmlabc.sampler.smc import _KERNELS


def test_every_public_name_has_a_case():
    in_python = {
        word
        for name, case in CASES.items()
        if not name.startswith("sbmlabc ")
        for word in f"{name} {case.also}".split()
    }
    methods = {
        f"{kind.__name__}.{name}"
        for kind in (abc.Model, Objective, abc.Prior, abc.Copula, abc.Result)
        for name, _ in inspect.getmembers(kind, inspect.isfunction)
        if not name.startswith("_")
    }
    assert {*abc.__all__, *methods} - in_python == set()


def test_every_kernel_method_and_subcommand_has_a_case():
    commands = re.findall(r"(?m)^    (\w+)", _parser().format_help())
    assert "fit" in commands
    wanted = {f"sbmlabc {name}" for name in commands}
    wanted |= {f"abc_smc {kernel}" for kernel in ("auto", *_KERNELS)}
    wanted |= {f"Model.simulate {method}" for method in METHODS if method != "ode"}
    assert wanted - set(CASES) == set()


def test_every_argument_of_a_case_is_an_input(tmp_path):
    wanted = {name for case in CASES.values() for name in inspect.signature(case.call).parameters}
    assert wanted - set(dir(Inputs(USUAL, tmp_path, tmp_path))) == set()
