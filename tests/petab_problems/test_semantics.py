"""The edits that express a PEtab 2 problem must not change what its model means."""

import pytest
from numpy.testing import assert_allclose

import sbmlabc as abc

PARAMETERS = "parameterId|lowerBound|upperBound|nominalValue|estimate\nk|0.01|9|1|true"
GROWTH = "species A = 0; -> A; k; k = 1; n = 0; u = 0"


@pytest.fixture
def simulate_problem(load):
    def simulate_problem(model, formula, measurements, conditions, experiments, **options):
        """The table arguments have no header, and semicolons between their rows."""
        tables = {
            "observables": f"observableId|observableFormula|noiseFormula;y|{formula}|1",
            "measurements": f"observableId|experimentId|time|measurement;{measurements}",
            "conditions": f"conditionId|targetId|targetValue;{conditions}",
            "experiments": f"experimentId|time|conditionId;{experiments}",
        }
        tables = {name: text.replace(";", "\n") for name, text in tables.items()}
        return load(2, model, **tables | {"parameters": PARAMETERS} | options).simulate([[1]])[0]

    return simulate_problem


def test_periods_preserve_event_flags(simulate_problem, engine):
    """The second event reads A from the trigger time, and persists after the first resets A."""
    model = f"{GROWTH}; at A > 3, priority = 2: A = 0; at A > 3, priority = 1: n = n + A + u"
    tables = "y|e|3.5|1;y|f|3.5|1", "c|A|0;d|A|2;d|u|10", "e|0|c;f|0|c;f|1|d"
    assert_allclose(simulate_problem(model, "n", *tables, engine=engine), [3, 13], rtol=1e-4)


def test_period_precedes_simultaneous_event_and_repeats_none(simulate_problem, engine):
    model = f"{GROWTH}; m = 0; at time >= 1: n = n + u + 1; at time >= 2: m = u"
    tables = "y|e|3|1", "c|u|0;d|u|7", "e|0|c;e|2|d"
    assert_allclose(simulate_problem(model, "10 * n + m", *tables, engine=engine), [17])


def test_initial_assignment_precedes_preequilibration(simulate_problem):
    model = "species A = 0; -> A; k * (1 - A); k = 1; u = 0; start_time = time"
    assert simulate_problem(model, "start_time", "y|e|6|1", "c|u|1", "e|-inf|c;e|5|c") == 0


def test_time_advances_in_preequilibration(simulate_problem):
    model = "species A = 0; -> A; u; A -> ; k * A; k = 1; u = 1; w = 0; at time >= 1: u = 5"
    assert_allclose(simulate_problem(model, "A", "y|e|0|1", "c|w|1", "e|-inf|c;e|0|c"), 5, 1e-4)


def test_fixed_species_value_is_concentration(simulate_problem):
    model = "compartment V = 2; const species B in V = 1; k = 1; u = 0"
    parameters = f"{PARAMETERS}\nB|||3|false"
    assert simulate_problem(model, "k * u", "y|e|1|1", "c|u|B", "e|0|c", parameters=parameters) == 3


def test_target_value_cannot_read_undefined_parameter(simulate_problem):
    with pytest.raises(abc.InputError, match=r"reads 's' at time 0\.5 of 'e'"):
        simulate_problem(GROWTH, "s * A", "y|e|1|1", "c|u|2;d|s|s + 3", "e|0|c;e|0.5|d")


def test_parameter_scale_column_is_rejected(load):
    parameters = "parameterId|parameterScale|lowerBound|upperBound|estimate\nk|log10|0.01|9|true"
    with pytest.raises(abc.InputError, match="'parameterScale'"):
        load(2, parameters=parameters)


def test_empty_model_id_means_only_model(load):
    measurements = "observableId|time|measurement|modelId\ny|1|7|decay\ny|2|5|"
    assert len(load(2, measurements=measurements).objective.data.value) == 2
