import pytest

import sbmlabc as abc

INDEX = {
    1: """format_version: 1
parameter_file: parameters.tsv
problems:
  - sbml_files: [model.xml]
    condition_files: [conditions.tsv]
    observable_files: [observables.tsv]
    measurement_files: [measurements.tsv]
""",
    2: """format_version: 2.0.0
parameter_files: [parameters.tsv]
model_files: {decay: {location: model.xml, language: sbml}}
condition_files: [conditions.tsv]
experiment_files: [experiments.tsv]
observable_files: [observables.tsv]
measurement_files: [measurements.tsv]
""",
}
MODEL = (
    "compartment cell = 1; species A in cell = 10; -> A; inflow; A -> ; k * A; inflow = 0; k = 1"
)
TABLES = {
    1: {
        "conditions": "conditionId\nc",
        "observables": "observableId|observableFormula|noiseFormula\ny|A|0.5",
        "measurements": "observableId|simulationConditionId|time|measurement\ny|c|1|7\ny|c|2|5",
        "parameters": "parameterId|parameterScale|lowerBound|upperBound|nominalValue|estimate\n"
        "k|log10|0.01|100|0.3|1",
    },
    2: {
        "conditions": "conditionId|targetId|targetValue",
        "experiments": "experimentId|time|conditionId",
        "observables": "observableId|observableFormula|noiseFormula\ny|A|0.5",
        "measurements": "observableId|experimentId|time|measurement\ny||1|7\ny||2|5",
        "parameters": "parameterId|lowerBound|upperBound|nominalValue|estimate\nk|0.01|9|0.3|true",
    },
}


@pytest.fixture
def load(tmp_path, to_sbml):
    """Write and load a decay problem with some tables replaced. A bar stands for a tab."""

    def load(version, model=MODEL, index=None, engine="native", **tables):
        (tmp_path / "problem.yaml").write_text(index or INDEX[version])
        (tmp_path / "model.xml").write_text(to_sbml(model))
        for name, text in (TABLES[version] | tables).items():
            lines = [line.lstrip(" ").replace("|", "\t") for line in text.split("\n")]
            (tmp_path / f"{name}.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return abc.load_petab(tmp_path / "problem.yaml", engine=engine)

    return load
