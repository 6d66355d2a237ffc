"""`max_time` on a simulated clock, which advances only while the objective runs."""

import time
from contextlib import suppress

import numpy as np
import pytest

import sbmlabc as abc

PRIOR = abc.Prior(a=abc.Uniform(-10, 10))
SECONDS_PER_ROW, MAX_TIME = 0.05, 20
CALLS = {
    "abc_smc": lambda f, **options: abc.abc_smc(f, PRIOR, epsilon=0.1, **options),
    "abc_mcmc": lambda f, **options: abc.abc_mcmc(f, PRIOR, epsilon=0.1, **options),
    "chains": lambda f, **options: abc.abc_mcmc(
        f, PRIOR, epsilon=1, start=[0], covariance=1, n_chains=500, **options
    ),
    "tempered_smc": lambda f, **options: abc.tempered_smc(lambda x: -f(x), PRIOR, **options),
    "compare_models": lambda f, **options: abc.compare_models(
        [(f, PRIOR)] * 3, epsilon=0.1, **options
    ),
}
pytestmark = pytest.mark.filterwarnings("ignore::sbmlabc.errors.FitWarning")


@pytest.fixture
def slow_objective(monkeypatch):
    def objective(theta):
        objective.seconds += SECONDS_PER_ROW * len(theta)
        return abs(theta[:, 0])

    objective.seconds = 0
    monkeypatch.setattr(time, "monotonic", lambda: 1 + objective.seconds)
    return objective


@pytest.mark.parametrize("max_time", [2, MAX_TIME])
@pytest.mark.parametrize("name", CALLS)
def test_slow_function_is_not_called_past_the_deadline(slow_objective, name, max_time):
    with suppress(abc.InputError):
        CALLS[name](slow_objective, max_time=max_time, seed=1, workers=1)
    assert 0.9 * max_time <= slow_objective.seconds <= max_time + 1


def test_truncated_first_batch_gives_draws(slow_objective, tmp_path):
    result = CALLS["abc_smc"](slow_objective, max_time=4, checkpoint=tmp_path / "run.nc", seed=1)
    assert result.stop_reason == "max_time" and slow_objective.seconds <= 4.5
    assert len(result.weights) == result.n_simulations > 30
    np.testing.assert_array_equal(result.distances, abs(result.samples["a"]))


def test_distant_deadline_leaves_a_stochastic_result_unchanged():
    def objective(theta, rng):
        return abs(rng.normal(theta[:, 0]) + rng.normal(size=len(theta)))

    limited, unlimited = (
        abc.abc_smc(objective, PRIOR, epsilon=0.5, max_time=max_time, seed=1, workers=1)
        for max_time in (1000, None)
    )
    np.testing.assert_array_equal(limited.samples, unlimited.samples)
    assert limited.n_simulations == unlimited.n_simulations
