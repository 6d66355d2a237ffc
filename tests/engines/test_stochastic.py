import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sbmlabc as abc
from sbmlabc.codegen import jit
from sbmlabc.codegen.expr import ONE
from sbmlabc.codegen.program import Program
from sbmlabc.engines.base import Points
from sbmlabc.engines.native.stochastic import MOST_STEPS, StochasticEngine
from sbmlabc.engines.native.streams import Streams
from sbmlabc.model.channels import channels
from sbmlabc.model.system import System

N = 20_000
LAWS = {
    "birth and death": ("-> X; 10; X -> ; 0.5 * X", 2, stats.poisson(20 * (1 - np.exp(-1)))),
    "a reversible reaction": ("X -> Y; X - Y; X = 100", 10, stats.binom(100, 0.5)),
    "a reversible rule": ("X -> Y; v; v := (3 * X - Y) / 2; X = 40", 10, stats.binom(40, 0.25)),
    "one channel": ("-> X; 0.5 * (30 - X)", 2, stats.binom(30, 1 - np.exp(-1))),
    "a source switched on": ("-> X; k; k = 0; at time >= 5: k = 10", 10, stats.poisson(50)),
    "a source in steps": ("-> X; piecewise(10, 1 < time < 2, 1)", 3, stats.poisson(12)),
    "a staircase": ("-> X; floor(time)", 4, stats.poisson(6)),
    "a delayed event": ("-> X; k; k = 4; at 2 after time > 1: k = 0", 9, stats.poisson(12)),
    "a volume": (
        "compartment V = 4; species X in V = 5; X -> ; V * X",
        1,
        stats.binom(20, np.exp(-1)),
    ),
    "a count that is nearly whole": (
        "X -> ; X; X = 24.999999999999996",
        1,
        stats.binom(25, 1 / np.e),
    ),
    "consumption at a constant rate": ("-> X; 1; X -> ; 2", 60, stats.geom(0.5, loc=-1)),
    "rates of minus zero": ("2 A -> X; A * (A - 1) / 2; A = 4", 50, stats.randint(2, 3)),
    "a source of minus zero": ("-> X; -k * (X - 3); k = 1", 50, stats.randint(3, 4)),
    "a rate of 0 / 0": ("X + Y -> ; X * Y / (X + Y); X = 3; Y = 3", 99, stats.randint(0, 1)),
    "a catalyst": ("M -> M + X; 10 * M * (1 - f); M = 1; f = 0.9", 10, stats.poisson(10)),
    "half a count": ("X -> ; 0; X = 5; at time > 1: X = X / 2", 2, stats.binom(1, 0.5, loc=2)),
    "an event on a count": (
        "-> Y; 2; -> X; k; k = 1; at Y >= 3: k = 0",
        50,
        stats.nbinom(3, 2 / 3),
    ),
}


def draw(text, time, method="ssa", output="amount(X)", **options):
    options = {"n": N, "seed": 1} | options
    return abc.load_model(text).simulate([time], output, method=method, **options)[:, 0, 0]


@pytest.mark.parametrize("case", LAWS)
def test_counts_follow_their_exact_law(compiled_engine, case):
    text, time, law = LAWS[case]
    counts = draw(text, time, engine=compiled_engine)
    levels = np.arange(-1, counts.max() + 1)
    assert np.all(counts % 1 == 0)
    assert np.abs((counts[:, None] <= levels).mean(axis=0) - law.cdf(levels)).max() < 1.8 / N**0.5


def test_a_burst_size_that_is_not_whole_keeps_its_mean():
    counts = draw("G -> b X; G; G = 1; b = 1", 50, parameters={"b": 2.3})
    assert set(counts) == {2, 3} and counts.mean() == pytest.approx(2.3, abs=0.015)


def test_a_trajectory_is_one_path():
    model = abc.load_model("-> X; 10; X -> ; 0.5 * X")
    x = model.simulate([21, 20], "X", method="ssa", n=N, seed=1)[:, :, 0]
    assert np.corrcoef(x.T)[0, 1] == pytest.approx(np.exp(-0.5), abs=0.02)


@pytest.mark.parametrize(
    ("reaction", "count"),
    [
        ("A -> B; 2 * A - B", 2),
        ("A -> B; -B * k + k * A", 2),
        ("A -> B; k * (A - B / 3) / (1 + A + B)", 2),
        ("2 A -> B; k * A * (A - 1) / 2 - B", 2),
        ("A + B -> 2 B; k * A * B - B^2", 2),
        ("$A -> B; k * A - B", 2),
        ("-> B; k * (9 - B)", 1),
        ("A -> ; k * A - 1", 1),
        ("B -> 2 B; k * B * (9 - B)", 1),
        ("A -> A + B; k * A * (9 - B)", 1),
        ("A -> B; k * A * (9 - B)", 1),
        ("2 A -> B; k * A * (A - 1)", 1),
        ("A -> B; k * A - k^2 * A", 1),
    ],
)
def test_only_a_forward_minus_a_backward_term_is_split(reaction, count):
    model = abc.load_model(f"species A = 1, B = 1; k = 1; {reaction}")
    assert len(channels(System(model.equations, [], ["B"]))) == count


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("J: -> X; exp(-time)", "rate of J varies with time"),
        ("-> X; y; y' = 1; y = 0", "y has a rate rule"),
        ("J: -> 0.5 X; 1", "J has a stoichiometry"),
        ("X -> ; X; X = 0.5", "X starts with an amount of 0.5"),
        ("J: -> X; 10.5 - X", r"\(of J\) became negative"),
        ("-> X; 1; at time > X + 1: X = 0", "trigger compares time"),
    ],
)
def test_what_cannot_be_right_is_refused_by_name(text, message):
    with pytest.raises(abc.UnsupportedError, match=message):
        draw(text, 20)


def test_roadrunner_and_steady_states_are_refused():
    with pytest.raises(abc.UnsupportedError, match="RoadRunner cannot run"):
        draw("-> X; 1", 1, engine="roadrunner")
    with pytest.raises(abc.UnsupportedError, match="never comes to rest"):
        draw("-> X; 1", np.inf)


def test_an_explosion_fails_and_leaves_the_others_alone(monkeypatch):
    monkeypatch.setitem(MOST_STEPS, "ssa", 10_000)
    with pytest.warns(UserWarning, match="1 too many steps"):
        counts = draw("X -> 2 X; k * X; X = 5; k = 0", 10, n=1, parameters={"k": [0, 9, 0]})
    assert_array_equal(counts, [5, np.nan, 5])


@pytest.mark.parametrize("method", ["ssa", "sde"])
def test_a_seed_fixes_each_simulation_whatever_the_workers_and_lanes(method):
    text = "-> X; k; X -> ; X; k = 100; at X > 90: X = X / 2"
    one, two, other = (
        draw(text, 3, method, n=3000, seed=seed, workers=workers)
        for seed, workers in ((1, 1), (1, 2), (2, 2))
    )
    assert_array_equal(one, two)
    assert_array_equal(one[:7], draw(text, 3, method, n=7))
    assert (
        abs(np.corrcoef(one, other)[0, 1]) < 0.08 > abs(np.corrcoef(one[1024:], one[:-1024])[0, 1])
    )
    engine = StochasticEngine(System(abc.load_model(text).equations, ["k"], ["X"]), method)
    first, second = (
        engine.solve(
            np.tile([[100], [k]], (40, 1)), Points.grid([3.0], 1), rng=np.random.default_rng(0)
        )
        for k in (1, 900)
    )
    assert_array_equal(first.values[::2], second.values[::2])


@given(st.lists(st.integers(1, 2**64 - 1), min_size=4, max_size=4))
def test_the_generator_is_xoshiro(words):
    p = Program(2, ["seed", "out"])
    streams = Streams(p)
    with p.each(ONE):
        streams.state.fill(p.buffers["seed"][i] for i in range(4))
        p.buffers["out"].fill(streams.uniforms(3, ONE))
    jit.get_host_backend().compile_program(p)(
        np.array(words, np.uint64).view(float), found := np.empty(3)
    )

    def rotate(x, k):
        return (x << k | x >> 64 - k) % 2**64

    for value in found:
        assert (
            value
            == ((rotate((words[0] + words[3]) % 2**64, 23) + words[0]) % 2**64 // 2**12 + 0.5)
            / 2**52
        )
        shifted = (words[1] << 17) % 2**64
        for i, j in ((2, 0), (3, 1), (1, 2), (0, 3)):
            words[i] ^= words[j]
        words[2:] = words[2] ^ shifted, rotate(words[3], 45)


@pytest.mark.parametrize(
    ("text", "time", "mean", "variance"),
    [
        ("-> X; 1e6; X -> ; X", 1, 1e6 * (1 - 1 / np.e), 1e6 * (1 - 1 / np.e)),
        ("-> X; 1e4; X -> ; 5 * X", 10, 2000, 2000),
        ("X -> Y; X - Y; X = 1e4", 8, 5000, 2500),
        ("-> X; 0.5 * (1e4 - X)", 2, 1e4 * (1 - 1 / np.e), 1e4 * (1 - 1 / np.e) / np.e),
        ("-> X; 1e3 * y; y' = -y; y = 1", 2, 1e3 * (1 - np.e**-2), 1e3 * (1 - np.e**-2)),
        ("-> X; k * time; k = 0; at time > 1: k = 500", 3, 2000, 2000),
    ],
)
def test_the_langevin_equation_has_the_exact_moments(compiled_engine, text, time, mean, variance):
    x = draw(text, time, "sde", engine=compiled_engine)
    assert abs(x.mean() - mean) < 4 * (variance / N) ** 0.5 + 1e-4 * mean
    assert_allclose(x.var(), variance, rtol=0.04)


def test_the_langevin_equation_keeps_totals_and_shows_no_negative_amount():
    assert_allclose(draw("X -> Y; X - Y; X = 500; Y = 300", 2, "sde", "X + Y"), 800)
    assert draw("X -> ; X; X = 20", 9, "sde").min() == 0
