"""libSBML's syntax trees as expression graphs."""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import libsbml as sb

from ..codegen.expr import TIME, Expr, apply, as_expr, fold, select, substitute, symbol, walk
from ..errors import InputError, UnsupportedError, suggest
from ..limits import MAX_CALL_DEPTH, TERMS, check_limit
from .guards import check_characters, check_depth, check_infix

TIME_CALL = "time()"  # in a formula, the simulation time even if the model has the id `time`
_FRACTION_ARGUMENT = re.compile(r"(?<=\w) *(\( *[-+]? *\d+ */ *[-+]? *\d+ *\))")


def _piecewise(*args: Expr) -> Expr:
    result = args[-1] if len(args) % 2 else as_expr(math.nan)
    for value, condition in reversed(list(zip(args[::2], args[1::2], strict=False))):
        result = select(condition, value, result)
    return result


def _chain(compare: Callable[[Expr, Expr], Expr]) -> Callable[..., Expr]:
    return lambda *args: fold("and", (compare(a, b) for a, b in pairwise(args)), 1)


def _xor(*args: Expr) -> Expr:
    result = as_expr(0)
    for arg in args:
        result = select(arg, ~result, result)
    return result


def _unary(op: str) -> Callable[[Expr], Expr]:
    return lambda x: apply(op, x)


def _one_over(op: str, x: Expr) -> Expr:
    return 1 / apply(op, x)


def _of_one_over(op: str, x: Expr) -> Expr:
    return apply(op, 1 / x)


_BUILDERS: dict[int, Callable[..., Any]] = {
    sb.AST_PLUS: lambda *args: fold("add", args, 0),
    sb.AST_TIMES: lambda *args: fold("mul", args, 1),
    sb.AST_MINUS: lambda a, b=None: -a if b is None else a - b,
    sb.AST_DIVIDE: lambda a, b: a / b,
    sb.AST_POWER: lambda a, b: a**b,
    sb.AST_FUNCTION_POWER: lambda a, b: a**b,
    sb.AST_FUNCTION_ROOT: lambda degree, x: x ** (1 / degree),
    sb.AST_FUNCTION_LOG: lambda base, x: apply("log", x) / apply("log", base),
    sb.AST_FUNCTION_MIN: lambda *args: fold("min", args, math.nan),
    sb.AST_FUNCTION_MAX: lambda *args: fold("max", args, math.nan),
    sb.AST_FUNCTION_PIECEWISE: _piecewise,
    sb.AST_RELATIONAL_LT: _chain(lambda a, b: a < b),
    sb.AST_RELATIONAL_LEQ: _chain(lambda a, b: a <= b),
    sb.AST_RELATIONAL_GT: _chain(lambda a, b: a > b),
    sb.AST_RELATIONAL_GEQ: _chain(lambda a, b: a >= b),
    sb.AST_RELATIONAL_EQ: _chain(lambda a, b: a.equals(b)),
    sb.AST_RELATIONAL_NEQ: lambda a, b: ~a.equals(b),
    sb.AST_LOGICAL_AND: lambda *args: fold("and", (1, *args), 1),
    sb.AST_LOGICAL_OR: lambda *args: fold("or", (0, *args), 0),
    sb.AST_LOGICAL_XOR: _xor,
    sb.AST_LOGICAL_IMPLIES: lambda a, b: ~a | b,
    sb.AST_NAME_TIME: lambda: TIME,
    sb.AST_CONSTANT_E: lambda: math.e,
    sb.AST_CONSTANT_PI: lambda: math.pi,
    sb.AST_CONSTANT_TRUE: lambda: 1,
    sb.AST_CONSTANT_FALSE: lambda: 0,
    sb.AST_LOGICAL_NOT: _unary("not"),
    sb.AST_FUNCTION_LN: _unary("log"),
    sb.AST_FUNCTION_EXP: _unary("exp"),
    sb.AST_FUNCTION_ABS: _unary("abs"),
    sb.AST_FUNCTION_FLOOR: _unary("floor"),
    sb.AST_FUNCTION_CEILING: _unary("ceil"),
    sb.AST_FUNCTION_FACTORIAL: _unary("factorial"),
    sb.AST_FUNCTION_RATE_OF: _unary("rateOf"),
    sb.AST_FUNCTION_REM: partial(apply, "rem"),
    sb.AST_FUNCTION_QUOTIENT: partial(apply, "quotient"),
}
for _op, _reciprocal in [
    ("sin", "CSC"), ("cos", "SEC"), ("tan", "COT"),
    ("sinh", "CSCH"), ("cosh", "SECH"), ("tanh", "COTH"),
]:  # fmt: skip
    _BUILDERS |= {
        getattr(sb, f"AST_FUNCTION_{_op.upper()}"): _unary(_op),
        getattr(sb, f"AST_FUNCTION_ARC{_op.upper()}"): _unary(f"a{_op}"),
        getattr(sb, f"AST_FUNCTION_{_reciprocal}"): partial(_one_over, _op),
        getattr(sb, f"AST_FUNCTION_ARC{_reciprocal}"): partial(_of_one_over, f"a{_op}"),
    }


def adopt(node: Any) -> Any:
    """Return a syntax node with libSBML's own methods.

    Once libSEDML is imported, as Tellurium does, SWIG wraps every node in that library's class.
    """
    node.__class__ = sb.ASTNode
    return node


def all_elements(model: Any) -> list[Any]:
    """Return all that a model holds. In libSEDML's class, the list would never end."""
    found = model.getListOfAllElements()
    found.__class__ = sb.SBaseList
    return [found.get(i) for i in range(found.getSize())]


def nodes(tree: Any) -> Iterator[Any]:
    """Yield the nodes of a syntax tree, parents first and later children before earlier ones."""
    stack = [tree]
    while stack:
        node = adopt(stack.pop())
        yield node
        stack.extend(_children(node))


def _children(node: Any) -> list[Any]:
    return [node.getChild(i) for i in range(adopt(node).getNumChildren())]


class Translator:
    """Translates the maths of one model, writing out calls to its function definitions."""

    def __init__(self, model: Any) -> None:
        self._definitions = {f.getId(): f for f in model.getListOfFunctionDefinitions()}
        self._bodies: dict[str, Expr | None] = {}
        self._sizes: dict[Expr, int] = {}  # with shared terms written out, as RoadRunner does

    def __call__(self, tree: Any) -> Expr:
        values: list[Expr] = []
        for node in reversed(list(nodes(tree))):
            first = len(values) - node.getNumChildren()
            values[first:] = [self._translate(node, values[first:])]
        return values[0]

    def _translate(self, node: Any, args: list[Expr]) -> Expr:
        kind = node.getType()
        if kind == sb.AST_NAME:
            return symbol(node.getName())
        if node.isNumber() or kind == sb.AST_NAME_AVOGADRO:
            return as_expr(node.getValue())
        if kind == sb.AST_FUNCTION:
            return self._call(node.getName(), args)
        if kind not in _BUILDERS:
            name = "delay" if kind == sb.AST_FUNCTION_DELAY else node.getName()
            raise UnsupportedError(
                f"The model uses {name}(), in {sb.formulaToL3String(node)}, which no engine can "
                "simulate deterministically. Rewrite the model without it."
            )
        try:
            return as_expr(_BUILDERS[kind](*args))
        except TypeError:
            raise InputError(
                f"{sb.formulaToL3String(node)} has the wrong number of arguments."
            ) from None

    def _call(self, name: str, args: list[Expr]) -> Expr:
        definition = self._definitions.get(name)
        if definition is None or definition.getBody() is None:
            hint = (
                suggest(name, self._definitions)
                or "If its brackets hold a unit, check its spelling."
            )
            raise InputError(f"The function {name!r} is not defined. {hint}")
        arguments = map(definition.getArgument, range(definition.getNumArguments()))
        names = [adopt(argument).getName() for argument in arguments]
        if len(names) != len(args):
            raise InputError(f"{name}() takes {len(names)} arguments but is given {len(args)}.")
        if name not in self._bodies:
            self._bodies[name] = None
            depth = list(self._bodies.values()).count(None)
            check_limit("The levels of calls between functions", depth, MAX_CALL_DEPTH)
            self._bodies[name] = self(definition.getBody())
        body = self._bodies[name]
        if body is None:
            raise InputError(f"The function {name!r} calls itself, which SBML does not allow.")
        (found,) = substitute([body], dict(zip(map(symbol, names), args, strict=True)))
        for node in walk([found], self._sizes):
            self._sizes[node] = 1 + sum(self._sizes[arg] for arg in node.args)
        check_limit(f"The terms of a call of {name}(), written out", self._sizes[found], TERMS)
        return found


_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "lt": "<", "le": "<=", "eq": "=="}


def to_formula(expression: Expr, time: str) -> str:
    """Write an expression in ids as text for `parse_formula`, with `time` for the time."""
    text = {TIME: time}
    for node in walk([expression], text):
        args = [text[arg] for arg in node.args]
        if not args:
            text[node] = f"({node.value})"
        elif node.op in _INFIX:
            text[node] = f"({args[0]} {_INFIX[node.op]} {args[1]})"
        elif node.op == "select":
            text[node] = f"piecewise({args[1]}, {args[0]}, {args[2]})"
        else:
            text[node] = f"{ {'neg': '-', 'log': 'ln'}.get(node.op, node.op) }({', '.join(args)})"
    return text[expression]


def parenthesize_fractions(text: str) -> str:
    """libSBML's lexer reads "(1/2)" as one number, even if the parentheses belong to a call."""
    return _FRACTION_ARGUMENT.sub(r"(\1)", text)


def parse_formula(text: str, model: Any) -> Any:
    """Return the syntax tree of a formula. The model's ids take precedence over built-in names."""
    check_characters("A formula", text)
    if match := re.search(r"[^\0-\x7f]", text):  # libSBML would ignore the rest
        raise InputError(f"Cannot read {text!r} as an id or a formula. Replace {match[0]!r}.")
    check_infix(text)
    settings = sb.L3ParserSettings()
    settings.setModel(model)
    settings.setParseLog(sb.L3P_PARSE_LOG_AS_ERROR)  # some mean ln by it, and some log10
    settings.setParseUnits(False)  # or "2 A" would be the number 2, in the unit A
    settings.setComparisonCaseSensitivity(True)
    tree = sb.parseL3FormulaWithSettings(parenthesize_fractions(text), settings)
    if tree is None:
        raise InputError(f"Cannot read {text!r} as an id or a formula. {sb.getLastParseL3Error()}")
    check_depth(tree, _children)
    if TIME_CALL in text:
        for node in nodes(tree):
            is_call = node.getType() == sb.AST_FUNCTION and not node.getNumChildren()
            if is_call and node.getName() == "time":
                node.setType(sb.AST_NAME_TIME)
                node.setName("time")
    return tree
