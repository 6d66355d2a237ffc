"""An output directory holds the files of one run, wherever a command stops."""

from pathlib import Path

import pytest

import sbmlabc as abc
from sbmlabc.cli import main
from sbmlabc.commands.folder import Folder
from sbmlabc.sampler import resuming

FIT = "fit model.ant data.csv --prior k=uniform(0,1) --epsilon 2 --overwrite --seed"


class SimulatedKill(BaseException):
    pass


def read_files():
    return {path.name: path.read_bytes() for path in Path("fit").iterdir()}


def raise_kill(*arguments):
    raise SimulatedKill


@pytest.fixture(autouse=True)
def previous_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.ant").write_text("A -> ; k*A; k = 1; A = 1")
    Path("data.csv").write_text("time,A,sd\n1,0.62,0.03\n2,0.35,0.03\n")
    Path("fit").mkdir()
    for name in ("posterior.csv", "result.nc", "summary.txt", "fit.png"):
        Path("fit", name).write_text("previous run")
    return read_files()


@pytest.mark.parametrize("flags", ["", "--no-checkpoint", "--checkpoint elsewhere.nc"])
def test_kill_before_exports_leaves_no_previous_file(flags, monkeypatch):
    monkeypatch.setattr("sbmlabc.commands.folder.write_results", raise_kill)
    with pytest.raises(SimulatedKill):
        main(f"{FIT} 2 {flags}".split())
    assert [path.name for path in Path("fit").glob("[!.]*")] == ["result.nc"]
    assert abc.load_result("fit").seed == 2


def test_kill_after_checkpoint_leaves_no_previous_file(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SimulatedKill):
        patch.setattr(Folder, "fill", raise_kill)
        main(f"{FIT} 2".split())
    assert [path.name for path in Path("fit").glob("[!.]*")] == ["result.nc"]
    monkeypatch.setattr("sbmlabc.commands.folder.write_results", lambda *arguments: None)
    assert main(f"{FIT} 2".split()) == 0
    assert list(read_files()) == ["result.nc"]


def test_input_error_after_checkpoint_restores_previous_files(previous_files, monkeypatch):
    def compute_distance(theta):
        if Path("fit/.sbmlabc-previous").exists():
            raise abc.InputError("late failure")
        return theta[:, 0]

    monkeypatch.setattr(resuming.Memory, "is_due", True)
    directory = Folder(Path("fit"), overwrite=True, checkpoint=True)
    with pytest.raises(abc.InputError, match="late failure"), directory.restore_on_error():
        prior = abc.Prior(k=abc.Uniform(0, 1))
        abc.abc_smc(compute_distance, prior, epsilon=0.01, checkpoint=directory.checkpoint)
    assert read_files() == previous_files
