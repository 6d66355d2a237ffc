import numpy as np
import pytest
from scipy.signal import lfilter

from sbmlabc.results.convergence import convergence


def autoregressive(correlation, steps=4000, chains=8):
    noise = np.random.default_rng(1).normal(size=(steps + 500, chains, 1))
    return lfilter([1], [1, -correlation], noise, axis=0)[500:]


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
@pytest.mark.parametrize("transform", [np.positive, lambda x: 1e9 + np.exp(x)])
def test_the_effective_size_of_an_autoregressive_process(correlation, transform):
    r_hat, ess, _ = convergence(transform(autoregressive(correlation)))
    assert ess == pytest.approx(32_000 * (1 - correlation) / (1 + correlation), rel=0.15)
    assert r_hat < 1.01


@pytest.mark.parametrize("fault", ["shifted", "wider", "drifting", "stuck"])
def test_chains_that_differ(fault):
    trace = autoregressive(0, chains=4)
    trace[:, 0] = {
        "shifted": trace[:, 0] + 1,
        "wider": 3 * trace[:, 0],
        "drifting": trace[:, 0] + np.linspace(-2, 2, 4000)[:, None],
        "stuck": 0.1,
    }[fault]
    assert convergence(trace).r_hat > 1.05


def test_chains_that_never_move_count_once_each():
    r_hat, ess, _ = convergence(np.tile([[[1.0], [2.0]]], (100, 1, 1)))
    assert (r_hat, ess) == (np.inf, 2)
