from dataclasses import replace
from html.parser import HTMLParser
from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import sbmlabc as abc

pytestmark = pytest.mark.filterwarnings("ignore::sbmlabc.errors.FitWarning")

NAME = '<script>alert("x")</script> $\\broken{$ & \'_'
DATA = abc.Experiment([1, 2, 3, 4], {"y": [2.1, 3.9, 6, 8.1]}, sd={"y": 0.1}, name=NAME)
PRIOR = abc.Prior(a=abc.LogUniform(0.1, 10), b=abc.LogUniform(0.1, 10), idle=abc.Normal(0, 1))
MODEL = "y := a * b * time; a = 1; b = 1; idle = 1"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        assert not any(name.startswith("on") for name, _ in attributes)

    def handle_data(self, data):
        self.text += f"{data} "


def page_of(result, tmp_path):
    result.report(tmp_path / "report.html")
    return Page((tmp_path / "report.html").read_text(encoding="utf-8"))


def test_the_report_is_whole_and_names_stay_text(tmp_path):
    objective = abc.make_objective(MODEL, DATA, PRIOR.names)
    abc.abc_smc(objective, PRIOR, seed=77, checkpoint=tmp_path / "run.nc")
    page = page_of(result := abc.load_result(tmp_path / "run.nc"), tmp_path)
    assert NAME in page.text and "script" not in page.tags | Page(objective._repr_html_()).tags
    assert len(page.links) > 10 and all(k.startswith(("#", "data:image/png")) for k in page.links)
    expected = ["Take care", "No effect on the fit idle", "combination a * b", "seed 77"]
    expected += [f"numpy {np.__version__}", f"{result.summary().loc['a', 'median']:.4g}"]
    assert [each for each in expected if each not in page.text] == []


@pytest.mark.parametrize(
    ("sampler", "options", "verdict"),
    [
        (abc.abc_mcmc, {}, "passed its checks"),
        (abc.tempered_smc, {}, "passed its checks"),
        (abc.abc_smc, {"max_simulations": 3000}, "with a larger budget"),
        (abc.abc_smc, {"epsilon": 30}, "intervals are wider than the noise"),
    ],
)
def test_the_verdict(tmp_path, sampler, options, verdict):
    prior = abc.Prior(a=PRIOR.marginals["a"])
    result = sampler(abc.make_objective(MODEL, DATA, ["a"]), prior, seed=1, **options)
    assert verdict in page_of(result, tmp_path).text


@pytest.mark.parametrize(
    ("values", "sd", "finding"),
    [
        ([100, 90, 120, 95, 110], None, "worse than a flat line"),
        ([1, 3, 2, 5, 4], {"y": 0.1}, "misses"),
    ],
)
def test_a_bad_fit_is_not_called_good(tmp_path, values, sd, finding):
    objective = abc.make_objective(
        MODEL, abc.Experiment([1, 2, 3, 4, 5], {"y": values}, sd=sd), ["a"]
    )
    result = abc.abc_smc(objective, abc.Prior(a=abc.Normal(1, 0.1)), epsilon=1e3, seed=1)
    text = page_of(result, tmp_path).text
    assert not result.warnings and "Take care" in text and finding in text


def test_a_tight_interval_keeps_its_digits():
    result = abc.abc_smc(
        lambda t: 0 * t[:, 0], abc.Prior(k=abc.Normal(1000, 0.01)), epsilon=1, seed=1
    )
    assert "999.98" in repr(result) and "1000.0" in result._repr_html_()


def test_tables_for_notebooks_keep_names_as_text():
    prior = abc.Prior(**{NAME: abc.Normal(0, 1, low=-2)})
    result = abc.abc_smc(lambda theta: abs(theta[:, 0]), prior, epsilon=1, seed=1)
    rivals = abc.compare_models({NAME: result, "other": result})
    for each in (prior, result, rivals):
        assert NAME in (page := Page(each._repr_html_())).text and "script" not in page.tags
    assert "normal(0, 1, low=-2)" in prior._repr_html_()
    assert [each.get_width() for each in rivals.plot().axes[0].patches] == [0.5, 0.5]


def test_the_prior_is_drawn_on_the_scale_of_the_posterior():
    prior = abc.Prior(k=abc.LogNormal(100, 2))
    result = abc.abc_smc(lambda t: 0 * t[:, 0], prior, epsilon=1, n_particles=20_000, seed=1)
    (axes,) = abc.plot_corner(result).axes
    heights, edges, _ = axes.patches[0].get_data()
    drawn = np.interp(np.sqrt(edges[1:] * edges[:-1]), *axes.lines[0].get_data())
    assert np.abs(drawn - heights).max() < 0.1 * heights.max()


@pytest.fixture(scope="module")
def large():
    names = [f"rate_constant_{i}" for i in range(27)]
    terms = " + ".join(f"{name} * sin({i + 1} * dose * time)" for i, name in enumerate(names))
    model = f"signal := {terms}; dose = 1; " + "; ".join(f"{name} = 1" for name in names)
    design = {
        "experiment": [f"a long name for the dose {i}" for i in range(18)],
        "dose": np.arange(18) / 9,
    }
    table = abc.simulate_data(model, [1, 2, 3], "signal", conditions=design, noise=1, seed=1)
    objective = abc.make_objective(model, abc.read_experiments(table, design), names)
    prior = abc.Prior(**dict.fromkeys(names, abc.LogNormal(1, 0.5)))
    result = abc.abc_smc(objective, prior, epsilon=np.inf, seed=1)
    chains = abc.abc_mcmc(objective, prior, epsilon=1e3, n_draws=400, n_warmup=0, seed=1)
    return replace(result, chain=np.arange(len(result.weights)) % 4, convergence=chains.convergence)


@pytest.mark.parametrize(
    "plot", ["corner", "fit", "generations", "traces", "spectrum", "sensitivities"]
)
def test_no_text_overlaps_or_is_cut_with_27_parameters_and_18_experiments(large, plot):
    figure = getattr(abc, f"plot_{plot}")(large)
    (canvas := FigureCanvasAgg(figure)).draw()
    texts = [each for legend in figure.legends for each in legend.get_texts()]
    for axes in figure.axes:
        texts += [axes.title, axes.xaxis.label, axes.yaxis.label]
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            ticks = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
            texts += [label for place, label in ticks if low <= place <= high]
    texts = [each for each in texts if each.get_text()]
    boxes = [each.get_window_extent(canvas.get_renderer()) for each in texts]
    assert len(boxes) > 5 and min(each.get_fontsize() for each in texts) >= 8
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_a_log_stays_quiet(capfd):
    abc.abc_smc(lambda theta: abs(theta[:, 0]), PRIOR, epsilon=np.inf, seed=1)
    assert capfd.readouterr() == ("", "")
