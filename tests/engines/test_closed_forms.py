"""All engines against exact solutions, on the cases where plain RoadRunner goes wrong."""

import libsbml
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sbmlabc as abc
from sbmlabc.codegen.device import CudaBackend
from sbmlabc.engines.base import Points
from sbmlabc.engines.native.engine import NativeEngine
from sbmlabc.engines.native.rosenbrock import Rosenbrock
from sbmlabc.engines.roadrunner import RoadRunnerEngine
from sbmlabc.model.system import System

T = np.array([4, 1, 0, 2.5, 1])
P = np.array([[0.7], [2.0], [0.7]])  # the same value twice, to show that nothing is left over

CASES = {
    "initial assignments": (
        "A -> ; kd * A; A = 2 * a; a = 3 * p; kd = p / 2; p = 1",
        {"A": 6 * P * np.exp(-P * T / 2)},
    ),
    "an initial value": ("p -> ; p; p = 1", {"p": P * np.exp(-T)}),
    "over an initial assignment": ("A' = p; p = 2 * q; q = 5; A = 0", {"A": P * T}),
    "a rate rule's start": ("p' = -p^2; p = 1", {"p": P / (1 + P * T)}),
    "a volume": (
        "compartment p = 1; species A in p = 3; substanceOnly species N in p = 2 + 3; A -> N; A",
        {"A": 3 * np.exp(-T / P), "N": 5 + 3 * P * (1 - np.exp(-T / P))},
    ),
    "a computed volume": (
        "compartment V = 2 * p; p = 1; species A in V = 3, $B in V = 4; A -> ; A",
        {"amount(A)": 6 * P * np.exp(-T / 2 / P), "amount(B)": 8 * P + 0 * T},
    ),
    "a growing volume": (
        "compartment V = p; V' = 1; p = 1; species A in V = 3, $B in V = 2; -> A; 1",
        {"A": (3 * P + T) / (P + T), "B": 2 * P / (P + T)},
    ),
    "a stoichiometry": (
        "A -> n B; A; A = 1; n = 2 * p; p = 1",
        {"B": 2 * P * (1 - np.exp(-T))},
    ),
    "time": ("x' = cos(p * time); x = 0; p = 1", {"x": np.sin(P * T) / P}),
    "a reaction's rate": ("J: A -> ; p * A; A = 1; p = 1", {"J": P * np.exp(-P * T)}),
    "awkward ids": (
        "reset' = simulate * sbmlabc_in0; reset = 0; simulate = p; sbmlabc_in0 = 2; p = 1",
        {"reset": 2 * P * T},
    ),
    "no states": ("y := p * time; p = 1", {"y": P * T}),
    "a tiny start": (
        "A -> ; A; A = 1e-30 * p; p = 1e30",
        {"1e30 * A": P * np.exp(-T)},
    ),
    "a tiny species that drives a large one": (
        "-> X; 1e-30 * p * cos(5 * time); -> Y; 1e30 * X; Y = 1; p = 1",
        {"1e30 * X": P * np.sin(5 * T) / 5, "Y": 1 + P * (1 - np.cos(5 * T)) / 25},
    ),
    "a deep decay": ("A -> ; 3 * p * A; A = 1; p = 1", {"ln(A)": -3 * P * T}),
    "a tiny value": ("A -> ; A; A = 1e-200 * p; p = 1", {"1e200 * A": P * np.exp(-T)}),
    "a small species beside a huge one": (
        "A -> ; 1e-3 * A; A = 1e25; -> B; p * (1 + 9 * B); p = 1",
        {"ln(1 + 9 * B)": 9 * P * T},
    ),
    "a population that comes back": (
        "N' = 30 * p * (time - 2) * N; N = 1; p = 1",
        {"ln(N) / 100 + 2": 0.3 * P * (T**2 / 2 - 2 * T) + 2},
    ),
    "a narrow pulse": (
        "x' = p * exp(-((time - 1.7) / 0.004)^2); x = 1; p = 1",
        {"x": 1 + P * 0.004 * np.sqrt(np.pi) * (T > 1.7)},
    ),
    "a narrow pulse on a clock": (
        "c' = 1; c = 0; x' = p * exp(-((c - 1.7) / 0.004)^2); x = 1; p = 1",
        {"x": 1 + P * 0.004 * np.sqrt(np.pi) * (T > 1.7)},
    ),
    "a stiff state that follows time": (
        "x' = 1e6 * (sin(3 * p * time) - x) + 3 * p * cos(3 * p * time); x = 0; p = 1",
        {"x": np.sin(3 * P * T)},
    ),
    "a fast equilibrium": (
        "A -> B; 1e9 * (A - B); B -> ; 2 * p * B; A = 0.5; B = 0.5; p = 1",
        {"A + B": np.exp(-P * T)},
    ),
    "a switch on a state": (
        "x' = piecewise(p, x < 1, 3); x = 0; p = 1",
        {"x": np.where(P * T < 1, P * T, 1 + 3 * (T - 1 / P))},
    ),
    "a staircase of time": (
        "x' = p * floor(2 * time); x = 0; p = 1",
        {"x": P * T * (2 * T - 1) / 2},
    ),
    "a staircase of a state": (
        "c' = p; c = 0; x' = ceil(c); x = 0; p = 1",
        {"x": sum(np.maximum(T - k / P, 0) for k in range(9))},
    ),
    "a remainder": (
        "x' = p * rem(time, 0.5) + quotient(7, 2) - factorial(3); x = 0; p = 1",
        {"x": T * (P / 4 - 3)},
    ),
    "a state that is reset": (
        "x' = p * x; x = 1; p = 1; at x > 2: x = 1",
        {"x": np.exp(P * T % np.log(2))},
    ),
    "a volume that halves": (
        "compartment V = 2; species A in V = 3, $B in V = 1; -> A; 0; p = 1; at time > p: V = 1",
        {"A": 3 + 3 * (T > P), "B": 1 + (T > P)},
    ),
    "the rate of a species": (
        "compartment V = 2; species A in V = 3; A -> ; p * A; y := rateOf(A); p = 1",
        {"y": -1.5 * P * np.exp(-P * T / 2)},
    ),
    "a substrate that runs out at full speed": (
        "A -> B; 60 * p * A / (1e-6 + A); A = 50; p = 1",
        {"B": np.minimum(60 * P * T, 50)},
    ),
    "the same with a Hill term": (
        "A -> B; 60 * p * A^2 / (1e-9 + A^2); A = 50; p = 1",
        {"B": np.minimum(60 * P * T, 50)},
    ),
    "the same with what is left of a total": (
        "B' = 60 * p * (50 - B) / (1e-4 + 50 - B); B = 0; p = 1",
        {"B": np.minimum(60 * P * T, 50)},
    ),
    "many short pulses": (
        "x' = piecewise(p, rem(time, 0.03125) < 0.001, 0); x = 0; p = 1",
        {"x": 0.032 * P * T},
    ),
    "a tiny seed": (
        "x' = 10 * p * x; x = 0; p = 1; z' = 1e6 * (1 - z); z = 0.5; at time >= 0.5: x = 1e-30",
        {"ln(1 + 1e30 * x)": np.log1p(np.exp(10 * P * (T - 0.5))) * (T > 0)},
    ),
    "the rate of dilution": (
        "compartment V = 2; V' = p; species $A in V = 1; y := rateOf(A); p = 1",
        {"y": -2 * P / (2 + P * T) ** 2},
    ),
    "a Hill term from zero": (
        "A' = 1; A = 0; B' = A^p; B = 0; p = 1",
        {"B": T ** (P + 1) / (P + 1)},
    ),
}


def solve(kind, source, outputs, inputs=P, times=T, start=0.0):
    """Solve on one engine, without the native engine's fallback."""
    system = System(abc.load_model(source).equations, ["p"], outputs)
    if kind == "roadrunner":
        run = RoadRunnerEngine(system).solve
    else:
        run = NativeEngine(system, backend=CudaBackend() if "cuda" in kind else None).solve_alone
    values, status, _ = run(inputs, Points.grid(np.array(times), len(outputs), start))
    assert not status.any()
    return values.reshape(len(inputs), len(times), -1).transpose(2, 0, 1)


@pytest.fixture(params=["explicit", "stiff", "cuda explicit", "cuda stiff", "roadrunner"])
def engine(request, monkeypatch):
    if "cuda" in request.param:
        request.getfixturevalue("gpu")
    if "stiff" in request.param:
        monkeypatch.setattr("sbmlabc.engines.native.engine.Tsitouras", Rosenbrock)
    return request.param


@pytest.mark.parametrize("case", CASES)
def test_closed_form(engine, case):
    text, expected = CASES[case]
    values = solve(engine, text, list(expected))
    assert_allclose(values, list(expected.values()), rtol=2e-5, atol=2e-6)
    assert_array_equal(values[:, 0], values[:, 2])


@pytest.mark.parametrize("is_amount", [False, True])
@pytest.mark.parametrize("stated", ["Amount", "Concentration"])
def test_a_species_keeps_what_is_stated_when_its_volume_is_set(engine, to_sbml, is_amount, stated):
    document = libsbml.readSBMLFromString(to_sbml("compartment p = 5; species A in p = 1; -> A; 0"))
    species = document.getModel().getSpecies("A")
    species.setHasOnlySubstanceUnits(is_amount)
    getattr(species, f"setInitial{stated}")(3)
    assert_allclose(solve(engine, document, [f"{stated.lower()}(A)"]), 3)


def test_conversion_factors(engine, to_sbml):
    document = libsbml.readSBMLFromString(to_sbml("A -> B; 1; A = 9; p = 1; q = 3"))
    document.getModel().setConversionFactor("p")
    document.getModel().getSpecies("B").setConversionFactor("q")
    assert_allclose(solve(engine, document, ["A", "B"]), [9 - P * T, 3 * T + 0 * P], atol=1e-6)


@pytest.mark.parametrize("start", [-15, 3])
def test_the_model_s_time_begins_at_the_start(engine, start):
    (x,) = solve(engine, "x' = p * time; x = time; p = 1", ["x"], times=T + start, start=start)
    assert_allclose(x, start + P * ((T + start) ** 2 - start**2) / 2, rtol=1e-6, atol=1e-5)


def test_only_the_start(engine):
    assert_allclose(solve(engine, "A -> ; A; A = p; p = 1", ["A"], times=[0.0])[0], P)


EVENTS = {
    "at time >= 1: x = p": (0, [0.5, 1, 2], [0, 1, 1]),
    "at time >= 1.1: x = p": (-15, [-3, 1.1, 2], [0, 1, 1]),
    "at time > 2: x = p": (5, [5, 6], [0, 0]),
    "at p > 0.1, t0=false: x = x + p": (0, [0, 1], [1, 1]),
    "at 1.5 after p > 0.1, t0=false, fromTrigger=false: x = x + p": (0, [1, 2], [0, 1]),
    "at 2 after time > 1: x = x + p": (0, [0, 2], [0, 0]),
    "at 0.5 after sin(time) > 0.5, fromTrigger=false: x = x + p": (0, [0.9, 7], [0, 1]),
    "at 50 < time < 50.01: x = p": (0, [100], [1]),
    "x' = 100 * p * (time > 50) * (time < 50.01)": (0, [100], [1]),
    "x' = piecewise(100 * p, 50 < time < 50.01, 0)": (-10, [100], [1]),
    "at abs(time - 50) < 0.1: x = p": (0, [100], [1]),
    "at time > 1: x = p": (0, [1, 2], [0, 1]),
    "at time == 2.3: x = x + p": (0, [2, 2.3, 7], [0, 1, 1]),
    "u := piecewise(1, time == 2.3, 0); at u > 0.5: x = p": (0, [7], [1]),
    "at rem(time, 1) == 0: x = x + p": (0, [2000.5], [2000]),
    "at time % 3 == 0: x = x + p": (0, [2, 10], [0, 3]),
    "c' = 1; c = 0; at c * (2 - c) > 0.9: x = p": (0, [20], [1]),
    "n = 1; at time >= n: x = x + p, n = n + 1": (0, [0.5, 3, 7.5], [0, 3, 7]),
    "at 1 after time > 1 && time < 1.5, persistent=false: x = 9; at time > 2.5: x = x + p": (
        0,
        [3],
        [1],
    ),
    "at 2.2 after sin(6 * time) > 0.5, fromTrigger=false: x = x + p": (0, [2, 5], [0, 3]),
    "y = 1; at 1 after time > 1: x = y * p; at time > 1.5: y = 5": (0, [3], [1]),
    "at time > 1, priority=1, fromTrigger=false: x = x * p; at time > 1, priority=2: x = 4": (
        0,
        [2],
        [4],
    ),
    "y = 0; at y > 0: x = p; at time >= 1: y = 1": (0, [1], [1]),
}


@pytest.mark.parametrize("event", EVENTS)
def test_events_fire_once_and_leave_nothing_behind(engine, event):
    start, times, fired = EVENTS[event]
    (x,) = solve(engine, f"x = 0; p = 1; {event}", ["x"], times=times, start=start)
    assert_allclose(x, P * fired, rtol=1e-6)


def test_an_event_that_is_pending_at_the_end_does_not_reach_the_next_solve():
    model = abc.load_model("x = 0; p = 1; at 2 after time > 1 && p > 1: x = 1")
    assert model.simulate([2], "x", {"p": 2}) == 0
    assert model.simulate([5], "x", {"p": 0}) == 0


def test_an_algebraic_rule_follows_its_inputs(engine):
    text = "A -> ; A; A = 1; 0 = y - p * A; p = 1"
    assert_allclose(solve(engine, text, ["y"])[0], P * np.exp(-T), rtol=1e-5)
    with pytest.raises(abc.InputError, match="algebraic rule"):
        abc.load_model(text).simulate([1], "A", {"y": 1})
