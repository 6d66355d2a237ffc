"""Published models on one core: `engine="auto"` against a tight loop of plain RoadRunner.

SBMLABC_SUITES names a folder that holds `biomodels/`, `petab-problems/` and `akap79/`. Arguments
select models by a part of their names.

Up to ten constant parameters vary by a fifth either way. A solve's error is its largest difference
from plain RoadRunner at tight tolerances, over the largest value of that species.
The median and the worst error are shown. Where either is larger than RoadRunner's, our tolerance is
lowered until it is not, and that run is timed. So is the loosest tolerance at which that holds.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

import libsbml
import numpy as np
import pandas as pd
import roadrunner
from engine_speed import best_times

import sbmlabc as abc

NEGLIGIBLE = 1e-9  # as an error, and as a species' size beside the largest


def published(suites):
    """Yield a name, a file, times, conditions, and the outputs if they are not all the states."""
    for path in sorted(Path(suites, "biomodels").glob("*.xml")):
        # Plain RoadRunner sees `time == 0.5` in a trigger only if that is an output time.
        is_finer = re.search(r"<trigger(?:(?!</trigger>).)*<eq\s*/>", path.read_text("utf-8"), re.S)
        yield path.stem, path, np.linspace(0, 100, 201 if is_finer else 101), {}
    folder = Path(suites, "petab-problems/Boehm_JProteomeRes2014")
    data = pd.read_csv(next(folder.glob("measurementData*")), sep="\t")
    yield "Boehm", next(folder.glob("*.xml")), np.unique(data["time"]), {}
    folder = Path(suites, "akap79")
    experiment = abc.read_experiments(folder / "data.csv", folder / "conditions.csv")[-3]
    times = np.union1d(0, experiment.times - experiment.start)
    yield "akap79", folder / "model.xml", times, experiment.conditions
    yield "akap79, measured", folder / "model.xml", times, experiment.conditions, ["AKAR4pOUT"]


class Peer:
    def __init__(self, document, names, outputs, times):
        self.runner = roadrunner.RoadRunner(libsbml.writeSBMLToString(document))
        self.runner.timeCourseSelections = outputs
        ids = self.runner.model.getGlobalParameterIds()
        self.index = np.array([ids.index(name) for name in names], dtype=np.int32)
        self.times = list(map(float, times))

    def exactly(self, rows):
        """Solve at the tightest tolerances that succeed."""
        integrator = self.runner.integrator
        integrator.maximum_num_steps = 10**5
        for rtol, atol in ((1e-12, 1e-20), (1e-11, 1e-16), (1e-10, 1e-14), (1e-9, 1e-12)):
            integrator.relative_tolerance, integrator.absolute_tolerance = rtol, atol
            with suppress(RuntimeError):
                return self(rows)
        return self(rows)

    def __call__(self, rows):
        values, model = [], self.runner.model
        for row in rows:
            self.runner.resetAll()
            model.setGlobalParameterValues(self.index, row)
            model.reset()
            values.append(np.array(self.runner.simulate(times=self.times)))
        return np.array(values)


def prepare(path, times, conditions, measured, n):
    """Return our model, the varied parameters, the outputs, and a function that makes peers."""
    document, promotion = libsbml.readSBML(str(path)), libsbml.ConversionProperties()
    promotion.addOption("promoteLocalParameters", True)
    document.convert(promotion)
    for name, value in conditions.items():
        element = document.getModel().getElementBySId(name)
        (getattr(element, "setInitialConcentration", None) or element.setValue)(value)
    model = abc.load_model(document if document.getModel() else path)
    equations = model.equations
    # RoadRunner's quick reset leaves initial assignments and triggers as they were.
    fixed = " ".join(
        libsbml.formulaToL3String(each.getMath())
        for each in document.getModel().getListOfInitialAssignments()
    )
    plain = [
        p
        for p in document.getModel().getListOfParameters()
        if p.getId() in model.parameters
        and equations.initial[p.getId()].op == "number"
        and not equations.changes(p.getId())
        and p.getValue() > 0
        and p.getId() not in fixed
    ]
    rng = np.random.default_rng(0)
    chosen = [plain[i] for i in sorted(rng.permutation(len(plain))[:10])]
    draws = {p.getId(): p.getValue() * 1.2 ** rng.uniform(-1, 1, n) for p in chosen}
    ids = measured or [*equations.stoichiometry, *equations.rates]
    selections = [f"[{name}]" if name in model.species else name for name in ids]
    outputs = [f"concentration({name})" for name in ids]
    table = pd.DataFrame(draws, index=range(n))
    return model, table, outputs, lambda: Peer(document, draws, selections, times)


def errors(values, exact):
    scale = np.abs(exact).max(axis=1, keepdims=True)
    scale = np.maximum(scale, NEGLIGIBLE * scale.max(axis=2, keepdims=True)) + 1e-200
    return (np.abs(values[: len(exact)] - exact) / scale).max(axis=(1, 2))


def spread(values):
    return np.quantile(values, [0.5, 1])


def measure(path, times, conditions, measured=None, n=2048, few=16):
    model, draws, outputs, make_peer = prepare(path, times, conditions, measured, n)
    peer, judge, solved = make_peer(), make_peer(), {}
    for i, row in enumerate(np.ascontiguousarray(draws[:few])):
        with suppress(RuntimeError):
            peer([row])
            solved[i] = judge.exactly([row])[0]
    if len(solved) < few:  # some draws have no solution, so both sides take only those that do
        draws, few = draws.iloc[np.resize(list(solved), n)], len(solved)
    rows, exact = np.ascontiguousarray(draws[:few]), np.array(list(solved.values()))
    theirs = spread(errors(peer(rows), exact))

    def ours(rtol, count):
        options = {"engine": engine if rtol else "auto", "rtol": rtol, "workers": 1}
        return model.simulate(times, outputs, draws[:count], n=count, **options)

    data = abc.Experiment(times, dict.fromkeys(outputs, times))
    engine = abc.make_objective(model, data, list(draws)).engine if draws.size else "auto"
    tolerances = (1e-4, 3e-5, 1e-5, None, 1e-6, 3e-7, 1e-7, 1e-8, 1e-9)
    found = {rtol: spread(errors(ours(rtol, few), exact)) for rtol in tolerances}
    enough = [rtol for rtol in tolerances if np.all(found[rtol] <= np.maximum(theirs, NEGLIGIBLE))]
    loosest = [*enough, tolerances[-1]][0]
    usual = [*(rtol for rtol in enough if (rtol or 0) < 1e-5), tolerances[-1]][0]
    count = n if len(outputs) < 20 else n // 8
    peer_time, own_time, best_time = best_times(
        lambda: peer(rows), lambda: ours(usual, count), lambda: ours(loosest, count), turns=4
    )
    return {
        "states": len(model.equations.stoichiometry) + len(model.equations.rates),
        "RoadRunner's error": "{:.0e}, {:.0e}".format(*theirs),
        "default error": "{:.0e}, {:.0e}".format(*found[None]),
        "rtol": str(usual or "default") if enough else "none will do",
        "RoadRunner µs": peer_time * 1e6,
        "µs": own_time * 1e6,
        "ratio": peer_time / own_time,
        "at the loosest": peer_time / best_time,
    }


if __name__ == "__main__":
    roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)
    found = {}
    for name, *case in published(os.environ["SBMLABC_SUITES"]):
        if any(part in name for part in sys.argv[1:] or [""]):
            try:
                found[name] = measure(*case)
            except (abc.InputError, RuntimeError) as error:
                print(f"{name} is left out: {str(error)[:150]}")
    table = pd.DataFrame(found).T.infer_objects()
    print(table.round(1).to_string())
    ratios = table.loc[table.index.str.startswith("BIOMD"), ["ratio", "at the loosest"]]
    print(
        len(ratios), "BioModels, geometric mean:", np.exp(np.log(ratios).mean()).round(1).tolist()
    )
    print(ratios.describe().round(1))
