"""The model as users hold it: its equations, joined to the engines that simulate them."""

import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .cores import get_max_slice_rows, in_slices
from .engines.base import Engine, Points, Status, count_failures
from .engines.choice import METHODS, Case, Engines
from .engines.native.stochastic import StochasticEngine
from .errors import (
    InputError,
    as_numbers,
    check_choice,
    check_count,
    check_positive,
    one_or_several,
    optional_seed,
)
from .model.equations import Equations, read_equations
from .model.live import is_instance, read_instance
from .model.system import System

if TYPE_CHECKING:
    import pandas as pd

_MIN_RANDOM_ROWS = 1024


class Model:
    """An SBML model. Make one with `load_model`."""

    def __init__(self, equations: Equations) -> None:
        self.equations = equations
        # Repeated calls of `simulate` neither compile nor check again.
        self._engines = lru_cache(maxsize=16)(self._build_engines)
        self._plan = lru_cache(maxsize=16)(self._choose_engine)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.equations,)

    def __repr__(self) -> str:
        return f"<Model {self.id}: {len(self.species)} species>"

    def _repr_html_(self) -> str:
        from .display import in_notebook

        return in_notebook(f"Model {self.id}", self.table())

    def table(self) -> "pd.DataFrame":  # noqa: UP037
        """Return each id's kind, value and unit, and if it can be inferred or only observed."""
        from .model.listing import list_quantities

        return list_quantities(self.equations)

    @property
    def id(self) -> str:
        return self.equations.id

    @property
    def species(self) -> list[str]:
        return list(self.equations.species)

    @property
    def states(self) -> list[str]:
        """The species, and the other ids that have a rate rule."""
        return list({**self.equations.species, **self.equations.rates})

    @property
    def parameters(self) -> list[str]:
        """The ids that can be inferred or set: parameters, initial values and volumes."""
        return self.equations.settable

    def simulate(
        self,
        times: ArrayLike,
        outputs: str | Sequence[str],
        parameters: Mapping[str, ArrayLike] | None = None,
        *,
        engine: str = "auto",
        method: str = "ode",
        n: int = 1,
        seed: int | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        workers: int | None = None,
    ) -> np.ndarray:
        """Simulate from time 0, and return an array (n, times, outputs).

        Args:
            times: In any order, repeats included. Infinity stands for the steady state.
            outputs: Ids or formulas.
            parameters: Values at the start, as scalars or arrays. An array's length sets `n`.
            engine: "auto", "native", "cuda" (an NVIDIA GPU) or "roadrunner".
            method: "ode", "ssa" (Gillespie's method) or "sde" (the chemical Langevin equation).
            seed: Fixes the outcome of a stochastic method, whatever the number of workers.
            rtol: The relative tolerance of a step.
            atol: The absolute tolerance, as a fraction of each variable's own scale.
            workers: By default one per core.

        A solve that fails gives NaN and a warning.
        """
        check_choice("method", method, METHODS)
        grid = as_numbers("times", times)
        if not len(grid) or not np.all(grid >= 0):
            raise InputError(f"times must be one or more numbers from 0 up, not {grid}.")
        formulas = one_or_several(outputs)
        if not formulas or not all(isinstance(formula, str) for formula in formulas):
            raise InputError(f"outputs must be one or more ids or formulas, not {outputs!r}.")
        rtol = None if rtol is None else check_positive("rtol", rtol)
        atol = None if atol is None else check_positive("atol", atol)
        inputs = _input_table({} if parameters is None else parameters, check_count("n", n))
        names = () if parameters is None else tuple(parameters.keys())
        engines = self._engines(names, formulas, rtol, atol)
        chosen, points = self._plan(engines, engine, method, grid.tobytes())
        root, is_random = seed_sequence(seed), method != "ode"

        values, status = np.empty((len(inputs), len(points))), np.empty(len(inputs), dtype=int)

        def solve(rows: slice) -> None:
            values[rows], status[rows], _ = chosen.solve(
                inputs[rows], points, rng=stream_of(root, rows) if is_random else None
            )

        size = None
        if is_random:  # each slice has one random stream
            max_rows = get_max_slice_rows(chosen.batch_size, len(points))
            size = min(max(max_rows, _MIN_RANDOM_ROWS), chosen.batch_size // 4)
        in_slices(solve, len(inputs), workers, size, chosen.batch_size, len(points))
        if isinstance(chosen, StochasticEngine) and Status.NEGATIVE_PROPENSITY in status:
            raise chosen.negative_rate()
        if status.any():
            causes = ", ".join(
                f"{count} {cause}" for cause, count in count_failures(status).items()
            )
            warnings.warn(f"Some solves failed and gave NaN: {causes}.", stacklevel=2)
        return values.reshape(len(inputs), len(grid), len(formulas))

    def _build_engines(
        self,
        inputs: tuple[str, ...],
        outputs: tuple[str, ...],
        rtol: float | None,
        atol: float | None,
    ) -> Engines:
        return Engines(System(self.equations, inputs, outputs), rtol, atol)

    @staticmethod
    def _choose_engine(
        engines: Engines, name: str, method: str, times: bytes
    ) -> tuple[Engine, Points]:
        points = Points.grid(np.frombuffer(times), len(engines.system.outputs))
        case = Case(np.full(len(engines.system.inputs), np.nan), points)
        return engines.choose(name, [case], method).engine, points


def load_model(source: Any) -> Model:
    """Load a path, SBML or Antimony text, a libSBML document, or a RoadRunner instance.

    A path is that of an SBML file, an Antimony file or a COMBINE archive (.omex).
    The edits made to a RoadRunner or Tellurium instance are kept, and the end state of its last
    simulation is not. The source is never changed.
    """
    if isinstance(source, Model):
        return source
    return Model(read_instance(source) if is_instance(source) else read_equations(source))


def seed_sequence(seed: int | None) -> np.random.SeedSequence:
    return np.random.SeedSequence(optional_seed(seed))


def stream_of(root: np.random.SeedSequence, rows: slice) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(root.entropy, spawn_key=(rows.start,)))


def _input_table(parameters: Mapping[str, ArrayLike], n: int) -> np.ndarray:
    if not hasattr(parameters, "items"):
        raise InputError(f"parameters must map ids to values, such as {{'k': 2}}: {parameters!r}.")
    columns = {name: as_numbers(f"parameter {name!r}", v) for name, v in parameters.items()}
    lengths = {len(column) for column in columns.values()} - {1} | {n} - {1}
    if len(lengths) > 1:
        found = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise InputError(f"Parameter arrays must have one length, but n is {n} and {found}.")
    table = np.empty((lengths.pop() if lengths else 1, len(columns)))
    for j, column in enumerate(columns.values()):
        table[:, j] = column
    return table
