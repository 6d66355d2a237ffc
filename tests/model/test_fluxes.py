import numpy as np
from numpy.testing import assert_allclose

import sbmlabc as abc
from sbmlabc.codegen.expr import as_expr, evaluate, substitute, symbol
from sbmlabc.model.fluxes import compute_net_changes


def evaluate_net_changes(text, **values):
    changes = compute_net_changes(abc.load_model(text).equations)
    numbers = {symbol(name): as_expr(value) for name, value in values.items()}
    formulas = substitute(list(changes.values()), numbers)
    return {name: float(evaluate(x, [])) for name, x in zip(changes, formulas, strict=True)}


def test_fast_opposite_reactions_and_catalysts_cancel_exactly():
    text = "F: A + E -> B + E; 1; S: -> A; 1; T: -> E; 1; R: B -> A; 1; U: -> B; 1"
    actual = evaluate_net_changes(text, F=1e20, R=1e20, S=1, T=2, U=3)
    assert actual == {"A": 1, "E": 2, "B": 3}


def test_stoichiometries_scale_the_net_rate():
    text = "F: 2 A -> B; 1; R: B -> 2 A; 1; G: A -> 3 A; 1; H: B -> n C; 1; n = 2"
    actual = evaluate_net_changes(text, F=5, R=2, G=7, H=11, n=2)
    assert_allclose([actual[name] for name in "ABC"], np.array([-6 + 14, 3 - 11, 22]))
