import petab_suites as suite
import pytest

import sbmlabc as abc


@pytest.mark.parametrize("folder", suite.CASES, ids=lambda each: f"{each.parent.name}/{each.name}")
def test_the_cases(folder):
    assert suite.check_case(folder, "native") <= 1


@pytest.mark.parametrize("name", ["Boehm", "Blasi", "Brannmark", "Bruno"])
def test_published_problems(name, suites):
    problem = abc.load_petab(suite.PROBLEMS[name])
    found = problem.objective.log_likelihood(problem.nominal)[0]
    assert problem.objective.engine == "native"
    assert found == pytest.approx(suite.LOG_LIKELIHOODS[name], abs=0.005)
