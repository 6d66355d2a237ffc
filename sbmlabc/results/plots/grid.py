"""Figures of equal panels, and axes that stay legible.

All margins are fixed in inches. That takes half the time of a layout engine, and lets the report
cut a figure into its panels. No text is taken for mathematics, since names come from users' files.
"""

import io
import textwrap
from collections.abc import Iterator, Sequence
from math import ceil, floor, log10, sqrt
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

from ...errors import InputError, check_choice, check_names
from ..result import Result, check_result

COLOUR, SECOND_COLOUR = "#1f6fb2", "#c8621b"
MOST_PANELS = 120
_LEGEND_ROW, _CHARACTERS_PER_INCH = 0.24, 13


class Picture(Figure):
    """A figure that a notebook shows even if pyplot has never been used.

    Attributes:
        tiles: Each panel's name and box (left, top, right, bottom), in inches from the top left.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.tiles: list[tuple[str, tuple[float, float, float, float]]] = []

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


class Grid:
    """So many panels of one size, under a legend of these names."""

    def __init__(
        self, n: int, width: float = 3.6, height: float = 2.7, legend: list[str] | None = None
    ) -> None:
        self._across = n if n < 4 else min(ceil(sqrt(n * height / width * 1.3)), 6)
        self._size = (width, height) if n > 1 else (1.5 * width, 1.35 * height)
        across = self._across * self._size[0]
        widest = max(map(len, legend or [""]))
        self._columns = max(1, int(across / (0.65 + min(widest, 40) / _CHARACTERS_PER_INCH)))
        self._top = _LEGEND_ROW * ceil(len(legend or []) / self._columns) + 0.1 * bool(legend)
        self.figure = Picture(figsize=(across, self._top + ceil(n / self._across) * self._size[1]))

    def add(self, title: str = "", x: str = "", y: str = "", left: float = 0.85) -> Any:
        (width, height), whole = self._size, self.figure.get_size_inches()
        row, column = divmod(len(self.figure.tiles), self._across)
        box = column * width, self._top + row * height
        self.figure.tiles.append(
            (", ".join(filter(None, (title, y or x))), (*box, box[0] + width, box[1] + height))
        )
        above, below = 0.42 if title else 0.22, 0.55 if x else 0.35
        corner = np.array([box[0] + left, whole[1] - box[1] - height + below]) / whole
        size = np.array([width - left - 0.25, height - above - below]) / whole
        axes = self.figure.add_axes((*corner, *size))
        axes.set_title(fitted(title, width - 0.9), fontsize=9, y=1, pad=4, parse_math=False)
        axes.set_xlabel(fitted(x, width - 0.7, 1), fontsize=9, parse_math=False)
        axes.set_ylabel(fitted(y, height - 0.5), fontsize=9, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        set_scale(axes.xaxis, False)
        set_scale(axes.yaxis, False)
        return axes

    def finish(self) -> Picture:
        """Add the legend of all the panels' labels."""
        pairs = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in self.figure.axes)
        entries = {label.removeprefix(" "): handle for each in pairs for handle, label in each}
        if self._top and entries:
            labels = [fitted(each, 40 / _CHARACTERS_PER_INCH, 1) for each in entries]
            style: dict[str, Any] = {"frameon": False, "fontsize": 9, "borderaxespad": 0.2}
            legend = self.figure.legend(
                entries.values(),
                ["."] * len(labels),
                loc="upper center",
                ncols=self._columns,
                **style,
            )
            for text, label in zip(legend.get_texts(), labels, strict=True):
                text.set(text=label, parse_math=False)
        return self.figure


def as_label(name: str) -> str:
    """A legend would leave out a name that begins with an underscore."""
    return f" {name}"


def fitted(text: str, inches: float, lines: int = 2) -> str:
    """Wrap a text to this width. If it is too long for that, cut out its middle."""
    if lines == 2 and text.count("\n") == 1:
        return "\n".join(fitted(each, inches, 1) for each in text.split("\n"))
    width, text = max(int(inches * _CHARACTERS_PER_INCH), 6), " ".join(text.split())
    if len(wrapped := textwrap.wrap(text, width)) <= lines:
        return "\n".join(wrapped)
    if lines > 1:
        return f"{wrapped[0]}\n{fitted(' '.join(wrapped[1:]), inches, lines - 1)}"
    return text[: width // 2] + "\N{HORIZONTAL ELLIPSIS}" + text[1 - (width + 1) // 2 :]


class _Ticks(Locator):
    """A few round values: powers of ten if a logarithmic axis spans enough of them."""

    def __init__(self, is_log: bool, most: int) -> None:
        self._is_log, self._most = is_log, most

    def __call__(self) -> Any:
        assert self.axis
        low, high = sorted(self.axis.get_view_interval())
        ticks: Any = []
        for found in self._candidates(low, high):
            ticks = [each for each in found if low <= each <= high]
            if 2 <= len(ticks) <= self._most + 1:
                break
        return ticks

    def _candidates(self, low: float, high: float) -> Iterator[Any]:
        if self._is_log and low > 0 and high > 4 * low:
            first, last = floor(log10(low)), ceil(log10(high))
            step = max(ceil((last - first - 1) / self._most), 1)
            for factors in ([1], [1, 3], [1, 2, 5]):
                powers = range(first - first % step, last + 1, step)
                yield [factor * 10.0**power for power in powers for factor in factors]
        for bins in (self._most + 1, self._most, self._most + 3):
            yield MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(low, high)


def set_scale(axis: Any, is_log: bool, most: int = 4) -> None:
    if is_log:
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    axis.set_major_locator(_Ticks(is_log, most))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    axis.set_tick_params(labelsize=8)


def number(value: float) -> str:
    if value and not 1e-3 <= abs(value) < 1e5:
        digits, power = f"{value:.6e}".split("e")
        return f"{float(digits):g}e{int(power)}"
    return f"{value + 0.0:.7g}"


def spans_decades(values: np.ndarray) -> bool:
    """Tell whether a linear axis would squeeze half of these values into a corner."""
    values = values[np.isfinite(values)]
    return bool(len(values) > 2 and values.min() > 0 and np.median(values) < 0.02 * values.max())


def check_draws(result: Result) -> None:
    check_result(result)
    if not len(result.weights):
        raise InputError("There are no draws to plot. See the result's warnings.")


def chosen_parameters(result: Result, parameters: Sequence[str] | None) -> Sequence[str]:
    """Return those that a plot is asked for, or else all."""
    names = list(result.samples)
    chosen = names if parameters is None else check_names("parameters", parameters)
    for name in chosen:
        check_choice("parameter", name, names)
    return chosen
