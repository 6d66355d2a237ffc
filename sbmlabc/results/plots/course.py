"""How a run went: its generations, or its chains."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from ...errors import InputError
from ..draws import rows_of_chains
from ..result import Result
from .grid import COLOUR, Grid, Picture, check_draws, chosen_parameters, set_scale

_MOST_CHAINS, _MOST_STEPS = 6, 400
_PANELS = {
    "epsilon": "threshold",
    "power": "power of the likelihood",
    "acceptance": "share accepted",
    "simulations": "simulations",
}


def plot_generations(result: Result) -> Picture:
    """Plot the threshold or power, the acceptance and the simulations of each generation."""
    check_draws(result)
    table = result.generations
    if table.empty:
        raise InputError("The result has no generations. For Markov chains, use plot_traces.")
    shown = [name for name in _PANELS if name in table]
    grid = Grid(len(shown), 3.2, 2.4)
    for name in shown:
        is_cost = name == "epsilon" and result.is_exact
        label = "threshold on -log likelihood" if is_cost else _PANELS[name]
        axes, values = grid.add("", "generation", label), table[name].to_numpy(float)
        positive = values[(values > 0) & (values < np.inf)]
        axes.plot(table.index, np.where(values < np.inf, values, np.nan), "o-", ms=3, color=COLOUR)
        is_all = len(positive) == np.isfinite(values).sum() or name == "power"
        set_scale(
            axes.yaxis, bool(is_all and len(positive) and positive.max() > 20 * positive.min())
        )
        axes.set_xlim(-0.5, len(table) - 0.5)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        if axes.get_yscale() == "linear" and name != "epsilon":
            axes.set_ylim(bottom=0)
    return grid.finish()


def plot_traces(result: Result, parameters: Sequence[str] | None = None) -> Picture:
    """Plot each parameter along six chains: those whose means are highest, lowest and between."""
    check_draws(result)
    if result.chain is None or result.convergence is None:
        raise InputError("The result is not from abc_mcmc. For its course, use plot_generations.")
    names, chains = chosen_parameters(result, parameters), rows_of_chains(result)
    grid = Grid(len(names), 3.4, 2.0)
    picks = np.unique(np.linspace(0, len(chains) - 1, _MOST_CHAINS).round().astype(int))
    for name in names:
        values, (r_hat, ess) = result.samples[name].to_numpy(), result.convergence.loc[name]
        axes = grid.add(f"{name}\nR-hat {r_hat:.3f}, ESS {ess:,.0f}", "draw", left=0.65)
        for i in np.argsort([values[rows].mean() for rows in chains])[picks]:
            steps = np.arange(0, len(chains[i]), len(chains[i]) // _MOST_STEPS + 1)
            axes.plot(steps, values[chains[i][steps]], ".-"[len(steps) > 1], lw=0.6, alpha=0.7)
        set_scale(axes.yaxis, name in result.log_scale, 3)
    return grid.finish()
