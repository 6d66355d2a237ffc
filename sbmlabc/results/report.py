"""One HTML page on a fit. It loads nothing and runs nothing, and users' names stay text."""

import io
import warnings
from base64 import b64encode
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from ..display import facts_html, table_html
from ..priors.text import describe_marginal
from .fit_checks import fit_checks
from .modes import summarize_modes
from .objectives import objectives_of
from .plots.corner import plot_corner
from .plots.course import plot_generations, plot_traces
from .plots.fit import plot_fit
from .plots.grid import Picture, check_draws
from .plots.information import plot_spectrum
from .result import Result
from .trust_checks import Check, has_arrived, trust_checks
from .widths import narrowing

_DPI, _CSS_DPI = 120, 100
_HARDLY_NARROWED = 0.7  # an interval's width over the prior's
_MOST_TRACES = 12
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Drawn:
    """A figure as pixels."""

    def __init__(self, figure: Picture) -> None:
        figure.set_dpi(_DPI)
        with warnings.catch_warnings():  # the page's own text has the names whole
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            (canvas := FigureCanvasAgg(figure)).draw()
        self._image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        self._tiles = figure.tiles

    def png(self) -> bytes:
        return _png(self._image)

    def html(self, meaning: str) -> str:
        """Panels are cut apart, so that they flow into a page of any width."""
        if not self._tiles:
            return f'<div class="wide">{_img(self._image, meaning)}</div>'
        parts = (_img(self._crop(box), f"{meaning}: {name}") for name, box in self._tiles)
        return f'<div class="tiles">{"".join(parts)}</div>'

    def _crop(self, box: tuple[float, ...]) -> Any:
        pixels: Any = np.minimum(np.round(_DPI * np.array(box)), 2 * self._image.size)
        return self._image.crop(tuple(pixels))


def _png(image: Any) -> bytes:
    image.save(buffer := io.BytesIO(), "png", compress_level=4)
    return buffer.getvalue()


def _img(image: Any, meaning: str) -> str:
    data = b64encode(_png(image)).decode()
    width, height = (round(each * _CSS_DPI / _DPI) for each in image.size)
    return (
        f'<img alt="{escape(meaning)}" width="{width}" height="{height}" style="--least:'
        f'{round(0.7 * width) * (width > 900)}px" src="data:image/png;base64,{data}">'
    )


class Report:
    """`corner` and `fit` are its main pictures. There is no fit without a model's objective."""

    def __init__(self, result: Result, objective: Any = None, command: str | None = None) -> None:
        check_draws(result)
        self._result, self._command = result, command
        self._objectives = objectives_of(result, objective, required=False)
        self._checks = trust_checks(result) + fit_checks(result, self._objectives)
        self._mode_masses, self._mode_medians = summarize_modes(result)
        if len(self._mode_masses) > 1:
            finding = f"The sample has {len(self._mode_masses)} separate modes."
            self._checks.append(Check(None, finding, "See their table under Estimates."))
        self.corner = Drawn(plot_corner(result))
        self.fit = Drawn(plot_fit(result, self._objectives)) if self._objectives else None

    def html(self) -> str:
        sections = {
            "What was fitted": self._problem(),
            "Estimates": self._estimates(),
            "The fit": self._fit(),
            "What the data leave undetermined": self._undetermined(),
            "Whether to trust the run": self._trust(),
            "How to repeat it": self._repeat(),
        }
        models = dict.fromkeys(each.model.id for each in self._objectives)
        title = escape(f"Fit of {', '.join(name.strip('_') for name in models) or 'a function'}")
        links = (f'<a href="#s{i}">{name}</a>' for i, name in enumerate(sections))
        body = (f'<h2 id="s{i}">{k}</h2>\n{text}\n' for i, (k, text) in enumerate(sections.items()))
        style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
        return (
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
            f"<title>{title}</title>\n<style>\n{style}</style>\n</head>\n<body>\n<main>\n"
            f"<h1>{title}</h1>\n{self._verdict()}\n<nav>{''.join(links)}</nav>\n"
            f"{''.join(body)}</main>\n</body>\n</html>\n"
        )

    def _verdict(self) -> str:
        failed = [each for each in self._checks if not each.passed and each.passed is not None]
        if not failed:
            remarks = " ".join(each.finding for each in self._checks if each.passed is None)
            return (
                f'<p class="verdict good"><b>The run passed its checks.</b> {escape(remarks)}</p>'
            )
        return (
            f'<p class="verdict"><b>Take care with these estimates.</b> '
            f'{escape(failed[0].finding)} <a href="#s4">See all the checks, and what to do.</a></p>'
        )

    def _problem(self) -> str:
        result, facts = self._result, []
        for own in self._objectives:
            model = own.model
            facts.append(("Model", f"{model.id}, with {len(model.species)} species"))
            facts.append(
                ("Simulated as", f"{own.options['method'].upper()}, on the {own.engine} engine")
            )
            if not result.is_exact:
                distance = own.options["distance"]
                facts.append(("Distance", distance if isinstance(distance, str) else "a function"))
            if noise := own.noise.texts:
                facts.append(
                    (
                        "Noise",
                        ", ".join(noise[:8]) + f" and {len(noise) - 8} more" * (len(noise) > 8),
                    )
                )
        rule = "the exact posterior under the noise model" if result.is_exact else "ABC"
        if result.is_exact and any(each.noise.inferred for each in self._objectives):
            rule = "the exact posterior, with the unknown noise inferred from the data"
        if not result.is_exact and result.epsilon < np.inf:
            rule = f"ABC: all parameters within a distance of {result.epsilon:.6g} from the data"
        tables = [each.table() for each in self._objectives]
        table = _wide(table_html(pd.concat(tables))) if tables else ""
        if listings := [each.columns for each in self._objectives if len(each.columns)]:
            table += _p("The tables were read as follows.") + _wide(table_html(pd.concat(listings)))
        return facts_html(dict.fromkeys([*facts, ("Posterior", rule)])) + table

    def _estimates(self) -> str:
        result = self._result
        table = result.summary().rename_axis("parameter")
        table = table[["median", "5%", "95%", "mean", "sd"]].assign(
            **{"best fit": result.best}, note=table.get("note", "")
        )
        if result.prior:
            table["prior"] = [describe_marginal(each) for each in result.prior.marginals.values()]
        return (
            _p(
                "90 % of the posterior lies between the columns 5% and 95%. "
                "Values are in the model's own units."
            )
            + _wide(
                table_html(
                    table if table["note"].any() else table.drop(columns="note"), result.digits
                )
            )
            + self._render_modes()
            + _p("The posterior is blue, and the prior is the dashed line.")
            + self.corner.html("The posterior")
        )

    def _render_modes(self) -> str:
        masses = self._mode_masses
        if len(masses) == 1:
            return ""
        table = self._mode_medians.T.rename_axis("parameter")
        table.columns = [f"mode {i} ({100 * mass:.3g} %)" for i, mass in enumerate(masses, 1)]
        text = (
            f"The sample has {len(masses)} separate modes, so the means and intervals above mix "
            "distinct solutions. This table gives the posterior mass of each mode and its medians."
        )
        return _p(text) + _wide(table_html(table, self._result.digits))

    def _fit(self) -> str:
        if not self.fit:
            return _p("The objective is a Python function, whose data are unknown.")
        text = (
            "The dots are the data. The line and the band are the median and the 90 % interval of "
            "the model's output. Pale bars, if there are any, add the noise of a measurement."
        )
        return _p(text) + self.fit.html("The fit")

    def _undetermined(self) -> str:
        result = self._result
        if not has_arrived(result):
            return _p("The run has not reached its goal, so its draws cannot tell.")
        found, widths = result.identifiability, narrowing(result)
        lists = {
            "No effect on the fit": result.no_effect,
            "Limited mainly by the prior": found.unconstrained if found else [],
            "Determined only in combination": found.combinations if found else [],
            "Hardly narrower than the prior": list(widths.index[widths > _HARDLY_NARROWED]),
        }
        facts = [(what, ", ".join(names)) for what, names in lists.items() if names]
        text = (
            "These estimates depend on their priors. To pin them down, measure other outputs or "
            "conditions, or fix some of them from the literature. If a threshold was given, "
            "a lower one may do too."
            if facts
            else f"The data narrow every parameter, to at most {max(widths.max(), 0.01):.0%} "
            "of its prior's width."
        )
        page = facts_html(facts) + _p(text if facts or result.prior else "The prior is unknown.")
        if found:
            page += _p(
                "Each dot is a direction in which the parameters can move together. Below the "
                "dashed line, the data say less about it than the prior. The column under it "
                "shows the parameters that take part."
            )
            page += Drawn(plot_spectrum(result)).html("The spectrum of the Fisher information")
        return page

    def _trust(self) -> str:
        result, items = self._result, []
        for passed, finding, advice in self._checks:
            mark = '<li class="good"><b>\N{CHECK MARK}</b>' if passed else "<li><b>\N{BALLOT X}</b>"
            mark = "<li><b>!</b>" if passed is None else mark
            items.append(f"{mark}{escape(finding if passed else f'{finding} {advice}')}</li>")
        page = f'<ul class="checks">{"".join(items)}</ul>'
        page += _p(
            "No check shows that the model or the priors are right, so look at the fit too. A run "
            "with another seed should give the same intervals."
        )
        page += facts_html(each for each in result.facts() if each[0] not in ("Warning", "Data"))
        if result.convergence is not None:
            worst = result.convergence["r_hat"].sort_values(ascending=False).index[:_MOST_TRACES]
            page += Drawn(plot_traces(result, list(worst))).html("The chains")
        elif len(result.generations):
            page += Drawn(plot_generations(result)).html("The generations")
        return page

    def _repeat(self) -> str:
        result = self._result
        settings = [
            (name, str(value)) for name, value in result.settings.items() if value is not None
        ]
        versions = ", ".join(f"{name} {number}" for name, number in result.versions.items())
        return (
            _p("The same files, seed and versions give the same draws, on any number of workers.")
            + (f"<pre>{escape(self._command)}</pre>" if self._command else "")
            + facts_html([("seed", str(result.seed)), *settings, ("versions", versions)])
        )


def _p(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _wide(html: str) -> str:
    return f'<div class="wide">{html}</div>'
