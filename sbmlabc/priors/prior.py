"""The joint prior of independent parameters."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, check_count, check_theta
from ..rounds import Round
from .marginals import BuiltIn, Density, Marginal, as_marginal

if TYPE_CHECKING:
    import pandas as pd

_FEW_ROWS = 2000  # for which calls cost more than arithmetic


class Prior:
    """Independent priors by name, as in `Prior(k=Uniform(0, 1))`, in the model's own units."""

    rounds: tuple[Round, ...] = ()  # the data behind it, if it was made from a posterior

    def __init__(self, /, **marginals: Any) -> None:
        if not marginals:
            raise InputError("A prior needs at least one parameter, as in Prior(k=Uniform(0, 1)).")
        self.marginals: dict[str, Marginal] = {}
        for name, value in marginals.items():
            try:
                self.marginals[name] = as_marginal(value)
            except InputError as error:
                raise InputError(f"The prior of {name!r} is not valid. {error}") from None

    def __repr__(self) -> str:
        return f"Prior({', '.join(f'{name}={each!r}' for name, each in self.marginals.items())})"

    def _repr_html_(self) -> str:
        from ..display import in_notebook

        return in_notebook("Prior", self.table())

    def table(self) -> "pd.DataFrame":  # noqa: UP037
        """Return each parameter's distribution, its bounds, and its scale in samplers and plots."""
        import pandas as pd

        from .text import describe_marginal

        texts = {name: describe_marginal(each) for name, each in self.marginals.items()}
        texts |= dict.fromkeys(self.fitted, "from earlier data")
        (low, high), scale = self.bounds, np.where(self.log_scale, "logarithmic", "linear")
        columns = {"prior": list(texts.values()), "low": low, "high": high, "scale": scale}
        return pd.DataFrame(columns, pd.Index(self.names, name="parameter"))

    @property
    def names(self) -> list[str]:
        return list(self.marginals)

    @property
    def fitted(self) -> list[str]:
        """The parameters of which earlier data have told something."""
        return []

    @property
    def log_scale(self) -> np.ndarray:
        """For each parameter, whether samplers and plots work with its logarithm."""
        return np.array([marginal.log_scale for marginal in self.marginals.values()])

    @property
    def bounds(self) -> np.ndarray:
        """The lowest and the highest value of each parameter (2, d), which may be infinite."""
        return np.array([(each.low, each.high) for each in self.marginals.values()], float).T

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """Return draws (n, d)."""
        rng, n = np.random.default_rng(seed), check_count("n", n, least=0)
        return np.column_stack([marginal.sample(rng, n) for marginal in self.marginals.values()])

    def logpdf(self, theta: ArrayLike) -> np.ndarray:
        """Return the log density (n,) at each row of `theta` (n, d)."""
        columns, marginals = check_theta(theta, self.names).T, list(self.marginals.values())
        are_built_in = all(getattr(type(k), "logpdf", None) is BuiltIn.logpdf for k in marginals)
        if are_built_in and columns.shape[1] <= _FEW_ROWS:
            return (
                _together(tuple[Any, ...](marginals)).log(np.ascontiguousarray(columns)).sum(axis=0)
            )
        return np.sum([each.logpdf(x) for each, x in zip(marginals, columns, strict=True)], axis=0)


@lru_cache(maxsize=16)
def _together(marginals: tuple[BuiltIn, ...]) -> Density:
    return Density(*np.array([each.density for each in marginals], float).T[:, :, None])


def check_prior(prior: Any) -> None:
    if not isinstance(prior, Prior):
        raise InputError(f"prior must be like Prior(k=Uniform(0, 1)), not {prior!r}.")
