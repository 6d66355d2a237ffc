import os
import sys

import pytest
from gpu_emulation import emulate_missing_gpu
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SBMLABC_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def gpu(monkeypatch):
    """The machine's GPU or, without one, its kernels on the CPU."""
    emulate_missing_gpu(monkeypatch.setattr)


@pytest.fixture(params=["native", "roadrunner"])
def engine(request):
    return request.param


@pytest.fixture
def processes_at_once(monkeypatch):
    """Even the shortest run waits for its processes, and gives them part of each round."""
    from sbmlabc.sampler.workers.processes import Processes

    are_of_use = Processes._are_of_use

    def once_started(self, seconds):
        are_of_use(self, 1e9)
        if self._pool:
            self._first.exception()
        return are_of_use(self, 1e9)

    monkeypatch.setattr(Processes, "_are_of_use", once_started)


@pytest.fixture
def module_with_a_global(tmp_path, monkeypatch):
    """Its function uses a value that another process would not see."""
    text = "TARGET = 1\ndef distance(theta, rng):\n    return abs(theta.sum(1) - TARGET)\n"
    (tmp_path / "with_a_global.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    import with_a_global

    with_a_global.TARGET = 3
    yield with_a_global
    del sys.modules["with_a_global"]


@pytest.fixture
def suites():
    if not os.path.isdir(os.environ.get("SBMLABC_SUITES", "")):  # noqa: PTH112
        pytest.skip("SBMLABC_SUITES does not name a folder of public test suites")
    return os.environ["SBMLABC_SUITES"]


@pytest.fixture
def to_sbml():
    import antimony

    def convert(text):
        antimony.clearPreviousLoads()
        assert antimony.loadAntimonyString(text) >= 0, antimony.getLastError()
        return antimony.getSBMLString(antimony.getMainModuleName())

    return convert
