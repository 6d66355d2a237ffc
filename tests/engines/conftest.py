import pytest


@pytest.fixture(params=["native", "cuda", "roadrunner"])
def engine(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(params=["native", "cuda"])
def compiled_engine(request, gpu):
    return request.param
