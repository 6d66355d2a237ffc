import numpy as np
import pytest
from scipy import integrate, stats

import sbmlabc as abc

LN10 = np.log(10)
FIRST = "parameterId|parameterScale|lowerBound|upperBound|nominalValue|estimate"
ROWS = "observableId|simulationConditionId|time|measurement"
SCALED = {
    "observables": "observableId|observableFormula|noiseFormula\ny|s * A|1",
    "measurements": f"{ROWS}\ny|c|1|7\ny|d|1|7",
}
ONE_PERIOD = {"experiments": "experimentId|time|conditionId\ne|0|c"}
PLAIN = stats.norm.logpdf([7, 5], 10 * np.exp([-0.3, -0.6]), 0.5).sum()


def at_nominal(problem):
    return problem.objective.log_likelihood(problem.nominal)[0]


def test_version_1_with_overrides_pre_equilibration_and_a_steady_state(load, engine):
    problem = load(
        1,
        engine=engine,
        conditions="conditionId|inflow|A\nrest|1.5|\nfed|feed|\nreset|0|4",
        observables="""observableId|observableFormula|observableTransformation|noiseFormula|noiseDistribution
            y|observableParameter1_y * A + offset|lin|noiseParameter1_y * A|laplace
            z|A|log10|sigma|normal""",
        measurements="""observableId|preequilibrationConditionId|simulationConditionId|time|measurement|observableParameters|noiseParameters
            y|rest|fed|1|13|gain|0.1
            z|rest|fed|inf|9||
            y|rest|reset|2|7|3|sigma
            y|rest|fed|1|14|gain|0.1
            z||fed|0|11||""",
        parameters=f"""{FIRST}
            gain|lin|0|5|2|1
            k|log10|0.01|100|0.3|1
            offset|lin|||0.5|0
            feed|log|1|10|3|1
            sigma|log10|0.01|1|0.2|1""",
    )
    assert problem.prior.names == ["gain", "k", "feed", "sigma"]
    assert problem.nominal.tolist() == [2, 0.3, 3, 0.2]
    fed, reset = 2 * (10 - 5 * np.exp(-0.3)) + 0.5, 3 * 4 * np.exp(-0.6) + 0.5
    assert problem.simulate(problem.nominal)[0] == pytest.approx([fed, 10, reset, fed, 10], 1e-5)
    expected = (
        stats.laplace.logpdf([13, 14], fed, 0.1 * (fed - 0.5) / 2).sum()
        + stats.laplace.logpdf(7, reset, 0.2 * (reset - 0.5) / 3)
        + stats.lognorm.logpdf([9, 11], 0.2 * LN10, scale=10).sum()
    )
    assert at_nominal(problem) == pytest.approx(expected, abs=1e-4)


def test_version_2_with_periods(load, engine):
    problem = load(
        2,
        engine=engine,
        conditions="""conditionId|targetId|targetValue
            rest|inflow|1.5
            stop|inflow|0
            dose|A|A + 2 * k""",
        experiments="experimentId|time|conditionId\ne|-inf|rest\ne|1|stop\ne|3|dose",
        measurements="observableId|experimentId|time|measurement\ny|e|2|4\ny|e|3|3\ny|e|4|2",
    )
    dosed = 5 * np.exp(-0.6) + 0.6
    expected = [5 * np.exp(-0.3), dosed, dosed * np.exp(-0.3)]
    assert problem.simulate(problem.nominal)[0] == pytest.approx(expected, 1e-5)


FED = "-> A; v - k * A; A = 0; u = 1; k = 1"
PERIODS = "experimentId|time|conditionId\ne|-inf|before\ne|0|\ne|1|later"


@pytest.mark.parametrize(
    ("model", "later", "expected"),
    [
        ("v := piecewise(0, time < 0, u)", "u|0", 10),  # an input that is on from time 0
        ("v := u; at A > 1: u = 1.5", "u|0", 5),  # what an event did at rest stays done
        ("v := u; at time >= 1 && u > 0.5: A = 100", "u|0", 10),  # the change comes first
        ("v := u", "A|2 * time", 2),
    ],
)
def test_what_holds_in_and_after_a_pre_equilibration(load, engine, model, later, expected):
    problem = load(
        2,
        model=f"{FED}; {model}",
        engine=engine,
        conditions=f"conditionId|targetId|targetValue\nbefore|u|3\nlater|{later}",
        experiments=PERIODS,
        measurements="observableId|experimentId|time|measurement\ny|e|1|4\ny|e|2|",
    )
    assert problem.simulate(problem.nominal)[0] == pytest.approx(
        [expected, np.nan], 1e-5, nan_ok=True
    )


def test_a_condition_may_act_on_the_noise_alone(load):
    problem = load(
        1,
        model=f"{FED}; v = 3; A = first; first = 1",
        conditions="conditionId|first|gain\nrest|3|\nc|0,5|2",
        observables="observableId|observableFormula|noiseFormula\ny|.5 * gain * A**1|first",
        measurements="observableId|preequilibrationConditionId|simulationConditionId|time|"
        "measurement\ny|rest|c|1|9",
    )
    assert at_nominal(problem) == pytest.approx(stats.norm.logpdf(9, 10, 0.5), abs=1e-4)


def log10_of(distribution):
    return lambda x: distribution.pdf(np.log10(x)) / x


@pytest.mark.parametrize(
    ("version", "prior", "density"),
    [
        (1, "|", lambda x: 1 / x),
        (1, "uniform|0;2", lambda x: 1.0 * (x < 2)),
        (1, "normal|1;2", stats.norm(1, 2).pdf),
        (1, "laplace|1;2", stats.laplace(1, 2).pdf),
        (1, "logNormal|1;2", stats.lognorm(2, scale=np.e).pdf),
        (1, "logLaplace|1;2", stats.loglaplace(0.5, scale=np.e).pdf),
        (1, "parameterScaleUniform|-3;0", log10_of(stats.uniform(-3, 3))),
        (1, "parameterScaleNormal|1;0.5", log10_of(stats.norm(1, 0.5))),
        (1, "parameterScaleLaplace|1;0.5", log10_of(stats.laplace(1, 0.5))),
        (2, "|", np.ones_like),
        (2, "log-uniform|0.01;100", lambda x: 1 / x),
        (2, "cauchy|1;2", stats.cauchy(1, 2).pdf),
        (2, "chisquare|3", stats.chi2(3).pdf),
        (2, "exponential|0.2", stats.expon(0.1, 0.2).pdf),
        (2, "gamma|2;3", stats.gamma(2, scale=3).pdf),
        (2, "rayleigh|2", stats.rayleigh(scale=2).pdf),
    ],
)
def test_priors_are_cut_to_their_bounds(load, version, prior, density):
    table = {
        1: f"{FIRST}|objectivePriorType|objectivePriorParameters\nk|log10|0.1|5|0.3|1|{prior}",
        2: "parameterId|lowerBound|upperBound|nominalValue|estimate|priorDistribution|"
        f"priorParameters\nk|0.1|5|0.3|true|{prior}",
    }
    found, x = load(version, parameters=table[version]).prior, np.geomspace(0.1, 5, 20_001)
    below = integrate.cumulative_trapezoid(density(x), x, initial=0)
    inner = x[1:-1:1001]
    assert np.exp(found.logpdf(inner[:, None])) == pytest.approx(density(inner) / below[-1], 1e-3)
    assert found.logpdf([[0.09], [5.1]]).tolist() == [-np.inf] * 2
    sample = found.sample(4000, 1)[:, 0]
    assert stats.kstest(sample, lambda at: np.interp(at, x, below / below[-1])).statistic < 0.03


def test_tables_as_people_save_them(load):
    text = "\ufeffMy data\n\nObservableID;simulationconditionid;Time;measurement\n"
    problem = load(1, measurements=text + "y;c;1,0;7\n;;;\ny ;c;2;5\n")
    assert at_nominal(problem) == pytest.approx(PLAIN, abs=1e-4)


@pytest.mark.parametrize(
    ("version", "change", "message"),
    [
        (1, {"index": "a: b"}, "no format_version"),
        (1, {"index": "format_version: [1"}, "not a valid PEtab problem"),
        (1, {"observables": "observableId|observableFormula|noiseFormula\ny|B|1"}, "B"),
        (1, {"observables": "observableId|observableFormula|noiseFormula\ny|A.x()|1"}, "not a va"),
        (1, {"parameters": f"{FIRST}\nk|log10|0.01|100|0.3|0"}, "no parameter to estimate"),
        (1, {"parameters": f"{FIRST}|priorDistribution\nk|lin|0|1|0.3|1|normal"}, "not read in"),
        (1, {"measurements": f"{ROWS}\ny|other|1|7"}, "other"),
        (1, {"measurements": f"replicateId|{ROWS}\n# a|y|c|1|7\nb|y|c|1|7"}, "line 2 may be a"),
        (1, {"measurements": f"{ROWS}|measurementType\ny|c|8|0|left-censored"}, "censored"),
        (2, {"measurements": "observableId|experimentId|time|measurement\ny||one|7"}, "line 2"),
        (2, {"measurements": "observableId|experimentId|time|measurement\ny|e|1|7"}, "no 'e'"),
        (2, {"measurements": "observableId|experiment|time|measurement\ny|e|1|7"}, "spell it so"),
        (2, {"measurements": 'observableId|time|measurement|note\ny|1|7|"\ny|2|5|'}, "in line 2"),
        (2, {"experiments": "experimentId|time|conditionId\ne|0|\n|1|"}, "line 3.* is missing"),
        (1, {"measurements": f"{ROWS}|noiseDistribution\ny|c|1|7|laplace"}, "observable table"),
        (
            2,
            {"conditions": "conditionId|targetId|targetValue\nc|time|1", **ONE_PERIOD},
            "invalid targets",
        ),
        (1, {"conditions": "conditionId|s\nc|\nd|1", **SCALED}, "'s' has no value"),
        (2, {"measurements": "observableId|experimentId|time|measurement\nz||1|7"}, "'z'"),
    ],
)
def test_bad_problems(load, version, change, message):
    with pytest.raises(abc.InputError, match=message):
        load(version, **change)
