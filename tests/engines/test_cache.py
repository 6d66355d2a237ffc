import subprocess
import sys

import numpy as np
import pytest

import sbmlabc as abc
from sbmlabc.codegen import jit


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SBMLABC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def check(k=1):
    value = abc.load_model(f"x' = -{k} * x; x = 1").simulate([1], "x", engine="native").item()
    assert value == pytest.approx(np.exp(-k), rel=1e-5)


def test_code_is_compiled_once(cache, monkeypatch):
    check()
    monkeypatch.setattr(jit.CpuBackend, "generate_code", None)
    check()


def test_the_key_has_the_model_the_version_and_the_processor(cache, monkeypatch):
    check()
    check(2)
    monkeypatch.setattr(jit, "__version__", "other")
    check()
    plain = jit.get_host_backend()._replace(features="")
    monkeypatch.setattr("sbmlabc.engines.native.engine.get_host_backend", lambda: plain)
    check()
    assert len(list(cache.iterdir())) == 4


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + bytes(9)])
def test_a_damaged_file_is_replaced(cache, damage):
    check()
    (path,) = cache.iterdir()
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    check()
    assert path.read_bytes() == whole


def test_another_model_s_file_is_not_trusted(cache):
    check(1)
    check(2)
    first, second = cache.iterdir()
    first.write_bytes(second.read_bytes())
    check(1)
    check(2)


def test_a_cache_that_cannot_be_written_does_no_harm(cache):
    cache.write_text("a file in the way stops even root")
    check()


def test_concurrent_runs_share_a_cache(cache):
    code = "import sbmlabc; print(sbmlabc.load_model('x = 1; x\\' = 2').simulate([1], 'x').item())"
    runs = [
        subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(4)
    ]
    assert [float(run.communicate()[0]) for run in runs] == pytest.approx([3] * 4)
    assert len(list(cache.iterdir())) == 1
