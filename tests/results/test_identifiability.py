import numpy as np
import pytest
from numpy.testing import assert_allclose

from sbmlabc.results.identifiability import identify

T = np.linspace(0, 4, 20)
F, G, H = np.exp(-T), T * np.exp(-T), np.sin(T)
U = np.exp(np.linspace(-1, 1, 51))
ONE = np.ones_like(U)


def run(columns, samples, prior_sd=1.0, error=0.0, weights=ONE):
    """Identify at the middle sample, from sensitivities with this relative error."""
    s, samples = np.column_stack(columns), np.column_stack(samples)
    s = s * (1 + error * np.random.default_rng(0).normal(size=s.shape))
    d = len(columns)
    return identify(s.T @ s, list("abcd"[:d]), samples[25], prior_sd * np.ones(d), samples, weights)


@pytest.mark.parametrize(
    ("slopes", "samples", "text"),
    [
        ([3, 2], [2 * U, 3 / U], "a * b"),
        ([1, -1], [U, U], "a / b"),
        ([1, 0.5], [U, U**-2], "a * b^0.5"),
        ([1, 2], [U, 2 - U / 2], "a + 2 * b"),
        ([1, -0.333], [U - 1, 3 * U], "a - 0.33 * b"),
    ],
)
def test_products_and_sums(slopes, samples, text):
    found = run([100 * slope * F for slope in slopes], samples)
    assert (found.constrained, found.unconstrained) == ([], ["a", "b"])
    assert found.combinations == [text]


def test_the_weights_decide_between_the_forms():
    on_line = np.arange(len(U)) % 2 == 0
    samples = [U, np.where(on_line, 2 - U, 1 / U).clip(0.01)]
    for weights, text in ((on_line & (U < 1.9), "a + b"), (~on_line, "a * b")):
        assert run([100 * F, 100 * F], samples, weights=1.0 * weights).combinations == [text]


@pytest.mark.parametrize("precision", [1e2, 1e6, 1e10])
@pytest.mark.parametrize("units", [np.ones(3), np.array([1e-13, 1e9, 1e-5])])
def test_differencing_error_is_not_information(precision, units):
    columns = np.array([precision * F, precision * F, 10 * G]) / units[:, None]
    found = run(columns, np.array([U, 1 / U, ONE]) * units[:, None], units, error=1e-4)
    assert (found.constrained, found.combinations) == (["c"], ["a * b"])
    assert found.eigenvalues[2] < 1e-6
    assert str(found).splitlines() == [
        "Constrained by the data: c",
        "Limited mainly by the prior: a, b",
        "Constrained only in combination: a * b",
    ]


def test_two_pairs_of_very_different_precision():
    found = run([1e9 * F, 50 * G, 1e9 * F, -50 * G], [U, U, 1 / U, U], error=3e-5)
    assert found.combinations == ["a * c", "b / d"]


def test_a_narrow_prior_keeps_its_term_and_an_idle_parameter_gets_none():
    found = run([1e5 * F, 1e5 * F, 1e-3 * H], [U, 1 / U, U], prior_sd=np.array([0.01, 1, 1]))
    assert (found.unconstrained, found.combinations) == (["a", "b", "c"], ["a * b"])


def test_the_spectrum_is_that_of_the_whitened_matrix():
    sd = np.array([2, 30, 1e9])
    found = run([F, G, H * 1e-6], [U, U, U], sd)
    directions = found.directions.to_numpy()
    whitened = found.information.to_numpy() * np.outer(sd, sd)
    assert_allclose((directions.T * found.eigenvalues) @ directions, whitened, rtol=1e-8)
    assert (np.diff(found.eigenvalues) < 0).all()
    assert str(found) == "Constrained by the data: a, b, c"


@pytest.mark.parametrize(("size", "constrained"), [(0, []), (0.49, []), (0.51, ["a"])])
def test_one_parameter_is_constrained_once_the_data_say_more_than_the_prior(size, constrained):
    found = run([[size]], [U], prior_sd=2)
    assert (found.constrained, found.combinations) == (constrained, [])
    assert_allclose(found.eigenvalues, [4 * size**2])


def test_no_information():
    assert str(run([0 * F, 0 * F], [U, U])) == "Limited mainly by the prior: a, b"
