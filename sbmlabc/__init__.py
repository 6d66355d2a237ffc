"""Posteriors for the parameters of SBML models, by fast approximate Bayesian computation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .errors import FitWarning as FitWarning
    from .errors import InputError as InputError
    from .errors import UnsupportedError as UnsupportedError
    from .examples import example as example
    from .objective.experiment import Experiment as Experiment
    from .objective.making import make_objective as make_objective
    from .objective.reader import read_experiments as read_experiments
    from .petab.loading import PetabProblem as PetabProblem
    from .petab.loading import load_petab as load_petab
    from .priors.copula import Copula as Copula
    from .priors.marginals import LogNormal as LogNormal
    from .priors.marginals import LogUniform as LogUniform
    from .priors.marginals import Normal as Normal
    from .priors.marginals import Uniform as Uniform
    from .priors.prior import Prior as Prior
    from .priors.table import read_prior as read_prior
    from .results.plots.corner import plot_corner as plot_corner
    from .results.plots.course import plot_generations as plot_generations
    from .results.plots.course import plot_traces as plot_traces
    from .results.plots.fit import plot_fit as plot_fit
    from .results.plots.information import plot_sensitivities as plot_sensitivities
    from .results.plots.information import plot_spectrum as plot_spectrum
    from .results.result import Result as Result
    from .results.sensitivity import Sensitivity as Sensitivity
    from .results.sensitivity import global_sensitivity as global_sensitivity
    from .sampler.function import AdaptiveDistance as AdaptiveDistance
    from .sampler.joint import JointObjective as JointObjective
    from .sampler.kernels import Componentwise as Componentwise
    from .sampler.kernels import FimLocal as FimLocal
    from .sampler.kernels import Neighbours as Neighbours
    from .sampler.mcmc import Calibration as Calibration
    from .sampler.mcmc import abc_mcmc as abc_mcmc
    from .sampler.mcmc import precalibrate as precalibrate
    from .sampler.smc import abc_smc as abc_smc
    from .sampler.tempering.sampler import tempered_smc as tempered_smc
    from .selection.compare import ModelComparison as ModelComparison
    from .selection.compare import compare_models as compare_models
    from .simulation import Model as Model
    from .simulation import load_model as load_model
    from .storage.files import load_copula as load_copula
    from .storage.files import load_result as load_result
    from .studies.calibration import CalibrationCheck as CalibrationCheck
    from .studies.calibration import check_calibration as check_calibration
    from .studies.design import simulate_data as simulate_data
    from .studies.fitted import put_back as put_back
    from .studies.fitted import save_sbml as save_sbml
    from .studies.prediction import Prediction as Prediction
    from .studies.prediction import predict as predict
    from .updating.check import (
        check_fit_with_previous_experiments as check_fit_with_previous_experiments,
    )
    from .updating.fit_copula import fit_copula as fit_copula
    from .updating.update import update as update

# Each name is imported on first use, since libSBML, pandas and matplotlib are slow to load.
_MODULES = {
    "AdaptiveDistance": "sampler.function",
    "Calibration": "sampler.mcmc",
    "CalibrationCheck": "studies.calibration",
    "Componentwise": "sampler.kernels",
    "Copula": "priors.copula",
    "Experiment": "objective.experiment",
    "FimLocal": "sampler.kernels",
    "FitWarning": "errors",
    "InputError": "errors",
    "JointObjective": "sampler.joint",
    "LogNormal": "priors.marginals",
    "LogUniform": "priors.marginals",
    "Model": "simulation",
    "ModelComparison": "selection.compare",
    "Neighbours": "sampler.kernels",
    "Normal": "priors.marginals",
    "PetabProblem": "petab.loading",
    "Prediction": "studies.prediction",
    "Prior": "priors.prior",
    "Result": "results.result",
    "Sensitivity": "results.sensitivity",
    "Uniform": "priors.marginals",
    "UnsupportedError": "errors",
    "abc_mcmc": "sampler.mcmc",
    "abc_smc": "sampler.smc",
    "check_calibration": "studies.calibration",
    "check_fit_with_previous_experiments": "updating.check",
    "compare_models": "selection.compare",
    "example": "examples",
    "fit_copula": "updating.fit_copula",
    "global_sensitivity": "results.sensitivity",
    "load_copula": "storage.files",
    "load_model": "simulation",
    "load_petab": "petab.loading",
    "load_result": "storage.files",
    "make_objective": "objective.making",
    "plot_corner": "results.plots.corner",
    "plot_fit": "results.plots.fit",
    "plot_generations": "results.plots.course",
    "plot_sensitivities": "results.plots.information",
    "plot_spectrum": "results.plots.information",
    "plot_traces": "results.plots.course",
    "precalibrate": "sampler.mcmc",
    "predict": "studies.prediction",
    "put_back": "studies.fitted",
    "read_experiments": "objective.reader",
    "read_prior": "priors.table",
    "save_sbml": "studies.fitted",
    "simulate_data": "studies.design",
    "tempered_smc": "sampler.tempering.sampler",
    "update": "updating.update",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
