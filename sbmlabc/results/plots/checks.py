"""Pictures of what rests on many fits: rival models, and calibration."""

from typing import Any

import numpy as np
import pandas as pd

from .grid import COLOUR, Grid, Picture, fitted, set_scale


def plot_probabilities(table: pd.DataFrame) -> Picture:
    """Plot each model's posterior probability with two standard errors, and its prior one."""
    labels = [fitted(str(name), 2.6) for name in table.index]
    left, height = (
        0.3 + max(len(line) for each in labels for line in each.split("\n")) / 14,
        0.4 * len(table),
    )
    whole = np.array([left + 4.6, height + 1.0])
    figure = Picture(figsize=tuple(whole))
    axes = figure.add_axes(tuple(np.array([left, 0.55, 3.8, height]) / np.tile(whole, 2)))
    places, shares = np.arange(len(table)), table["probability"]
    axes.barh(
        places, shares, 0.6, xerr=2 * table["probability_error"], color=COLOUR, label="posterior"
    )
    axes.plot(table["prior"], places, "D", color="k", mfc="w", ms=5, label="prior")
    for place, share in enumerate(shares):
        axes.text(1.03, place, f"{share:.3g}", va="center", fontsize=9)
    axes.set_yticks(places, labels, parse_math=False, fontsize=9)
    axes.set(xlim=(0, 1), ylim=(len(table) - 0.5, -0.5), xlabel="probability")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="upper right", ncols=2, frameon=False, fontsize=9)
    return figure


def plot_calibration(check: Any) -> Picture:
    from scipy.stats import binom

    (n, d), verdicts, levels = check.ranks.shape, check.summary()["verdict"], np.linspace(0, 1, 51)
    grid = Grid(d + 1, 2.8, 2.3, ["95 % by chance"])
    chance: dict[str, Any] = {"color": "0.85", "lw": 0, "zorder": 0, "label": "95 % by chance"}
    axes = grid.add(
        "coverage of each parameter", "level of the interval", "share with the truth", 0.7
    )
    axes.fill_between(levels, *(each / n for each in binom.interval(0.95, n, levels)), **chance)
    axes.plot(
        levels,
        [check.coverage(each) for each in levels],
        color=COLOUR,
        lw=1,
        alpha=max(0.3, 1 / d**0.5),
    )
    bins = int(np.clip(n // 10, 3, 20))
    for name, ranks in check.ranks.items():
        axes = grid.add(f"{name}\n{verdicts[name]}", "rank of the truth", "fits", 0.7)
        axes.fill_between([0, 1], *binom.interval(0.95, n, 1 / bins), **chance)
        axes.stairs(*np.histogram(ranks.clip(0, 1), bins, (0, 1)), color=COLOUR, lw=1.5)
        set_scale(axes.yaxis, False, 3)
        axes.set_ylim(bottom=0)
    return grid.finish()
