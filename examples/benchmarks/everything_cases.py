"""The calls that `everything.py` times. Their arguments name attributes of `Inputs`."""

import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from everything_inputs import AXES, BUDGET, END, MOST_SECONDS, NOISE

import sbmlabc as abc

N, D, S, E, T = ((axis,) for axis in AXES)
DATA, ALL = S + E + T, AXES
KERNELS = "auto uniform componentwise multivariate neighbours olcm fim fim-local"


class Case(NamedTuple):
    axes: tuple[str, ...]
    call: Callable
    also: str = ""  # the public names that it covers besides the words of its own name
    is_fit: bool = False


def fit(axes, call, also=""):
    return Case(axes, call, also, is_fit=True)


def drawn(figure):
    """Most of a figure's cost comes when it is drawn."""
    figure.savefig(io.BytesIO(), format="png")


def refusals(model, outputs):
    with suppress(abc.InputError):
        model.simulate([1], "no_such_species")
    with suppress(abc.UnsupportedError):
        model.simulate([1], outputs, method="ssa", engine="roadrunner")


def simulate(share=1, **options):
    def call(model, times, outputs, values, n):
        own = {name: column[: int(share * n)] for name, column in values.items()}
        model.simulate(times, outputs, own, seed=1, workers=1, **options)

    return Case(N + D + S + T, call)


def experiment(times, outputs):
    made = abc.Experiment(times, dict.fromkeys(outputs, times), sd=dict.fromkeys(outputs, NOISE))
    return made.describe(), made.replace(name="other").split()


def marginals(rng, n):
    for each in (abc.Uniform(1, 2), abc.LogUniform(1, 2), abc.Normal(1, 2, 0), abc.LogNormal(1, 2)):
        each.logpdf(each.sample(rng, n))


def for_samplers(objective, theta, rng, epsilon):
    objective.evaluate(theta, epsilon)
    objective.costs(theta, epsilon**2)
    objective.measure(theta, rng)
    objective.deviance(theta[:1])
    objective.least_squares()
    objective.with_tolerance_level(1)


def information(objective, prior, theta):
    objective.information_at_fit(theta[:1], prior.bounds, 1e6)
    objective.rough_information(theta[:100], prior.bounds, theta[:100] / 100, 1e6)


def records(objective, theta, result):
    objective.rounds(1.0, theta, 0)
    objective.model_values(result.samples)
    return objective.describe(), objective.contents(), objective.table()


def with_kernel(kernel):
    def call(objective, prior, fixed):
        return abc.abc_smc(objective, prior, kernel=kernel, **fixed)

    return fit(ALL if "fim" in kernel or kernel == "auto" else N + D, call)


def kernel_objects():
    return abc.Componentwise(threshold_aware=False), abc.Neighbours(20), abc.FimLocal(20)


def with_checkpoint(objective, prior, fixed, out):
    (out / "run.nc").unlink(missing_ok=True)
    return abc.abc_smc(objective, prior, checkpoint=out / "run.nc", **fixed)


def out_of_budget(objective, prior, bounded, n):
    with warnings.catch_warnings(action="ignore", category=abc.FitWarning):
        return abc.abc_smc(objective, prior, **bounded | {"max_simulations": 5 * n})


def stochastic_fit(ssa, prior, bounded, n):
    return abc.abc_smc(ssa, prior, **bounded | {"n_particles": n // 10, "max_simulations": 3 * n})


def adaptive_fit(adaptive, prior, bounded, n):
    return abc.abc_smc(adaptive, prior, **bounded | {"max_simulations": 20 * n})


def own_simulator(objective, prior, bounded, n):
    own = abc.AdaptiveDistance(objective.simulate, objective.data.value)
    return abc.abc_smc(own, prior, **bounded | {"max_simulations": 20 * n})


def joint_fit(objective, new_objective, epsilon, new_epsilon, prior, bounded):
    joint = abc.JointObjective([objective, new_objective], [epsilon, new_epsilon])
    return abc.abc_smc(joint, prior, **bounded)


def calibration(objective, prior, options, n):
    own = options | {"n_particles": n // 10, "max_simulations": BUDGET * n // 10}
    return repr(abc.check_calibration(objective, prior, 4, **own))


def comparison(result, rival):
    found = abc.compare_models(result, rival)
    return repr(found), found.bayes_factors


def synthetic(model, times, stored):
    abc.simulate_data(model, times, conditions=stored / "conditions.csv", noise=NOISE, seed=1)


def fitting(*words):
    """Return the case of a command that fits. A word may name an input, as in `{epsilon}`."""

    def call(command, n, out, epsilon, new_epsilon):
        own = [each.format(epsilon=epsilon, new_epsilon=new_epsilon) for each in words]
        own += ["--max-simulations", BUDGET * n, "--max-time", MOST_SECONDS]
        own += ["--n-particles", n, "--seed", 1, "--workers", 1]
        return command(*own, "--out", out / "fit", "--overwrite")

    return call


def simulate_command(command, times):
    grid = f"{times[0]}:{END}:{times[0]}"
    command("simulate", "model.xml", "--times", grid, "--conditions", "conditions.csv")


_FILES = "model.xml", "data.csv", "--conditions", "conditions.csv"
_NEW = "result.nc", "new.csv", "--conditions", "new_conditions.csv"

CASES = {
    # Models and data
    "example": Case((), lambda: abc.example("hes1")),
    "load_model SBML": Case(D + S, lambda stored: abc.load_model(stored / "model.xml"), "Model"),
    "load_model Antimony": Case(D + S, lambda text: abc.load_model(text)),
    "load_model instance": Case(D + S, lambda instance: abc.load_model(instance)),
    "Model.table": Case(D + S, lambda model: model.table()),
    "Model.simulate": simulate(),
    "Model.simulate roadrunner": simulate(0.1, engine="roadrunner"),
    "Model.simulate ssa": simulate(method="ssa"),
    "Model.simulate sde": simulate(method="sde"),
    "InputError UnsupportedError": Case(S, refusals),
    "Experiment": Case(S + T, experiment),
    "read_experiments": Case(
        DATA, lambda stored: abc.read_experiments(stored / "data.csv", stored / "conditions.csv")
    ),
    "simulate_data": Case(DATA, synthetic),
    "load_petab": Case(D + DATA, lambda stored: abc.load_petab(stored / "problem.yaml")),
    "PetabProblem.simulate": Case(
        N + E, lambda petab, theta: petab.simulate(theta), "PetabProblem"
    ),
    # Priors
    "marginals": Case(N, marginals, "Uniform LogUniform Normal LogNormal"),
    "read_prior": Case(
        D, lambda stored: abc.read_prior(stored / "priors.csv").table(), "Prior Prior.table"
    ),
    "Prior.sample": Case(N + D, lambda prior, n: prior.sample(n, 1)),
    "Prior.logpdf": Case(N + D, lambda prior, theta: prior.logpdf(theta)),
    # Objectives
    "make_objective": Case(
        D + DATA, lambda model, experiments, names: abc.make_objective(model, experiments, names)
    ),
    "Objective.__call__": Case(ALL, lambda objective, theta: objective(theta, workers=1)),
    "Objective.__call__ ssa": Case(N + DATA, lambda ssa, theta: ssa(theta, workers=1)),
    "Objective.__call__ sde": Case(N + DATA, lambda sde, theta: sde(theta, workers=1)),
    "Objective.log_likelihood": Case(
        ALL, lambda objective, theta: objective.log_likelihood(theta, workers=1)
    ),
    "Objective.simulate": Case(N + DATA, lambda objective, theta: objective.simulate(theta)),
    "Objective.predict": Case(
        N + S + T, lambda objective, theta, times: objective.predict(theta, 0, times)
    ),
    "Objective.sensitivities": Case(
        ALL, lambda objective, theta: objective.sensitivities(theta, workers=1)
    ),
    "Objective.fisher_information": Case(
        ALL, lambda objective, theta: objective.fisher_information(theta, workers=1)
    ),
    "Objective.with_values": Case(
        DATA, lambda objective: objective.with_values(objective.data.value)
    ),
    "Objective.remake": Case(S + E, lambda objective, new, names: objective.remake(new, names)),
    "Objective.evaluate etc.": Case(
        N + E,
        for_samplers,
        "Objective.costs Objective.measure Objective.deviance Objective.least_squares "
        "Objective.with_tolerance_level",
    ),
    "Objective.information_at_fit": Case(D, information, "Objective.rough_information"),
    "Objective.describe etc.": Case(
        DATA, records, "Objective.contents Objective.rounds Objective.table Objective.model_values"
    ),
    # Samplers
    "abc_smc noise level": fit(
        ALL, lambda objective, prior, bounded: abc.abc_smc(objective, prior, **bounded)
    ),
    **{f"abc_smc {kernel}": with_kernel(kernel) for kernel in KERNELS.split()},
    "kernel objects": Case((), kernel_objects, "Componentwise Neighbours FimLocal"),
    "abc_smc checkpoint": fit(N + D, with_checkpoint),
    "abc_smc FitWarning": fit((), out_of_budget),
    "abc_smc ssa": fit(ALL, stochastic_fit),
    "abc_smc adaptive": fit(N + S + T, adaptive_fit, "Objective.deviations"),
    "abc_smc AdaptiveDistance": fit(N + T, own_simulator),
    "abc_smc JointObjective": fit(N + E, joint_fit),
    "precalibrate": fit(
        D + E,
        lambda objective, prior, epsilon, options: abc.precalibrate(
            objective, prior, epsilon=epsilon, **options
        ),
        "Calibration",
    ),
    "abc_mcmc": fit(
        ALL,
        lambda objective, prior, epsilon, options, n: abc.abc_mcmc(
            objective, prior, epsilon=epsilon, n_draws=10 * n, **options
        ),
    ),
    "tempered_smc": fit(
        ALL, lambda objective, prior, bounded: abc.tempered_smc(objective, prior, **bounded)
    ),
    "check_calibration": fit(N + D + E, calibration, "CalibrationCheck"),
    "compare_models": Case(ALL, comparison, "ModelComparison"),
    # Updating
    "fit_copula": Case(N + D, lambda result: abc.fit_copula(result), "Copula"),
    "Copula.sample": Case(
        N + D,
        lambda copula, n, rng: (copula.sample(n, 1), copula.propose(rng, n)),
        "Copula.propose",
    ),
    "Copula.logpdf": Case(N + D, lambda copula, result: copula.logpdf(result.samples.to_numpy())),
    "Copula.join Copula.table": Case(D, lambda copula: copula.join(x=abc.Uniform(0, 1)).table()),
    "Copula.save": Case(N + D, lambda copula, out: copula.save(out / "copula.json")),
    "load_copula": Case(N + D, lambda stored: abc.load_copula(stored / "copula.json")),
    "check_fit_with_previous_experiments": fit(
        N + D + E,
        lambda result, new_objective, new_epsilon: (
            abc.check_fit_with_previous_experiments(result, new_objective, new_epsilon).share
        ),
    ),
    "update": fit(
        ALL,
        lambda result, new, new_epsilon, bounded: abc.update(
            result, new, epsilon=new_epsilon, **bounded
        ),
    ),
    # Results
    "Result.summary": Case(
        N + D, lambda result: (result.summary(), repr(result)), "Result Result.facts"
    ),
    "Result.resample": Case(N + D, lambda result: result.resample(seed=1)),
    "Result.save": Case(ALL, lambda result, out: result.save(out / "result.nc")),
    "load_result": Case(ALL, lambda stored: abc.load_result(stored / "result.nc")),
    "Result.export": Case(
        N + D, lambda chains, out: [chains.export(out / k) for k in ("draws.csv", "draws.nc")]
    ),
    "Result.to_arviz": Case(N + D, lambda chains: chains.to_arviz()),
    "Result.report": Case(ALL, lambda result, out: result.report(out / "report.html")),
    "global_sensitivity": Case(
        ALL,
        lambda result, objective: abc.global_sensitivity(result, objective, workers=1).summary(),
        "Sensitivity",
    ),
    "predict": Case(
        ALL,
        lambda result, times, feeds, n, objective: (
            abc.predict(result, times, conditions=feeds, n=n, objective=objective).table
        ),
        "Prediction",
    ),
    "put_back": Case(D + S, lambda result, instance: abc.put_back(result, instance)),
    "save_sbml": Case(D + S + E, lambda result, out: abc.save_sbml(result, out / "fitted.xml")),
    "plot_corner": Case(N + D, lambda result: drawn(abc.plot_corner(result))),
    "plot_fit": Case(N + DATA, lambda result, objective: drawn(abc.plot_fit(result, objective))),
    "plot_generations": Case((), lambda result: drawn(abc.plot_generations(result))),
    "plot_traces": Case(N + D, lambda chains: drawn(abc.plot_traces(chains))),
    "plot_spectrum": Case(D, lambda result: drawn(abc.plot_spectrum(result))),
    "plot_sensitivities": Case(
        D + S + E, lambda result, objective: drawn(abc.plot_sensitivities(result, objective))
    ),
    # Commands
    "sbmlabc --help": Case((), lambda command: command("--help")),
    "sbmlabc example": Case((), lambda command: command("example", "hes1")),
    "sbmlabc inspect": Case(D + DATA, lambda command: command("inspect", *_FILES)),
    "sbmlabc simulate": Case(DATA, simulate_command),
    "sbmlabc fit": Case(
        ALL, fitting("fit", *_FILES, "--priors", "priors.csv", "--epsilon", "{epsilon}")
    ),
    "sbmlabc fit PEtab": Case((), fitting("fit", "problem.yaml")),
    "sbmlabc update": Case(N + D + E, fitting("update", *_NEW, "--epsilon", "{new_epsilon}")),
    "sbmlabc compare": Case(N + E, lambda command: command("compare", "result.nc", "rival.nc")),
}
