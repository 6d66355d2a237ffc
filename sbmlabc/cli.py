"""The `sbmlabc` command. It imports little until it has work to do, so that help is instant."""

import argparse
import gc
import io
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from . import __version__
from .commands.options import OWN_OPTIONS, RUN_OPTIONS

_DATA = "a text table or a workbook: time, the outputs, optional <output>_sd and experiment"


def console() -> int:
    """Run `main` as a process of its own, without collecting the garbage of large imports."""
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack characters of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main()
    if "pyvinecopulib" not in sys.modules:  # which would list its objects as leaks
        gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    arguments.words = list(sys.argv[1:] if argv is None else argv)
    from .errors import InputError

    try:
        module = "fitting" if arguments.command in ("fit", "update", "compare") else "looking"
        return getattr(import_module(f"sbmlabc.commands.{module}"), arguments.command)(arguments)
    except (InputError, OSError) as error:
        print(f"sbmlabc: error: {_with_flags(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("sbmlabc: interrupted", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sbmlabc", description="Posteriors for the parameters of SBML models."
    )
    parser.add_argument("--version", action="version", version=f"sbmlabc {__version__}")
    commands = parser.add_subparsers(
        title="commands", dest="command", required=True, metavar="COMMAND"
    )

    fit = commands.add_parser(
        "fit",
        help="fit a model to data",
        description="Fit a model to data: exactly if they have a noise model, or else by ABC. "
        "Prints a weighted summary, and writes report.html, posterior.csv, result.nc, summary.txt, "
        "corner.png and fit.png. If it is killed or interrupted, the same command goes on.",
    )
    add = fit.add_argument
    add("model", type=Path, help="an SBML, Antimony or OMEX file, or a PEtab problem's YAML file")
    add("data", type=Path, nargs="?", help=_DATA)
    _add_fit_options(fit, "parameter to infer", "fit")
    _add_model_options(fit)
    add(
        "--sampler",
        choices=list(OWN_OPTIONS),
        help="default: tempered with a noise model, or else smc",
    )
    add("--moves", help="for tempered: auto (default), population or fim")
    add("--n-draws", type=float, metavar="N", help="for mcmc (default: until the chains agree)")
    add("--n-chains", type=int, metavar="N", help="for mcmc")
    add("--covariance", choices=["fim"], help="for mcmc: steps by the Fisher information")

    update = commands.add_parser(
        "update",
        help="add new data to an earlier fit",
        description="Go on from an earlier fit with new data, under its model and distance. Writes "
        "the same files as fit, for all the data.",
    )
    add = update.add_argument
    add("earlier", type=Path, help="the folder of a fit or an update, or its result.nc")
    add("data", type=Path, help=_DATA)
    _add_fit_options(update, "new parameter", "updated")
    add("--model", type=Path, metavar="FILE", help="for the new data (default: the earlier one)")
    add(
        "--no-pool",
        action="store_true",
        help="infer each round's noise separately",
    )

    compare = commands.add_parser(
        "compare",
        help="give the probabilities of rival models",
        description="Print the posterior probabilities and Bayes factors of rival models of the "
        "same data. Those not yet fitted are fitted exactly, or with --epsilon by ABC.",
    )
    add = compare.add_argument
    add("models", type=Path, nargs="+", help="folders of fits, PEtab problems, or model files")
    add("--data", type=Path, metavar="FILE", help=f"for model files, {_DATA}")
    add("--probabilities", type=thresholds, metavar="P,P,...", help="the models' prior ones")
    _add_fit_options(compare, "parameter of any model file", None)
    _add_model_options(compare)

    inspect = commands.add_parser(
        "inspect",
        help="list what can be inferred and observed",
        description="List a model's quantities, and tell which engine will run it.",
    )
    add = inspect.add_argument
    add("model", type=Path, help="an SBML, Antimony or OMEX file, or a PEtab problem's YAML file")
    add("data", type=Path, nargs="?", help="a table to check against the model")
    _add_table_options(inspect)
    _add_method_options(inspect)

    simulate = commands.add_parser(
        "simulate",
        help="make synthetic data",
        description="Simulate experiments, and write a table of data that fit reads.",
    )
    add = simulate.add_argument
    add("model", type=Path, help="an SBML, Antimony or OMEX file")
    add("--times", required=True, metavar="T,T,...", help="as in 0,1,2,5, or 0:60:5 in steps of 5")
    add("--outputs", nargs="+", metavar="OUTPUT", help="ids or formulas (default: all species)")
    add("--set", action="append", default=[], metavar="ID=VALUE", help="a true value")
    add("--conditions", type=Path, metavar="FILE", help="a table with a row for each experiment")
    add(
        "--noise",
        action="append",
        default=[],
        metavar="[OUTPUT=]NOISE",
        help="an sd, or a noise model such as lognormal(0.1) (default: none)",
    )
    add("--replicates", type=int, default=1, metavar="N", help="of each experiment")
    _add_method_options(simulate)
    add("--seed", type=int, help="repeats the noise exactly")
    add("--out", type=Path, metavar="FILE", help="a CSV file (default: the standard output)")
    add("--overwrite", "--force", action="store_true", help="replace that file if it exists")

    example = commands.add_parser("example", help="print the commands that fit an example")
    example.add_argument("name", help="hes1, repressilator, enzyme, gene_expression or conversion")
    return parser


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--distance",
        help="scaled (default), euclidean, manhattan or adaptive; for ssa and sde also "
        "moments (their default) or wasserstein",
    )
    _add_method_options(parser)


def _add_method_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--method", default="ode", help="ode (default), ssa (Gillespie) or sde (Langevin)")
    add("--engine", default="auto", help="auto (default), native, cuda or roadrunner")


def _add_table_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--conditions", type=Path, metavar="FILE", help="a table: experiment, ids, optional start")
    add("--sheet", action="append", help="of a workbook; repeat it for an experiment on each")


def _add_fit_options(parser: argparse.ArgumentParser, inferred: str, folder: str | None) -> None:
    add = parser.add_argument
    add(
        "--prior",
        action="append",
        metavar="NAME=FAMILY(...)",
        help=f"one for each {inferred}: uniform(low,high), loguniform(low,high), "
        "normal(mean,sd[,low,high]) or lognormal(median,sigma[,low,high])",
    )
    add("--priors", type=Path, metavar="FILE", help="a table of them: parameter, prior")
    _add_table_options(parser)
    add(
        "--noise",
        action="append",
        default=[],
        metavar="[OUTPUT=]FAMILY(SCALE)",
        help="normal, lognormal, laplace, poisson or negative_binomial; the scale is a number or a "
        "formula, whose new names need a --prior (default: normal, by the _sd columns)",
    )
    if folder:
        add("--out", type=Path, default=folder, metavar="FOLDER", help=f"default: {folder}")
        add("--overwrite", "--force", action="store_true", help="replace earlier results there")
        add("--checkpoint", type=Path, default=True, metavar="FILE", help="default: its result.nc")
        add("--no-checkpoint", action="store_false", dest="checkpoint", help="keep none")
    add(
        "--epsilon",
        type=thresholds,
        help="the last threshold, or all of them, as in 20,10,5 (default: the noise model)"
        if folder
        else "compare by ABC at this threshold",
    )
    add(
        "--kernel",
        help="auto (default), uniform, componentwise, multivariate, neighbours, olcm, fim "
        "or fim-local",
    )
    add(
        "--n-particles",
        type=float,
        metavar="N",
        help="per generation (default: 1000, or 2000 if tempered)",
    )
    add(
        "--min-ess",
        type=float,
        metavar="N",
        help="the effective size (default: about --n-particles)",
    )
    add("--seed", type=int, help="repeats a run exactly (default: a new one, which is printed)")
    where = parser.add_mutually_exclusive_group().add_argument
    where("--workers", type=int, metavar="N", help="default: one per core")
    where("--scheduler", metavar="ADDRESS", help="of a Dask cluster that is to do the simulations")
    add("--max-simulations", type=float, metavar="N", help="a budget of simulations")
    add("--max-time", type=float, metavar="SECONDS", help="a budget of time")
    add("--min-acceptance", type=float, metavar="SHARE", help="give up below it (default: 1e-4)")


def thresholds(text: str) -> float | list[float]:
    values = [float(part) for part in text.split(",")]
    return values if len(values) > 1 else values[0]


def _with_flags(message: str) -> str:
    """Spell the Python arguments that a message recommends as the command's options."""
    options = RUN_OPTIONS + OWN_OPTIONS["smc"] + OWN_OPTIONS["mcmc"]
    names = "|".join(name for name in options if "_" in name)
    pattern = rf"\b({names})\b|(?<=\()epsilon(?=\))"
    return re.sub(pattern, lambda match: "--" + match[0].replace("_", "-"), message)
