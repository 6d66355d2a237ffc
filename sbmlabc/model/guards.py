"""Refusing models that would exhaust libSBML or Antimony, before they see them."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from typing import Any
from xml.parsers import expat

from ..errors import InputError
from ..limits import NESTING, OPERANDS, TERMS, check_limit

SPLIT = "Split the formula into assignment rules."
_MOST_SUBMODEL_LEVELS, _MAX_SUBMODEL_COUNT = 50, 10_000
_MODULO_COPIES, _MAX_MODULO_TERMS = 5, 50_000  # libSBML writes `a % b` with 5 copies of a and of b
# Comments, notes, texts in quotes, and the ends of lines that are continued.
_NO_MATHS = re.compile(
    r'/\*[\s\S]*?(?:\*/|\Z)|```[\s\S]*?(?:```|\Z)|"[^"\n]*"|(?:#|//).*|(?:\\|\.\.\.) *\n'
)


def blank_comments(text: str) -> str:
    """Replace comments, notes, strings and line continuations with as many spaces."""
    return _NO_MATHS.sub(lambda match: " " * len(match[0]), text)


def check_xml(text: str) -> None:
    """Any other fault is left to libSBML, which names its line."""
    parser, children = expat.ParserCreate(), [0]

    def enter(name: str, attributes: Any) -> None:
        children[-1] += 1
        children.append(0)
        check_limit("The levels of nested XML", len(children), NESTING, SPLIT)

    def leave(name: str) -> None:
        count = children.pop()
        if name.endswith(("apply", "piecewise")):
            check_limit("The terms of one formula", count, OPERANDS, SPLIT)

    def refuse(name: str, *_: Any) -> None:
        raise InputError(
            f"The model declares the XML entity {name!r}. Entities can read other files or grow "
            "without bound, and SBML needs none. Write its text in its place."
        )

    parser.StartElementHandler, parser.EndElementHandler = enter, leave
    parser.EntityDeclHandler = refuse
    with suppress(expat.ExpatError):
        parser.Parse(text, True)


def check_characters(what: str, text: str) -> None:
    """The libraries would stop reading at a zero, and cannot take half a character."""
    if match := re.search("[\0\ud800-\udfff]", text):
        raise InputError(
            f"{what} holds the character {match[0]!r}. Remove it, or save it as UTF-8."
        )


def check_infix(text: str) -> None:
    """Check a formula, or each statement of Antimony. The exact depth shows once it is read."""
    for statement in re.split(r"[;\n]", _NO_MATHS.sub(" ", text)):
        if "%" in statement:
            _check_modulo_expansion(statement)
        if len(statement) > NESTING:
            steps = (1 if each == "(" else -1 for each in re.findall(r"[()]", statement))
            check_limit(
                "The levels of a formula", max(accumulate(steps), default=0), NESTING, SPLIT
            )
            terms = re.split(r"[-+]", statement)
            factors = max(len(re.findall(r"[*/^&|!]", each)) for each in terms)
            check_limit("The terms of one formula", len(terms) + factors, OPERANDS, SPLIT)


def _check_modulo_expansion(formula: str) -> None:
    """Bound the operands that `%` copies, which grow exponentially if it is nested or chained."""
    # For each open parenthesis: the size of its completed terms, and that of the current product.
    totals, products, follows_operand = [0], [0], False
    copied_count, is_divisor = 0, [False]
    for token in re.findall(r"[\d.]+[eE][-+]?\d+|[\w.]+|\S", formula):
        size = int(token[0].isalnum() or token[0] in "._")
        if token == "(":
            totals.append(0)
            products.append(0)
            is_divisor.append(False)
        elif token == ")" and len(totals) > 1:
            size = max(totals.pop() + products.pop(), 1)
            is_divisor.pop()
        elif token == "%":
            copied_count += products[-1] * (_MODULO_COPIES - 1)
            products[-1], is_divisor[-1] = products[-1] * _MODULO_COPIES, True
        elif token in ",+-<>=&|" and follows_operand:
            totals[-1], products[-1], is_divisor[-1] = totals[-1] + products[-1], 0, False
        copied_count += size * (_MODULO_COPIES - 1) * is_divisor[-1]
        products[-1] += size * (_MODULO_COPIES if is_divisor[-1] else 1)
        follows_operand = size > 0
        check_limit(
            "The terms that % expands to", copied_count, _MAX_MODULO_TERMS, "Use rem(a, b)."
        )


def check_depth(tree: Any, children: Callable[[Any], list[Any]]) -> None:
    level, depth = [tree], 0
    while level:
        level, depth = [child for node in level for child in children(node)], depth + 1
        check_limit("The levels of a formula", depth, NESTING, SPLIT)


def check_submodels(document: Any, read: Callable[[Any, str], Any]) -> None:
    """Count what the submodels expand to. `read(document, source)` gives an external document."""
    sizes: dict[tuple[str, str], tuple[int, int]] = {}

    def measure_model(parent: Any, name: str, level: int) -> tuple[int, int]:
        """Return the number of elements and of submodel copies."""
        check_limit(
            "The levels of submodels", level, _MOST_SUBMODEL_LEVELS, "Does one hold itself?"
        )
        if (key := (parent.getLocationURI(), name)) in sizes:
            return sizes[key]
        comp, model = parent.getPlugin("comp"), parent.getModel()
        element_count = copy_count = 0
        if comp is not None and (external := comp.getExternalModelDefinition(name)) is not None:
            if (other := read(parent, external.getSource())) is not None:
                element_count, copy_count = measure_model(other, external.getModelRef(), level + 1)
        else:
            defined = None if comp is None else comp.getModelDefinition(name)
            model = model if defined is None else defined
            element_count = 0 if model is None else 1 + model.getListOfAllElements().getSize()
            plugin = None if model is None else model.getPlugin("comp")
            for submodel in () if plugin is None else plugin.getListOfSubmodels():
                elements, copies = measure_model(parent, submodel.getModelRef(), level + 1)
                element_count, copy_count = element_count + elements, copy_count + copies + 1
        check_limit("The elements that the submodels expand to", element_count, TERMS)
        check_limit("The copies that submodels expand to", copy_count, _MAX_SUBMODEL_COUNT)
        sizes[key] = element_count, copy_count
        return sizes[key]

    measure_model(document, "", 0)
