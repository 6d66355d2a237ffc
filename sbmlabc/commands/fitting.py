"""The subcommands that fit: fit, update and compare."""

import shlex
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import Any

import sbmlabc

from ..errors import FitWarning, InputError, check_choice
from ..priors.prior import Prior
from ..priors.text import parse_prior
from ..results.objectives import objectives_of
from ..results.result import Result
from ..storage.checkpoint import ForeignCheckpoint
from ..storage.files import IN_A_FOLDER
from .arguments import experiments_of, is_petab, noise_of
from .folder import Folder
from .options import ABC_OPTIONS, OWN_OPTIONS, RUN_OPTIONS

_SAMPLERS = {"smc": "abc_smc", "mcmc": "abc_mcmc", "tempered": "tempered_smc"}


def _with_scheduler(command: Callable[[Namespace], int]) -> Callable[[Namespace], int]:
    """With --scheduler, its client takes the place of --workers."""

    @wraps(command)
    def connected(arguments: Namespace) -> int:
        if arguments.scheduler is None:
            return command(arguments)
        from ..sampler.workers.connection import connect

        with connect(arguments.scheduler) as arguments.workers:
            return command(arguments)

    return connected


@_with_scheduler
def fit(arguments: Namespace) -> int:
    folder = Folder(arguments.out, arguments.overwrite, arguments.checkpoint)
    prior = _prior(arguments)
    objective, own = _problem(arguments.model, arguments, prior)
    if unknown := [name for name in prior.names if name not in own.names] if prior else []:
        raise InputError(f"{arguments.model} does not estimate {', '.join(unknown)}.")
    sampler = arguments.sampler or _default_sampler(arguments, objective)
    _check_noise_or_distance(arguments, sampler == "tempered")
    sample = getattr(sbmlabc, _SAMPLERS[sampler])
    return _run(arguments, folder, partial(sample, objective, own, **_options(arguments, sampler)))


@_with_scheduler
def compare(arguments: Namespace) -> int:
    prior = _prior(arguments)
    models: dict[str, Any] = {}
    for path in arguments.models:
        if str(path) in models:
            raise InputError(f"{path} is given twice.")
        models[str(path)] = (
            sbmlabc.load_result(path)
            if _is_fitted(path)
            else _problem(path, arguments, prior, True)
        )
    used = {name for each in models.values() if isinstance(each, tuple) for name in each[1].names}
    if unknown := [name for name in prior.names if name not in used] if prior else []:
        raise InputError(f"No model that is to be fitted has the parameter {', '.join(unknown)}.")
    if all(_is_fitted(path) or is_petab(path) for path in arguments.models):
        _check_no_data(arguments)
    _check_noise_or_distance(arguments, arguments.epsilon is None)
    options = _options(arguments, "smc")  # compare_models refuses those that its route lacks
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # the table has them
        print(sbmlabc.compare_models(models, probabilities=arguments.probabilities, **options))
    return 0


def _is_fitted(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".nc" or not path.exists()


def _check_no_data(arguments: Namespace) -> None:
    if arguments.data or arguments.conditions or arguments.noise:
        raise InputError(
            "A PEtab problem or a stored fit has its own data, conditions and noise. Give none."
        )


def _check_noise_or_distance(arguments: Namespace, is_exact: bool) -> None:
    if arguments.noise and arguments.epsilon is not None and arguments.method == "ode":
        raise InputError("A threshold ignores --noise. Drop either that or --epsilon.")
    if arguments.distance and is_exact:
        raise InputError("A likelihood ignores --distance. Drop it, or ask for ABC by --epsilon.")


def _problem(
    path: Path, arguments: Namespace, prior: Prior | None, is_rival: bool = False
) -> tuple[Any, Prior]:
    """Return an objective and its prior. A rival takes those of the priors that concern it."""
    options = {key: getattr(arguments, key) for key in ("distance", "engine", "method")}
    from ..objective.names import list_condition_formulas, words_in
    from ..objective.resolution import resolve_experiments

    if is_petab(path):
        if not is_rival:
            _check_no_data(arguments)
        problem = sbmlabc.load_petab(path, **options)
        marginals = problem.prior.marginals
        given = {k: v for k, v in prior.marginals.items() if k in marginals} if prior else {}
        return problem.objective, Prior(**marginals | given)
    if not arguments.data or not prior:
        missing = (
            "a --prior for each parameter, or a table of --priors"
            if arguments.data
            else "a table of data"
        )
        raise InputError(f"To fit {path}, give {missing}. Or give a PEtab problem's YAML file.")
    model = sbmlabc.load_model(path)
    experiments = resolve_experiments(model.equations, experiments_of(arguments))
    outputs = _outputs(experiments)
    if is_rival:
        formulas = [*outputs, *arguments.noise, *list_condition_formulas(experiments)]
        known = {*model.equations.ids, *words_in(formulas)}
        prior = Prior(**{k: v for k, v in prior.marginals.items() if k in known})
    noise = noise_of(arguments.noise, outputs)
    return sbmlabc.make_objective(model, experiments, prior.names, noise=noise, **options), prior


def _outputs(experiments: Sequence[Any]) -> list[str]:
    return list(dict.fromkeys(output for each in experiments for output in each.observed))


def _default_sampler(arguments: Namespace, objective: Any) -> str:
    has_noise = objective.noise.is_complete or objective.noise.is_given or arguments.moves
    asks_for_abc = any(getattr(arguments, name) is not None for name in ABC_OPTIONS)
    return "tempered" if has_noise and not asks_for_abc and arguments.method == "ode" else "smc"


@_with_scheduler
def update(arguments: Namespace) -> int:
    folder = Folder(arguments.out, arguments.overwrite, arguments.checkpoint)
    if arguments.earlier.resolve() in (out := arguments.out.resolve(), out / IN_A_FOLDER):
        raise InputError(
            "The update would replace the result that it starts from. Give another --out."
        )
    options, earlier = _options(arguments, "smc"), sbmlabc.load_result(arguments.earlier)
    prior = _prior(arguments)
    new: Any = experiments_of(arguments)
    if arguments.noise:
        model = arguments.model or objectives_of(earlier)[-1].model
        new = _apply_noise(sbmlabc.load_model(model).equations, new, arguments.noise)
    if arguments.model:
        from ..updating.new_data import for_another_model

        new = for_another_model(arguments.model, new, earlier, prior.names if prior else [])
    options |= {"prior": prior, "pool": not arguments.no_pool}
    return _run(arguments, folder, partial(sbmlabc.update, earlier, new, **options))


def _apply_noise(equations: Any, experiments: Sequence[Any], options: Sequence[str]) -> list[Any]:
    from ..objective.making import rename_outputs
    from ..objective.resolution import resolve_experiments

    experiments = resolve_experiments(equations, experiments)
    noise = noise_of(options, outputs := _outputs(experiments)) or {}
    texts = dict.fromkeys(outputs, noise) if isinstance(noise, str) else noise
    texts = rename_outputs(texts, equations, experiments)
    for output in texts:
        check_choice("--noise's output", output, outputs)
    return [e.replace(noise={k: texts[k] for k in e.observed if k in texts}) for e in experiments]


def _options(arguments: Namespace, sampler: str) -> dict[str, Any]:
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    own = RUN_OPTIONS + OWN_OPTIONS[sampler]
    for other, names in OWN_OPTIONS.items():
        if foreign := [name for name in names if name in given and name not in own]:
            raise InputError(f"--{foreign[0].replace('_', '-')} needs --sampler {other}.")
    return {name: given[name] for name in own if name in given}


def _prior(arguments: Namespace) -> Prior | None:
    """A --prior adds to the table, or takes the place of its row."""
    marginals = sbmlabc.read_prior(arguments.priors).marginals if arguments.priors else {}
    marginals |= parse_prior(arguments.prior).marginals if arguments.prior else {}
    return Prior(**marginals) if marginals else None


def _run(arguments: Namespace, folder: Folder, sample: Callable[..., Result]) -> int:
    folder.prepare()
    try:
        # The summary shows the warnings.
        with (
            folder.restore_on_error(),
            warnings.catch_warnings(action="ignore", category=FitWarning),
        ):
            result = sample(checkpoint=folder.checkpoint)
    except ForeignCheckpoint as error:
        raise folder.refusal(f"{error.cause} ") if folder.keeps_checkpoint else error from None
    if not len(result.weights):
        print("sbmlabc: there are no draws to write.", *result.warnings, file=sys.stderr)
        return 1
    seed = [] if arguments.seed is not None else ["--seed", str(result.seed)]
    print(result, flush=True)
    place = folder.fill(result, shlex.join(["sbmlabc", *arguments.words, *seed]))
    print(f"Written to:  {place}; open {place / 'report.html'}")
    if (checkpoint := folder.checkpoint) and checkpoint.found and checkpoint.found.is_finished:
        print("Note:        This run had ended already. For a new one, add --overwrite.")
    elif checkpoint and checkpoint.is_current and not checkpoint.is_finished:
        print("Note:        The same command goes on from here, if its budgets allow.")
    return 130 if result.stop_reason == "interrupted" else 0
