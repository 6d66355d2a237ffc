"""Which steps could skip a short input, by interval arithmetic on the functions of time.

A function of time has a pulse or a sharp transition in one of three ways:

- A kink of abs, min or max. It is rewritten as a switch, which the engines locate.
- A switch that flips and flips back. A step is safe if the bounds of its condition exclude a flip,
  or those of its derivative show that it is monotonic.
- An exponential, a sigmoid or a quotient. Each has a positive *gauge* that changes by a large
  factor across the transition. A step is safe if each gauge's bounds are within MAX_GAUGE_RATIO.

Error control does the rest. A clock, which is a state with a constant derivative, counts as time.
All other states keep their values at the start of the step.
"""

from collections.abc import Sequence

from ..codegen.calculus import gradients
from ..codegen.expr import (
    TIME,
    ZERO,
    Expr,
    apply,
    dependents,
    fold,
    leaf,
    maximum,
    minimum,
    select,
    substitute,
    walk,
)
from ..codegen.intervals import Interval, compute_bounds, compute_mean_value_bounds
from ..model.system import START, System
from . import steady
from .switches import Switches, with_floor_only

STEP = leaf("state", -1)  # the size of the step, as a variable that is not constant
MAX_GAUGE_RATIO = 3
TIME_RESOLUTION = 1e-12  # of |time| plus the time span; a step this short is always taken

_ELAPSED = leaf("elapsed")  # the time since the start of the step
_MAX_EXPONENT = 100  # exponentials are not resolved beyond exp(-100) and exp(100)
_MAX_DENOMINATOR_EXPONENT = 30  # the same within a denominator, where resolving takes more steps
_MAX_BROAD_POWER = 4  # x ** n has no sharper peak than x up to about this n
_MIN_RECEDING_RATIO = 1.2  # of a gauge from one steady-state check to the next
_MAX_WAITING_TIME = 1e12  # bounds over an unbounded range may never exclude a transition


class Forcing:
    """The switches of the ordinary differential equations, and predicates of a step.

    The predicates are in terms of STEP, and of the time and the variables at the step's start.

    Attributes:
        rates: The derivatives during the step, with held switches.
        may_skip_input: Whether the step could contain a feature that its endpoints do not show.
    """

    def __init__(self, system: System) -> None:
        self._outputs = system.observed
        moving = dependents(system.derivatives, "state", "time")
        self._advanced = {TIME: TIME + _ELAPSED} | {
            leaf("state", i): leaf("state", i) + rate * _ELAPSED
            for i, rate in enumerate(system.derivatives)
            if rate not in moving and rate is not ZERO
        }
        rates = self._replace_kinks(system.derivatives)
        self.has_kinks = rates != system.derivatives
        self.switches = Switches(system, rates, holds_states=True)
        self.rates = self.advance(self.switches.rates)
        self._gauges = _find_gauges(self.rates)
        risks = [_exceeds_ratio(bounds) for bounds in _bound_step(self._gauges, STEP)]
        for watch in self.switches.watches:
            crossed, gap = self.advance(watch)
            slope = gradients([gap], {_ELAPSED})[0].get(_ELAPSED)
            if slope is not None and not _is_monotonic(gap):
                crossed_bounds, slope_bounds = _bound_step([crossed, slope], STEP)
                is_monotonic = (slope_bounds.low >= 0) | (slope_bounds.high <= 0)
                risks.append(crossed_bounds.high & ~is_monotonic)
        self.may_skip_input = fold("or", risks, 0)

    def advance(self, roots: Sequence[Expr], elapsed: Expr | None = None) -> list[Expr]:
        """Return `roots` at the time `elapsed` after the start of the step."""
        advanced = substitute(roots, dict(self._advanced))
        return advanced if elapsed is None else substitute(advanced, {_ELAPSED: elapsed})

    def build_pending_predicate(self) -> Expr:
        """Return whether a smooth transition of a rate or an output lies after the present time."""
        outputs = self.advance(substitute(self._outputs, {}, with_floor_only))
        gauges = [*self._gauges, *_find_gauges(outputs)]
        present_values = substitute(gauges, {_ELAPSED: ZERO})
        next_values = substitute(gauges, {_ELAPSED: (steady.GROWTH - 1) * (TIME - START)})
        future_bounds = _bound_step(gauges, ZERO + steady.HORIZON)
        is_pending = ZERO
        for present, following, bounds in zip(
            present_values, next_values, future_bounds, strict=True
        ):
            is_receding = following > _MIN_RECEDING_RATIO * present
            is_past = is_receding & (MAX_GAUGE_RATIO * bounds.low > present)
            is_pending |= _exceeds_ratio(bounds) & ~is_past
        return is_pending & (TIME - START < _MAX_WAITING_TIME) if gauges else ZERO

    def _replace_kinks(self, roots: list[Expr]) -> list[Expr]:
        timed, replacements = set(self._advanced), dict[Expr, Expr]()
        for node in walk(roots):
            if timed.isdisjoint(node.args):
                continue
            timed.add(node)
            if node.op in ("abs", "min", "max"):
                first, *others = substitute(node.args, replacements)
                second = others[0] if others else -first
                is_first = {"abs": first > 0, "min": first < second, "max": first > second}[node.op]
                replacements[node] = select(is_first, first, second)
        return substitute(roots, replacements)


def depends_on_step(*roots: Expr) -> bool:
    """Tell whether a result of `Forcing.advance` changes with the time or a clock."""
    return bool(dependents(roots, _ELAPSED.op))


def _bound_step(roots: list[Expr], step: Expr) -> list[Interval]:
    """Bound `roots` over a step. In a gauge's sum, whose terms may cancel, the slope helps too."""
    ranges, timed = {_ELAPSED: Interval(ZERO, step)}, dependents(roots, _ELAPSED.op)
    for x in (node.args[0] for node in walk(roots) if node.op == "abs"):
        if any(node.op in ("add", "sub") and timed.issuperset(node.args) for node in walk([x])):
            ranges[x] = compute_mean_value_bounds(x, _ELAPSED, ranges)
    return compute_bounds(roots, ranges)


def _exceeds_ratio(bounds: Interval) -> Expr:
    return bounds.high > MAX_GAUGE_RATIO * bounds.low


def _find_nonlinear_nodes(roots: list[Expr]) -> set[Expr]:
    """Return the nodes that are not linear in the elapsed time."""
    timed, nonlinear = dependents(roots, _ELAPSED.op), set[Expr]()
    for node in filter(timed.__contains__, walk(roots)):
        are_timed = [arg in timed for arg in node.args]
        is_linear = (
            node.op in (_ELAPSED.op, "add", "sub", "neg")
            or (node.op == "mul" and not all(are_timed))
            or (node.op == "div" and not are_timed[1])
            or (node.op == "select" and not are_timed[0])
        )
        if not is_linear or not nonlinear.isdisjoint(node.args):
            nonlinear.add(node)
    return nonlinear


def _is_monotonic(root: Expr) -> bool:
    """Tell whether `root` is linear in the elapsed time, or in one exponential of it."""
    nonlinear = _find_nonlinear_nodes([root])
    exponentials = [node for node in nonlinear if node.op == "exp"]
    if len(exponentials) != 1 or exponentials[0].args[0] in nonlinear:
        return not nonlinear
    if depends_on_step(*substitute([root], {exponentials[0]: STEP})):
        return False
    return not _find_nonlinear_nodes(substitute([root], {exponentials[0]: _ELAPSED}))


def _find_gauges(roots: list[Expr]) -> list[Expr]:
    """A monotonic rate needs none, nor do polynomials and waves: error control detects them."""
    timed = dependents(roots, _ELAPSED.op)
    roots = [root for root in roots if root in timed and not _is_monotonic(root)]
    nonlinear, gauges = _find_nonlinear_nodes(roots), list[Expr]()
    for node in filter(nonlinear.__contains__, walk(roots)):
        x, y = node.args[0], node.args[-1]
        if node.op in ("exp", "tanh", "sinh", "cosh"):
            gauges.append(_gauge_exponent(x))
        elif node.op == "atan":
            gauges.append(1 + x * x)
        elif node.op == "div" and y in timed:
            gauges.append(_gauge_denominator(y))
        elif node.op == "pow" and (x in nonlinear or y in timed):
            gauges.append(select(y < 1, _gauge_denominator(x), 1))
            is_sharp = abs(y) > _MAX_BROAD_POWER if y not in timed else ~ZERO
            gauges.append(select(is_sharp, _gauge_exponent(y * apply("log", abs(x))), 1))
    timed = dependents(gauges, _ELAPSED.op)
    return [gauge for gauge in dict.fromkeys(gauges) if gauge in timed]


def _gauge_exponent(exponent: Expr) -> Expr:
    """The exponent may change by about 3 in a step near 0, and by a factor of 1.7 far from it."""
    distance = 4 + minimum(abs(exponent), _MAX_EXPONENT)
    return distance * distance


def _gauge_denominator(denominator: Expr) -> Expr:
    def clip_exponent(op: str, *args: Expr) -> Expr:
        if op not in ("exp", "sinh", "cosh"):
            return apply(op, *args)
        limit = _MAX_DENOMINATOR_EXPONENT
        return apply(op, maximum(minimum(args[0], limit), -limit))

    return minimum(abs(substitute([denominator], {}, clip_exponent)[0]), 1e300)
