import numpy as np
import pytest
from numpy.testing import assert_allclose

import sbmlabc as abc

MODEL = abc.load_model("""
function twice(x) 2 * x end
function swap(x, y) twice(y) - x end
compartment V = 4; species C in V = 3; substanceOnly species N in V = 2 * 4
x = 0.3; y = 5; total := C + N
""")


def test_outputs_mean_what_they_mean_in_the_model(engine):
    expected = {
        "C": 3, "amount(C)": 12, "concentration(C)": 3, "[C]": 3,
        "N": 8, "amount(N)": 8, "concentration(N)": 2, "1 / [N]": 0.5,
        "amount(y)": 5, "concentration(V)": 4, "total": 11,
        "swap(y, x)": -4.4, "-y**2": -25, "time + 1": 3,
    }  # fmt: skip
    values = MODEL.simulate([2], list(expected), engine=engine)[0, 0]
    assert_allclose(values, list(expected.values()))


def test_each_function_matches_numpy(engine):
    x, y = 0.4, 2.5
    expected = {"ln(x)": np.log(x), "log10(x)": np.log10(x), "log(2, y)": np.log2(y)}
    expected |= {"root(3, y)": np.cbrt(y), "sqrt(y)": np.sqrt(y), "abs(x - y)": 2.1}
    expected |= {"min(x, y, 1)": x, "max(x, y)": y, "floor(y)": 2, "ceil(y)": 3}
    expected |= {"piecewise(1, x > y, 2, x < y && y != 1, 3)": 2, "xor(x < y, y > 1)": 0}
    pairs = zip(["sin", "cos", "tan"], ["csc", "sec", "cot"], strict=True)
    for name, reciprocal in [(a + h, b + h) for a, b in pairs for h in ("", "h")]:
        function, inverse = getattr(np, name), getattr(np, f"arc{name}")
        inside, outside = ("y", "x") if name == "cosh" else ("x", "y")
        expected |= {f"{name}(x)": function(x), f"{reciprocal}(x)": 1 / function(x)}
        expected[f"arc{name}({inside})"] = inverse({"x": x, "y": y}[inside])
        expected[f"arc{reciprocal}({outside})"] = inverse(1 / {"x": x, "y": y}[outside])
    values = MODEL.simulate([0], list(expected), {"x": x, "y": y}, engine=engine)[0, 0]
    assert dict(zip(expected, values, strict=True)) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("totl + 1", "nothing called 'totl'.*Did you mean 'total'"),
        ("log(C)", "ambiguous"),
        ("2 C", "Cannot read"),
        ("twice(1, 2)", "takes 1 arguments"),
        ("__import__('os').getcwd()", "Cannot read"),
        ("C" + " + C" * 5000, "longer than"),
    ],
)
def test_a_bad_output_is_named(formula, message):
    with pytest.raises(abc.InputError, match=message):
        MODEL.simulate([0], formula)


def test_a_rule_s_variable_cannot_be_set():
    with pytest.raises(abc.InputError, match=r"'total'.*assignment rule.*C, N"):
        MODEL.simulate([0], "C", {"total": 1})
