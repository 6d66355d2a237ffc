"""Edits to a libSBML model, which every engine then sees alike."""

from typing import Any

import libsbml as sb

from .mathml import adopt, nodes, parse_formula

_INSTANT = 1e-9  # how long an equality with time holds, as a share of its other side


def unused_prefix(model: Any) -> str:
    prefix = "sbmlabc_"
    lists = (model.getListOfParameters(), model.getListOfSpecies(), model.getListOfReactions())
    ids = [each.getId() for part in (*lists, model.getListOfCompartments()) for each in part]
    while any(name.startswith(prefix) for name in ids):
        prefix += "_"
    return prefix


def add_parameter(model: Any, name: str, value: float, constant: bool = True) -> str:
    parameter = model.createParameter()
    parameter.setId(name)
    parameter.setValue(value)
    parameter.setConstant(constant)
    return name


def let_change(model: Any, name: str) -> None:
    """Allow events to assign to a quantity, without letting reactions change a constant species."""
    element = model.getElementBySId(name)
    if model.getSpecies(name) and element.getConstant():
        element.setBoundaryCondition(True)
    element.setConstant(False)


def assign_initially(model: Any, name: str, formula: str) -> None:
    model.removeInitialAssignment(name)
    assignment = model.createInitialAssignment()
    assignment.setSymbol(name)
    assignment.setMath(parse_formula(formula, model))


def add_rule(model: Any, name: str, tree: Any) -> str:
    """Add a parameter whose value is always that of a syntax tree."""
    rule = model.createAssignmentRule()
    rule.setVariable(add_parameter(model, name, 0.0, constant=False))
    rule.setMath(tree)
    return name


def add_event(model: Any, condition: str, values: dict[str, str], initially: bool) -> Any:
    event = model.createEvent()
    event.setUseValuesFromTriggerTime(False)
    trigger = event.createTrigger()
    trigger.setInitialValue(initially)
    trigger.setPersistent(True)
    trigger.setMath(parse_formula(condition, model))
    for name, formula in values.items():
        assignment = event.createEventAssignment()
        assignment.setVariable(name)
        assignment.setMath(parse_formula(formula, model))
    return event


def math_nodes(model: Any) -> list[Any]:
    """Return the nodes of all the model's maths, each after those below it."""
    holders = [*model.getListOfRules(), *model.getListOfInitialAssignments()]
    holders += model.getListOfFunctionDefinitions()
    holders += [reaction.getKineticLaw() for reaction in model.getListOfReactions()]
    for event in model.getListOfEvents():
        holders += [event.getTrigger(), event.getDelay(), event.getPriority()]
        holders += event.getListOfEventAssignments()
    return [node for holder in holders for node in _nodes_of(holder)]


def become(node: Any, other: Any) -> None:
    """Turn a node into another operation, in place."""
    children = [adopt(other.getChild(i)).deepCopy() for i in range(adopt(other).getNumChildren())]
    while node.getNumChildren():
        node.removeChild(0)
    node.setType(other.getType())
    for child in children:
        node.addChild(child)


def filled(formula: str, **parts: Any) -> Any:
    """Return the syntax tree of an operation, with copies of trees in place of its names."""
    template = adopt(sb.parseL3Formula(formula))
    for node in list(nodes(template)):
        for i in range(node.getNumChildren()):
            child = adopt(node.getChild(i))
            if child.getType() == sb.AST_NAME and child.getName() in parts:
                node.replaceChild(i, adopt(parts[child.getName()]).deepCopy())
    return template


def offset_time(model: Any, offset: str) -> None:
    for node in filter(is_time, math_nodes(model)):
        become(node, filled(f"time + {offset}"))


def is_time(node: Any) -> bool:
    return node.getType() == sb.AST_NAME_TIME


def widen_instants(model: Any) -> None:
    """Make an equality with time behind a trigger hold for a moment, so that it can be located.

    Otherwise `time == 5` would fire only if 5 happened to be among the times asked for.
    """
    holders, seen = [event.getTrigger() for event in model.getListOfEvents()], set[str]()
    for holder in holders:  # which grows by the rules that they use
        names = {node.getName() for node in _nodes_of(holder) if node.getType() == sb.AST_NAME}
        holders += map(model.getAssignmentRule, sorted(names - seen))
        seen |= names
        for node in _nodes_of(holder):
            if node.getType() == sb.AST_RELATIONAL_EQ and node.getNumChildren() == 2:
                other, clock = sorted((node.getChild(0), node.getChild(1)), key=_has_time)
                if _has_time(clock):
                    width = f"{_INSTANT} * piecewise(1, b == 0, abs(b))"
                    become(node, filled(f"a >= b && a <= b + {width}", a=clock, b=other))


def _has_time(tree: Any) -> bool:
    return any(map(is_time, nodes(tree)))


def _nodes_of(holder: Any) -> list[Any]:
    return list(nodes(holder.getMath()))[::-1] if holder is not None and holder.isSetMath() else []
