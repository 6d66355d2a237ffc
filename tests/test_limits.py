import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sbmlabc as abc
from sbmlabc.limits import MODEL_BYTES, TABLE_BYTES

MODEL = abc.load_model("x' = 7; x = 1; k = 2")
SEVEN = '<cn type="integer"> 7 </cn>'
PRIOR = abc.Prior(k=abc.Uniform(0, 1))


def with_math(math):
    return MODEL.equations.sbml.replace(SEVEN, math)


def with_doctype(declarations):
    head, rest = MODEL.equations.sbml.split("?>", 1)
    return f"{head}?><!DOCTYPE sbml [{declarations}]>{rest.replace(' 7 ', '&e;')}"


def doubling(first, each, levels):
    return "\n".join([first, *(each.format(i=i + 1, j=i) for i in range(levels))])


@pytest.mark.parametrize(
    "model",
    [
        with_math("<apply><sin/>" * 20_000 + SEVEN + "</apply>" * 20_000),
        with_math("<apply><plus/>" + SEVEN * 20_000 + "</apply>"),
        "x' = " + "(" * 20_000 + "x" + ")" * 20_000,
        "x' = " + "- " * 3000 + "x",
        "x' = x" + " -\\\n x" * 20_000,
        "x' = x" + " % x" * 12,
        "function f(x) x * x end\nx' = " + "f(" * 40 + "x" + ")" * 40,
        doubling("function f0(x) sin(x) end", "function f{i}(x) f{j}(f{j}(x)) end", 18)
        + "\ny := f18(2)",
        "x' = " + "x % (" * 12 + "x" + ")" * 12,
        doubling("function f0(x) x end", "function f{i}(x) f{j}(x) end", 100),
        doubling("model m0() k = 1; end", "model m{i}() s: m{j}(); end", 50),
        doubling("model m0() k = 1; end", "model m{i}() a: m{j}(); b: m{j}(); end", 17),
    ],
    ids=[
        "deep XML",
        "wide XML",
        "brackets",
        "signs",
        "terms",
        "remainders",
        "squares",
        "functions",
        "nested modulo",
        "call depth",
        "submodel depth",
        "submodel copies",
    ],
)
def test_a_model_beyond_a_limit_is_refused(model):
    with pytest.raises(abc.InputError, match="is the limit"):
        abc.load_model(model)


def test_outputs_that_would_overflow_a_stack():
    with pytest.raises(abc.InputError, match="is the limit"):
        MODEL.simulate([1], "-".join("x" * 1500))
    found = MODEL.simulate([1], ["factorial(x * 1e7)", "factorial(k + 1)"], engine="roadrunner")
    assert found.ravel().tolist() == [float("inf"), 6]
    assert np.isnan(MODEL.simulate([1], "factorial(x + nan)", engine="roadrunner"))


def test_imports_are_checked_and_comments_are_not(tmp_path):
    (tmp_path / "inner.xml").write_text(with_doctype('<!ENTITY e "1">'))
    (tmp_path / "outer.ant").write_text('import "inner.xml"')
    with pytest.raises(abc.InputError, match="XML entity"):
        abc.load_model(tmp_path / "outer.ant")
    assert abc.load_model(f"/* {'-' * 5000} */ k = 1").parameters == ["k"]


def test_submodels_that_multiply_are_refused():
    parts = "".join(f'<comp:submodel comp:id="{k}" comp:modelRef="m{{j}}"/>' for k in "ab")
    level = (
        f'<comp:modelDefinition id="m{{i}}"><comp:listOfSubmodels>{parts}</comp:listOfSubmodels>'
    )
    definitions = doubling('<comp:modelDefinition id="m0"/>', level + "</comp:modelDefinition>", 40)
    text = (
        '<sbml xmlns="http://www.sbml.org/sbml/level3/version1/core" level="3" version="1" '
        'xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1" comp:required="true">'
        f"<model><comp:listOfSubmodels>{parts.format(j=40)}</comp:listOfSubmodels></model>"
        f"<comp:listOfModelDefinitions>{definitions}</comp:listOfModelDefinitions></sbml>"
    )
    with pytest.raises(abc.InputError, match="submodels expand to"):
        abc.load_model(text)


def test_entities_neither_read_nor_expand(tmp_path):
    (tmp_path / "secret").write_text("12345")
    laughs = (
        doubling('<!ENTITY a0 "1">', '<!ENTITY a{i} "&a{j};&a{j};">', 40) + '<!ENTITY e "&a40;">'
    )
    for declarations in (f'<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}">', laughs):
        with pytest.raises(abc.InputError, match="XML entity") as error:
            abc.load_model(with_doctype(declarations))
        assert "12345" not in str(error.value)


def test_files_and_tables_beyond_a_limit_are_refused(tmp_path):
    path = tmp_path / "large.csv"
    for read, size in ((abc.load_model, MODEL_BYTES), (abc.read_experiments, TABLE_BYTES)):
        with path.open("wb") as file:
            file.truncate(size + 1)
        with pytest.raises(abc.InputError, match=f"{size:,} is the limit"):
            read(path)
    path.write_text("time,A\n" + "1,2\n" * 10_000 + "," * 10_000)
    with pytest.raises(abc.InputError, match="The cells of"):
        abc.read_experiments(path)


@pytest.mark.parametrize(
    ("sampler", "option"),
    [
        (abc.abc_smc, "n_particles"),
        (abc.abc_smc, "min_ess"),
        (abc.abc_mcmc, "n_draws"),
        (abc.abc_mcmc, "n_chains"),
        (abc.tempered_smc, "n_particles"),
    ],
)
def test_too_many_particles_are_refused(sampler, option):
    threshold = {} if sampler is abc.tempered_smc else {"epsilon": 1}
    with pytest.raises(abc.InputError, match="is the limit"):
        sampler(lambda theta: 1 / 0, PRIOR, **{option: 10**8}, **threshold)


def texts_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.characters(), max_size=25).map("".join)


CELLS = (
    "time",
    "experiment",
    "A",
    "A_sd",
    "value",
    "name",
    "set k",
    " (min)",
    "min",
    "1",
    "2,5",
    "-inf",
)


@settings(max_examples=300)
@given(
    st.sampled_from(
        ["", "time,A\n", "experiment;time;A;A_sd\n", "time name value\n", "parameter,prior\n"]
    ),
    texts_of(*CELLS, *3 * (",", ";", "\n"), "\t", " ", '"', "\r", "# ", "uniform(", ")", "1,1\n"),
)
def test_any_table_is_read_or_refused(tmp_path_factory, header, body):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_bytes((header + body).encode(errors="surrogatepass"))
    with contextlib.suppress(abc.InputError):
        assert all(len(each.times) for each in abc.read_experiments(path))
    with contextlib.suppress(abc.InputError):
        assert abc.read_experiments({"time": [1], "A": [1]}, path)
    with contextlib.suppress(abc.InputError):
        assert abc.read_prior(path).names


@settings(max_examples=500)
@given(
    texts_of(
        *"xk()[],+-*/^%<!1 ",
        "amount(",
        "piecewise(",
        "rateOf(",
        "lambda(",
        "log(",
        "max(",
        "1e999",
        "&&",
    )
)
def test_any_formula_is_read_or_refused(text):
    with contextlib.suppress(abc.InputError):
        assert MODEL.equations.output(text).op
