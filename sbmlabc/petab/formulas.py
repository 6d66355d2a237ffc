"""PEtab's formulas, which the petab library parses into SymPy expressions, in SBML's syntax."""

from typing import Any

import sympy as sp

from ..errors import InputError

_OPERATORS = {
    "Add": "+", "Mul": "*", "Pow": "^", "And": "&&", "Or": "||",
    "Equality": "==", "Unequality": "!=", "StrictLessThan": "<", "LessThan": "<=",
    "StrictGreaterThan": ">", "GreaterThan": ">=",
}  # fmt: skip
_FORMS = {
    "log": "ln({0})",
    "Abs": "abs({0})",
    "Not": "!({0})",
    "sign": "piecewise(1, {0} > 0, -1, {0} < 0, 0)",
    "ITE": "({0} && {1} || (!({0}) && {2}))",
    "ExprCondPair": "{0}, {1}",
    "BooleanTrue": "true",
    "BooleanFalse": "false",
}
_FUNCTIONS = {"Piecewise": "piecewise", "Min": "min", "Max": "max", "exp": "exp"}
for _name in ("sin", "cos", "tan", "sec", "csc", "cot"):
    for _own in (_name, f"{_name}h"):
        _FUNCTIONS |= {_own: _own, f"a{_own}": f"arc{_own}"}


def number_of(expression: Any) -> float | None:
    """Return the value of an expression without symbols."""
    if not expression.is_number:
        return None
    if not expression.is_extended_real:
        raise InputError(f"A formula of the PEtab problem comes to {expression}, not a number.")
    return float(expression)


def to_text(expression: Any) -> str:
    kind = type(expression).__name__
    if expression.is_Symbol:
        return str(expression.name)
    if isinstance(expression, sp.Expr) and (number := number_of(expression)) is not None:
        return f"({number!r})".replace("inf", "1 / 0")
    if kind == "Mul":  # so that x / x is exactly 1, and no power has to be taken
        below = [arg for arg in expression.args if arg.is_Pow and arg.exp.is_negative]
        above = [to_text(arg) for arg in expression.args if arg not in below]
        return f"({' / '.join([' * '.join(above) or '1', *(to_text(1 / arg) for arg in below)])})"
    args = list(map(to_text, expression.args))
    if kind in _OPERATORS:
        return f"({f' {_OPERATORS[kind]} '.join(args)})"
    if kind in _FUNCTIONS:
        return f"{_FUNCTIONS[kind]}({', '.join(args)})"
    if kind not in _FORMS:
        raise InputError(f"The formula {expression} cannot be simulated. Write it otherwise.")
    return _FORMS[kind].format(*args)
