"""A system as SBML on which RoadRunner's fast reset is right.

Setting `init(k)` on RoadRunner's executable model and resetting takes microseconds, but it is
only right for plain parameters that feed initial assignments of values. So every input becomes
such a parameter, and whatever RoadRunner would fix at load time is moved into assignments.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import libsbml as sb

from ..codegen.expr import ZERO, Expr, apply, dependents, leaves, walk
from ..model.analysis import STAIRS, is_fractional_power
from ..model.edits import (
    add_event,
    add_parameter,
    add_rule,
    assign_initially,
    become,
    filled,
    is_time,
    math_nodes,
    offset_time,
    unused_prefix,
)
from ..model.equations import Equations, species_references, stoichiometry_of
from ..model.mathml import TIME_CALL, adopt, nodes, parse_formula, to_formula
from ..model.system import System
from .base import TIME_TOLERANCE

MAX_FLIPS = 20_000  # of all comparisons in one solve; 20 if they come at once
_TIMED_FLIP_COST = 0.005  # a comparison that reads no state cannot chatter, so it counts less


class Rewritten(NamedTuple):
    sbml: str
    inputs: list[str]  # the parameter that carries each input, then the start time
    outputs: list[str]  # the parameter that holds each output
    switches: list[str]  # a parameter for each comparison or staircase that can flip
    event_switch: str | None  # in a model with delayed events: to be set to 1 after a reset
    violation_flag: str | None  # in a model with constraints: 1 once one has been violated
    time_shift: float  # the fraction of the elapsed time by which outputs must be delayed


def rewrite(system: System, extra_outputs: Sequence[Expr], clamps_roots: bool) -> Rewritten:
    """Return the SBML of `system`.

    Args:
        extra_outputs: Expressions in the model's ids, which follow the system's outputs.
        clamps_roots: Whether a power with a fractional exponent takes a negative base as 0.
    """
    document = system.equations.document.clone()
    model = document.getModel()
    prefix = unused_prefix(model)
    inputs = [add_parameter(model, f"{prefix}in{i}", 1.0) for i in range(len(system.inputs) + 1)]
    for name, carrier in zip(system.inputs, inputs, strict=False):
        assign_initially(model, name, carrier)
    outputs = [
        add_rule(model, f"{prefix}out{i}", system.equations.syntax_tree(formula))
        for i, formula in enumerate(system.outputs)
    ]
    if clamps_roots:
        _clamp_roots(model)
    for expression in extra_outputs:
        outputs.append(add_rule(model, f"{prefix}out{len(outputs)}", _parse(expression, model)))
    violation_flag = _watch_constraints(model, system, f"{prefix}violated")
    for parameter in model.getListOfParameters():
        if not parameter.isSetValue():  # RoadRunner refuses these even where they are not used
            parameter.setValue(1.0)
    for name in leaves(system.equations.algebraic, "symbol"):
        if name in system.equations.settable and not system.equations.changes(name):
            model.getElementBySId(name).setConstant(True)  # so that no rule is solved for it
    for compartment in model.getListOfCompartments():
        if not compartment.isSetSize():
            compartment.setSize(1.0)
    _assign_initial_species(model, system, prefix)
    _move_stoichiometry_into_rates(model, prefix)
    _dilute_rates(model, system.equations)
    _bound_factorials(model)
    time_shift = _delay_strict_triggers(model, system, inputs[-1])
    offset_time(model, inputs[-1])
    switches = _watch_switches(model, system, prefix, f"({TIME_CALL} + {inputs[-1]})")
    delayed = any(event.isSetDelay() for event in model.getListOfEvents())
    switch = _hold_back_events(model, f"{prefix}armed") if delayed else None
    sbml = sb.writeSBMLToString(document)
    return Rewritten(sbml, inputs, outputs, switches, switch, violation_flag, time_shift)


def find_root_bases(system: System) -> list[Expr]:
    """Return the time-dependent bases of powers with fractional exponents, in the model's ids."""
    equations = system.equations
    roots = [*equations.assigned.values(), *equations.rates.values(), *equations.event_math]
    powers = filter(is_fractional_power, walk([*roots, *map(equations.output, system.outputs)]))
    return [base for base in dict.fromkeys(node.args[0] for node in powers) if system.moves(base)]


def _parse(expression: Expr, model: Any) -> Any:
    return parse_formula(to_formula(expression, TIME_CALL), model)


def _clamp_roots(model: Any) -> None:
    for node in math_nodes(model):
        if node.getType() == sb.AST_FUNCTION_ROOT:
            index, formula = node.getNumChildren() - 1, "max(base, 0)"
        elif node.getType() in (sb.AST_POWER, sb.AST_FUNCTION_POWER):
            index, formula = 0, "max(base, piecewise(-INF, floor(exponent) == exponent, 0))"
        else:
            continue
        last_child = adopt(node.getChild(node.getNumChildren() - 1))
        if index < node.getNumChildren() - 1 and last_child.isInteger():
            continue
        clamped = filled(formula, base=node.getChild(index), exponent=last_child)
        node.replaceChild(index, clamped.deepCopy())


def _watch_constraints(model: Any, system: System, flag: str) -> str | None:
    """Replace the constraints with an event that sets the parameter `flag`."""
    violation, margins = system.constraints
    if violation is ZERO:
        return None
    for name, margin in margins.items():
        assign_initially(model, add_parameter(model, name, 0.0), to_formula(margin, TIME_CALL))
    add_parameter(model, flag, 0.0, constant=False)
    trigger = "true" if violation.op == "number" else to_formula(violation, TIME_CALL)
    add_event(model, trigger, {flag: "1"}, initially=False)
    return flag


def _delay_strict_triggers(model: Any, system: System, start: str) -> float:
    """Order events and outputs as if the times that events compute had no rounding error.

    Each `time > x` is delayed by TIME_TOLERANCE. Outputs must be delayed by the returned half of
    that, so that they precede it and follow `time >= x`.
    """
    cursor_times = {cursor.time for cursor in system.cursors}
    triggers = [event.trigger for event in system.equations.events]
    comparisons = [node for node in dependents(triggers, "time") if node.op in ("lt", "le")]
    targets = system.equations.event_targets.keys() - cursor_times
    if targets.isdisjoint(leaves(comparisons, "symbol")):
        return 0.0
    for event in model.getListOfEvents():
        trigger = event.getTrigger()
        for node in list(nodes(trigger.getMath())) if trigger and trigger.isSetMath() else ():
            is_strict = node.getType() in (sb.AST_RELATIONAL_GT, sb.AST_RELATIONAL_LT)
            if is_strict and node.getNumChildren() == 2:
                greater = node.getChild(int(node.getType() == sb.AST_RELATIONAL_LT))
                for time in list(filter(is_time, nodes(greater))):
                    become(time, filled(f"time - {TIME_TOLERANCE} * (time - {start})"))
    return TIME_TOLERANCE / 2


def _is_computed(model: Any, name: str) -> bool:
    found = (model.getInitialAssignment(name), model.getAssignmentRule(name))
    return any(each is not None and each.isSetMath() for each in found)


def _assign_initial_species(model: Any, system: System, prefix: str) -> None:
    """Make a species follow its compartment's initial size; RoadRunner uses the size at load."""
    for i, element in enumerate(model.getListOfSpecies()):
        name = element.getId()
        volume, is_amount = system.equations.species[name][:2]
        if not _is_computed(model, volume) or _is_computed(model, name):
            continue
        if element.isSetInitialAmount():
            value, factor = element.getInitialAmount(), "" if is_amount else f" / {volume}"
        elif element.isSetInitialConcentration():
            value, factor = element.getInitialConcentration(), f" * {volume}" if is_amount else ""
        else:
            continue
        assign_initially(model, name, add_parameter(model, f"{prefix}s{i}", value) + factor)


def _move_stoichiometry_into_rates(model: Any, prefix: str) -> None:
    """Replace each computed stoichiometry with a reaction of its own at that multiple."""
    for reaction in list(model.getListOfReactions()):
        for reference, sign in list(species_references(reaction)):
            name, species = reference.getId(), reference.getSpecies()
            if not name or not (_is_computed(model, name) or model.getRateRule(name)):
                continue
            value, constant = stoichiometry_of(reference), reference.getConstant()
            reference.removeFromParentAndDelete()
            reaction.createModifier().setSpecies(species)
            add_parameter(model, name, value, constant and not model.getRule(name))
            extra = model.createReaction()
            extra.setId(f"{prefix}r{model.getNumReactions()}")
            extra.setReversible(True)
            moved = extra.createProduct() if sign > 0 else extra.createReactant()
            moved.setSpecies(species)
            moved.setStoichiometry(1.0)
            moved.setConstant(True)
            extra.createKineticLaw().setMath(parse_formula(f"{name} * {reaction.getId()}", model))


def _watch_switches(model: Any, system: System, prefix: str, time: str) -> list[str]:
    """Give each comparison and staircase an event of its own, which locates it and counts flips.

    RoadRunner steps over a staircase, and a comparison that is chained or used as a number. On one
    that flips back at once, it hangs or loses the switch. So too many flips make a rate NaN, and
    the solve fail. Returns a parameter for each, which holds its value.
    """
    equations, flips, found = system.equations, f"{prefix}flips", list[str]()
    roots = [*equations.assigned.values(), *equations.rates.values(), *equations.event_math]
    for node in walk(roots):
        if node.op not in (*STAIRS, "lt", "le") or not system.moves(node):
            continue
        own = f"{prefix}switch{len(found)}"
        last = add_parameter(model, f"{own}_last", -1.0, constant=False)
        cost = f"piecewise({MAX_FLIPS // 20}, {TIME_CALL} - {last} < 1e-6 * {TIME_CALL}, 1)"
        if not dependents(system.express([node]), "state"):
            cost = str(_TIMED_FLIP_COST)
        effects = {flips: f"{flips} + {cost}", last: TIME_CALL}
        value = to_formula(apply("quotient", *node.args) if node.op == "rem" else node, time)
        if node.op in STAIRS:
            held = add_parameter(model, f"{own}_held", 0.0, constant=False)
            assign_initially(model, held, value)
            trigger, effects = f"abs({value} - {held}) > 0.5", effects | {held: value}
        else:
            trigger, value = value, f"piecewise(1, {value}, 0)"
        add_event(model, trigger, effects, initially=True)
        found.append(add_rule(model, own, parse_formula(value, model)))
    if found:
        add_parameter(model, flips, 0.0, constant=False)
        rule = model.createRateRule()
        rule.setVariable(add_parameter(model, f"{prefix}fuse", 0.0, constant=False))
        rule.setMath(parse_formula(f"0 * sqrt({MAX_FLIPS} - {flips})", model))
    return found


def _dilute_rates(model: Any, equations: Equations) -> None:
    """To RoadRunner, a concentration that only its volume changes has a rateOf of 0."""
    for node in math_nodes(model):
        if node.getType() == sb.AST_FUNCTION_RATE_OF:
            name = adopt(node.getChild(0)).getName()
            species = equations.species.get(name)
            is_inert = name not in equations.stoichiometry and name not in equations.rates
            if species and is_inert and not species.is_amount and species.volume in equations.rates:
                volume = species.volume
                become(node, parse_formula(f"-{name} * rateOf({volume}) / {volume}", model))


def _bound_factorials(model: Any) -> None:
    """RoadRunner computes them by recursion, and a large one or NaN would overflow its stack."""
    for node in math_nodes(model):
        if node.getType() == sb.AST_FUNCTION_FACTORIAL:
            # To RoadRunner, any comparison with NaN holds.
            bounded = "piecewise(a / 0, abs(a) >= 171, factorial(a))"
            become(node, filled(bounded, a=node.getChild(0)))


def _hold_back_events(model: Any, switch: str) -> str:
    """Keep events that are due at the start from firing until a switch is set.

    Otherwise they fire on loading and on each reset, and their delayed effects pile up.
    """
    add_parameter(model, switch, 0.0, constant=False)
    for event in model.getListOfEvents():
        trigger = event.getTrigger()
        if trigger is not None and trigger.isSetMath() and not trigger.getInitialValue():
            armed = sb.ASTNode(sb.AST_LOGICAL_AND)
            armed.addChild(parse_formula(f"{switch} > 0.5", model))
            armed.addChild(adopt(trigger.getMath()).deepCopy())
            trigger.setMath(armed)
    return switch
