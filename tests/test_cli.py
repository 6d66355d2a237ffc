import shlex
import signal
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
from kills import kill_until_done
from problems import ks_distance

import sbmlabc as abc
from sbmlabc.cli import main

HES1 = abc.example("hes1")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "model.ant": "A -> ; rate * A; rate := 2 * kd; kd = 1; A = 1",
        "data.csv": "experiment,time,A\na,1,0.62\na,2,0.35\nb,1,1.2\nb,3,0.47\n",
        "sd.csv": "experiment,time,A,A_sd\na,1,0.62,0.03\na,2,0.35,0.03\nb,3,0.47,0.03\n",
        "conditions.csv": "experiment,A\na,1\nb,2\n",
        "broken.xml": (HES1 / "model.xml").read_text()[:900],
        "typo.csv": "time,rat\n1,2\n",
        "empty.csv": "time,A\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return tmp_path


FIT = "fit model.ant data.csv --conditions conditions.csv --prior kd=uniform(0,1) --seed 1"


def test_the_hes1_example(folder, capsys):
    assert main(["example", "hes1"]) == 0
    assert main([*shlex.split(capsys.readouterr().out)[1:], "--seed", "1"]) == 0
    table = pd.read_csv("fit/posterior.csv")
    assert list(table) == ["P0", "nu", "k1", "h", "weight"]
    result = SimpleNamespace(samples=table.iloc[:, :-1], weights=table["weight"])
    assert ks_distance(result, pd.read_csv(HES1 / "posterior.csv")) <= 0.07
    printed = capsys.readouterr().out
    assert f"{table['P0'] @ table['weight']:.4g}" in printed and "native" in printed
    for name in ("corner.png", "fit.png"):
        assert (folder / "fit" / name).read_bytes().startswith(b"\x89PNG")
    assert len(list((folder / "fit").iterdir())) == 6


def test_chains(folder, capsys):
    assert (
        main([*FIT.split(), "--sampler", "mcmc", "--n-draws", "2000", "--covariance", "fim"]) == 0
    )
    table = pd.read_csv("fit/posterior.csv")
    assert len(table) == 2000 and table["kd"].median() == pytest.approx(0.25, abs=0.01)
    assert "R-hat 1.0" in capsys.readouterr().out


def test_earlier_results_are_kept_unless_asked(folder, capsys):
    assert main(FIT.split()) == 0
    first = (folder / "fit/posterior.csv").read_text()
    assert pd.read_csv("fit/posterior.csv")["kd"].median() == pytest.approx(0.25, abs=0.01)
    assert main([*FIT.split(), "--epsilon", "2,1"]) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert main([*FIT.split(), "--epsilon", "1,2", "--overwrite"]) == 2
    assert (folder / "fit/posterior.csv").read_text() == first
    assert main([*FIT.split(), "--epsilon", "2,1", "--overwrite"]) == 0
    assert (folder / "fit/posterior.csv").read_text() != first


def test_the_same_command_goes_on_after_a_budget_and_then_rests(folder, capsys):
    words = FIT.removesuffix(" --seed 1").split()
    assert main([*words, "--max-simulations", "3000"]) == 0
    seed = abc.load_result("fit").seed
    assert "goes on from here" in capsys.readouterr().out
    assert main([*words, "--seed", str(seed), "--out", "whole", "--no-checkpoint"]) == 0
    for _ in range(2):
        assert main(words) == 0
        assert (folder / "fit/posterior.csv").read_text() == (
            folder / "whole/posterior.csv"
        ).read_text()
    assert "had ended already" in capsys.readouterr().out
    assert f"--seed {seed}</pre>" in (folder / "fit/report.html").read_text()
    assert main([*words, "--out", "whole"]) == 2
    assert main([*words, "--overwrite"]) == 0 and abc.load_result("fit").seed != seed


def test_a_checkpoint_elsewhere_goes_on_and_an_emptied_result_is_refused(folder, monkeypatch):
    monkeypatch.setattr(
        "sbmlabc.commands.folder.write_results", lambda _, out, __: (out / "summary.txt").touch()
    )
    words = [*FIT.split(), "--checkpoint", "own.nc"]
    assert main([*words, "--max-simulations", "3000"]) == 0 and main(words) == 0
    assert abc.load_result("fit").stop_reason == "reached the noise level"
    assert main(["update", "fit", "sd.csv", "--out", "fit", "--overwrite"]) == 2
    (folder / "fit/result.nc").write_bytes(b"")
    assert main(FIT.split()) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_kills_at_random_moments_lose_nothing():
    assert len(kill_until_done("smc", seed=3, most=1)) == 1


def test_inspect_simulate_and_fit_with_a_table_of_priors(folder, capsys):
    (folder / "conditions.csv").write_text("experiment,A\n=1+1,1\n+b,2\n")
    (folder / "priors.csv").write_text("Name;Distribution;Min;Max\nkd;log-uniform;0,01;10\n")
    words = "simulate model.ant --times 0.5:2:0.5,3 --set kd=0.4 --conditions conditions.csv"
    words += " --noise 0.001 --seed 1 --out made.csv"
    assert main(words.split()) == 0 and main(words.split()) == 2
    made = pd.read_csv("made.csv")
    assert made["experiment"][::5].tolist() == ["'=1+1", "'+b"]
    assert made["time"][:5].tolist() == [0.5, 1, 1.5, 2, 3]
    files = ["model.ant", "made.csv", "--conditions", "conditions.csv"]
    assert main(["inspect", *files]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"kd parameter 1 inferred or observed", "rate parameter observed"} <= set(lines)
    assert {"made.csv A measurement A, with sd 10", "conditions.csv A condition A 2"} <= set(lines)
    assert "+b A 5 0.5 to 3 A = 2" in lines and lines[-1].startswith("Engine: native")
    assert main(["fit", *files, "--priors", "priors.csv", "--seed", "1"]) == 0
    assert abc.load_result("fit").best["kd"] == pytest.approx(0.4, rel=0.005)


def test_results_that_appear_during_a_run_are_kept(folder, monkeypatch):
    def after_another_run(*args, real=abc.abc_smc, **options):
        (folder / "fit/posterior.csv").write_text("another run's")
        return real(*args, **options)

    monkeypatch.setattr("sbmlabc.sampler.smc.abc_smc", after_another_run)
    assert main(FIT.split()) == 0
    assert (folder / "fit/posterior.csv").read_text() == "another run's"
    assert list(pd.read_csv("fit-2/posterior.csv")) == ["kd", "weight"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("model.ant", "broken.xml", "not valid SBML"),
        ("model.ant", "absent.xml", "No such file"),
        ("data.csv --conditions conditions.csv", "typo.csv", "Did you mean 'rate'"),
        ("data.csv", "empty.csv", "is empty"),
        ("kd=", "kdd=", "Did you mean 'kd'"),
        ("kd=", "rate=", "assignment rule. Choose from: kd"),
        ("(0,1)", "(1,0)", "reversed"),
        ("--seed 1", "--distance manhattan", "(--epsilon) or a budget (--max-simulations"),
        ("--seed 1", "--n-draws 10", "--n-draws needs --sampler mcmc"),
        ("--seed 1", "--out data.csv/fit", "Cannot write"),
    ],
)
def test_bad_input_gets_one_message(folder, capfd, old, new, message):
    assert main(FIT.replace(old, new).split()) == 2
    out, err = capfd.readouterr()
    assert not out and err.count("\n") == 1 and message in err


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_saves_the_last_generation(folder):
    code = (
        "import sys; from sbmlabc.cli import main; from sbmlabc.sampler.progress import Progress\n"
        "Progress.__call__ = lambda self, stage, *_: 'n 1,' in stage and print(flush=True)\n"
        "sys.exit(main())"
    )
    command = [sys.executable, "-c", code, *FIT.split(), "--engine", "roadrunner", "--epsilon", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        run.stdout.readline()
        run.send_signal(signal.SIGINT)
        out, err = run.communicate()
    assert (run.returncode, err) == (130, "")
    assert "interrupted" in out and len(pd.read_csv("fit/posterior.csv")) >= 1000


def test_import_and_help_load_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "sbmlabc", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "fit" in run.stdout and "numpy" not in run.stderr


def test_a_petab_problem_gets_its_exact_posterior(folder, capsys):
    assert main(["example", "conversion"]) == 0
    words = shlex.split(capsys.readouterr().out)[1:]
    assert main([*words, "--seed", "1", "--prior", "scale=normal(20,0.001)"]) == 0
    table = pd.read_csv("fit/posterior.csv")
    assert list(table) == ["k_on", "k_off", "scale", "sigma", "weight"]
    assert table.median()[:3].tolist() == pytest.approx([0.8, 0.3, 20], rel=0.1)
    assert table["scale"].std() == pytest.approx(0.001, rel=0.1)
    assert "Evidence:" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("data", "options", "is_exact"),
    [
        ("sd.csv", "", True),
        ("sd.csv", "--epsilon 3", False),
        ("sd.csv", "--sampler smc", False),
        ("data.csv", "", False),
        ("data.csv", "--noise A=lognormal(s) --prior s=loguniform(0.001,1)", True),
    ],
)
def test_a_noise_model_chooses_the_exact_posterior(folder, monkeypatch, data, options, is_exact):
    results = []
    monkeypatch.setattr(
        "sbmlabc.commands.folder.write_results", lambda found, *_: results.append(found)
    )
    assert main([*FIT.replace("data.csv", data).split(), *options.split()]) == 0
    assert results[0].converged is (True if is_exact else None)
    assert results[0].summary().loc["kd", "median"] == pytest.approx(0.25, abs=0.01)


def test_an_exact_fit_is_updated_under_another_noise(folder, monkeypatch):
    monkeypatch.setattr("sbmlabc.commands.folder.write_results", lambda *_: None)
    (folder / "more.csv").write_text("time,A\n0.5,0.79\n1.5,0.46\n4,0.14\n")
    assert main(FIT.replace("data.csv", "sd.csv").split()) == 0
    words = (
        "update fit more.csv --noise lognormal(s) --prior s=loguniform(0.001,1) --model model.ant"
    )
    assert main([*words.split(), "--seed", "1"]) == 0
    result = abc.load_result("updated")
    assert result.converged and [each.by_likelihood for each in result.rounds] == [True, True]
    assert result.samples["s"].median() == pytest.approx(0.03, abs=0.02)


def test_rivals_are_compared(folder, capsys):
    (folder / "rival.ant").write_text("A -> ; slow; slow = 1; A = 1")
    words = "compare model.ant rival.ant --data sd.csv --conditions conditions.csv --seed 1"
    words += " --prior kd=uniform(0,1) --prior slow=uniform(0,1)"
    for more in ([], ["--epsilon", "8"]):
        assert main([*words.split(), *more]) == 0
        rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:3]]
        assert rows[0][0] == "model.ant" and float(rows[0][1]) > 0.5 > float(rows[1][1])
    assert main([*words.split(), "--prior", "typo=uniform(0,1)"]) == 2
    assert "typo" in capsys.readouterr().err
    assert main([*words.split(), "--distance", "euclidean"]) == 2
    assert "ignores --distance" in capsys.readouterr().err
