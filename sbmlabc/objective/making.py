"""Making the objective that suits a model, its data and a method."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..codegen.device import get_device_error
from ..engines.base import SMALLEST_ATOL
from ..engines.choice import METHODS
from ..errors import InputError, check_choice, check_names, check_positive, suggest
from ..model.equations import Equations
from ..model.lookup import NameLookup
from ..projection import Projection
from ..rounds import Round
from ..simulation import load_model
from .comparison import DistanceFunction, Summary
from .experiment import Experiment
from .noise_text import NoiseOption
from .objective import Objective, ParameterMap
from .resolution import Source, resolve_experiments
from .statistics import REPLICATE_DISTANCES
from .stochastic import StochasticObjective

_MIN_RTOL = 1e-14  # about 50 times the machine epsilon


def make_objective(
    model: Any,
    experiments: Experiment | Sequence[Experiment],
    parameters: Sequence[str],
    *,
    noise: NoiseOption = None,
    distance: str | DistanceFunction | None = None,
    summary: Summary | None = None,
    engine: str = "auto",
    method: str = "ode",
    par_map: ParameterMap | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Objective:
    """Return the function from parameter sets (n, d) to their distances (n,) from the data.

    Args:
        model: A model, or anything that `load_model` takes.
        experiments: One `Experiment` or several.
        parameters: The names of the d columns, unless `par_map` is given: ids in the model, or new
            names that the formulas of outputs, noise or conditions use.
        noise: How measurements scatter, for all outputs or as a dict by output: "normal(s)",
            "lognormal(s)", "laplace(s)", "poisson" or "negative_binomial(size)", with a number or
            a formula in the brackets. Without it, `sd` means normal noise.
        distance: "scaled" is the Euclidean norm of residuals over their `sd`, or else over the
            root mean square of their output's data. "euclidean" and "manhattan" are plain norms.
            "adaptive" learns a scale for each output or statistic during a fit. A function takes
            simulated (n, points) and observed (points,), and returns (n,). The default is "scaled",
            or "adaptive" with a summary. A stochastic method adds "moments", its default, and
            "wasserstein", which compare the replicates at each time.
        summary: Takes points (n, points), and returns the statistics to compare in their place:
            an array (n, k), or a dict from names to arrays (n,).
        engine: "auto", "native", "cuda" (an NVIDIA GPU) or "roadrunner".
        method: "ode", "ssa" (Gillespie's exact method) or "sde" (the chemical Langevin equation).
        par_map: Takes theta (n, d), and returns a dict from model ids to values (n,), or an array
            (n, d) of values for the ids in `parameters`.
        rtol: The solver's relative tolerance, which is then used as given. By default,
            `log_likelihood` and the samplers adapt it until the error is small against the noise.
        atol: The solver's absolute tolerance, as a fraction of each variable's scale.
    """
    options = check_options(noise, distance, summary, engine, method, par_map, rtol, atol)
    objective = build(model, experiments, parameters, options)
    check_noise_outputs(objective)
    return objective


def check_options(
    noise: NoiseOption = None,
    distance: str | DistanceFunction | None = None,
    summary: Summary | None = None,
    engine: str = "auto",
    method: str = "ode",
    par_map: ParameterMap | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> dict[str, Any]:
    check_choice("method", method, METHODS)
    if par_map is not None and not callable(par_map):
        raise InputError(f"par_map must be a function of theta (n, d), not {par_map!r}.")
    if method == "ode" and distance in REPLICATE_DISTANCES:
        raise InputError(f"The distance {distance!r} is for method='ssa' or 'sde'.")
    if distance is None:
        distance = "adaptive" if summary else "scaled" if method == "ode" else "moments"
    by_output = dict(noise) if isinstance(noise, Mapping) else {}
    if not all(isinstance(each, str) for each in [*by_output, *by_output.values()]) or not (
        noise is None or isinstance(noise, str | Mapping)
    ):
        raise InputError(
            f"noise must be a text such as 'normal(sigma)', or a dict of them by output: {noise!r}."
        )
    options: dict[str, Any] = {"distance": distance, "summary": summary, "par_map": par_map}
    options |= {"engine": engine, "method": method, "noise": by_output or noise or None}
    return options | _check_tolerances(rtol, atol)


def _check_tolerances(rtol: float | None, atol: float | None) -> dict[str, float]:
    """Return the tolerances that are set. Absent keys keep the hashes of stored results valid."""
    tolerances = {}
    for name, value, min_value in (("rtol", rtol, _MIN_RTOL), ("atol", atol, SMALLEST_ATOL)):
        if value is not None:
            tolerances[name] = check_positive(name, value)
            if not min_value <= value < 1:
                raise InputError(
                    f"{name} must be at least {min_value:g} and less than 1, not {value!r}."
                )
    return tolerances


def check_noise_outputs(objective: Objective) -> None:
    noise, outputs = objective.options["noise"], objective.outputs
    for output in noise if isinstance(noise, dict) else ():
        if objective.model.equations.match_case(output) not in outputs:
            raise InputError(
                f"{output!r} has noise but is not measured. {suggest(output, outputs)}"
            )


def build(
    model: Any,
    experiments: Experiment | Sequence[Experiment],
    parameters: Sequence[str],
    options: dict[str, Any],
) -> Objective:
    """The options are those of an objective, or have been checked."""
    model = load_model(model)
    experiments = resolve_experiments(model.equations, listed(experiments))
    if isinstance(options["noise"], dict):
        options = options | {
            "noise": rename_outputs(options["noise"], model.equations, experiments)
        }
    parts = [part for each in experiments for part in each.split()]
    return new_objective(model, parts, check_names("parameters", parameters), options)


def rename_outputs(
    values: Mapping[str, str], equations: Equations, experiments: Sequence[Experiment]
) -> dict[str, str]:
    """Return `values` with each display name replaced by its id, unless it is an output."""
    outputs = {output for experiment in experiments for output in experiment.observed}
    find_id = NameLookup(equations).find_id
    return {name if name in outputs else find_id(name) or name: values[name] for name in values}


def new_objective(
    model: Any, experiments: list[Experiment], names: tuple[str, ...], options: dict[str, Any]
) -> Objective:
    kind = Objective if options["method"] == "ode" else StochasticObjective
    return kind(model, experiments, names, options)


def listed(experiments: Any) -> list[Experiment]:
    found = list(experiments) if isinstance(experiments, list | tuple) else [experiments]
    if not found or not all(isinstance(each, Experiment) for each in found):
        raise InputError(
            "experiments must be one or more Experiment objects. Use read_experiments for a table."
        )
    return found


def rebuild(earlier: Round) -> Objective:
    """Return the objective of a round that has a recipe."""
    assert earlier.recipe
    options: dict[str, Any] = {"summary": None, "par_map": None, "noise": None, "method": "ode"}
    options |= earlier.recipe
    if options["engine"] == "cuda" and get_device_error():  # the same methods, on the processor
        options["engine"] = "native"
    sbml, projection = options.pop("sbml"), options.pop("projection", None)
    experiments = [Experiment(**each) for each in options.pop("experiments")]
    source = Source(listing=options.pop("columns", ()))
    for experiment in experiments:
        experiment.source = source
    objective: Any = build(sbml, experiments, earlier.parameters, options)
    return objective.projected(Projection(*projection)) if projection else objective
