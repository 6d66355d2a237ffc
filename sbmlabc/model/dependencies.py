"""Which quantities of a model depend on which: what must settle, and what can regrow."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from ..codegen.expr import ZERO, Expr, leaves, walk
from .analysis import signs
from .equations import Equations

_ZERO_PRESERVING = ("neg", "abs", "div", "pow", "sin", "tanh", "atan")  # in the first argument


def find_reachable[T: Hashable](
    sources: Iterable[T], get_successors: Callable[[T], Iterable[T]]
) -> set[T]:
    """Return `sources` and all nodes that are reachable from them."""
    reachable = set(sources)
    stack = list(reachable)
    while stack:
        successors = set(get_successors(stack.pop())) - reachable
        reachable |= successors
        stack += successors
    return reachable


def find_read_ids(equations: Equations, roots: Sequence[Expr]) -> set[str]:
    """Return the ids on whose trajectories `roots`, an event or an algebraic rule depends."""

    def get_arguments(name: str) -> list[str]:
        formulas = [rules[name] for rules in (equations.assigned, equations.rates) if name in rules]
        formulas += [equations.net_change(name)] if name in equations.stoichiometry else []
        volumes = [equations.species[name].volume] if name in equations.species else []
        return leaves(formulas, "symbol") + volumes

    names = leaves([*roots, *equations.event_math, *equations.algebraic], "symbol")
    return find_reachable(names, get_arguments)


def find_vanishing_states(derivatives: Sequence[Expr]) -> set[int]:
    """Return the largest set of states whose derivatives are 0 while these states are 0."""
    dependents: dict[Expr, list[Expr]] = defaultdict(list)
    missing_counts: dict[Expr, int] = {}  # the further nonzero arguments that make a node nonzero
    for node in walk(derivatives):
        arguments = list(node.args)
        if node.op == "state":
            arguments = [derivatives[node.value]]
        elif node.op in _ZERO_PRESERVING or node.op == "select":
            arguments = arguments[1:] if node.op == "select" else arguments[:1]
        elif node.op not in ("add", "sub", "mul", "min", "max"):
            arguments = []
        missing_counts[node] = 2 if node.op == "mul" else int(bool(arguments) or node is ZERO)
        for argument in arguments:
            dependents[argument].append(node)
    nonzero_nodes = [node for node, count in missing_counts.items() if not count]
    for node in nonzero_nodes:  # the list grows
        for dependent in dependents[node]:
            missing_counts[dependent] -= 1
            if not missing_counts[dependent]:
                nonzero_nodes.append(dependent)
    return {i for i, derivative in enumerate(derivatives) if missing_counts[derivative] > 0}


def find_activators(roots: Sequence[Expr]) -> list[set[int]]:
    """Return, for each root, the states in the numerators of its terms that can be positive."""
    sign = signs(*roots)
    influences: dict[Expr, set[tuple[int, int]]] = {}  # pairs of a state and a sign
    for node in walk(roots):
        factors = [1] * len(node.args)
        if node.op in ("neg", "sub"):
            factors[-1] = -1
        elif node.op in ("mul", "div"):
            factors = [sign[argument] for argument in reversed(node.args)]
        weighted_arguments = list(zip(node.args, factors, strict=True))
        if node.op in ("div", "pow", "select"):
            del weighted_arguments[node.op != "select"]
        influences[node] = {(node.value, 1)} if node.op == "state" else set()
        for argument, factor in weighted_arguments:
            for direction in (factor,) if factor else (1, -1):
                influences[node] |= {(i, old * direction) for i, old in influences[argument]}
    return [{i for i, direction in influences[root] if direction > 0} for root in roots]


def find_amplifying_edges(
    equations: Equations, states: Sequence[str], express: Callable[[list[Expr]], list[Expr]]
) -> set[tuple[int, int]]:
    """Return the pairs (i, j) for which state i can produce more of state j than it loses."""
    products: dict[str, dict[int, Expr]] = defaultdict(dict)
    reactants: dict[str, set[int]] = defaultdict(set)
    oligomerizing = set()  # the dissociation of an oligomer does not amplify
    for i, terms in enumerate(equations.stoichiometry.values()):
        for reaction, count, sign in terms:
            if sign > 0:
                products[reaction][i] = count
            elif i in reactants[reaction] or count.value != 1:
                oligomerizing.add(i)
            reactants[reaction] |= {i} if sign < 0 else set()
    formulas = [*(equations.assigned[name] for name in products), *equations.rates.values()]
    activators = iter(find_activators(express(formulas)))
    edges = set()
    for (reaction, counts), sources in zip(products.items(), activators, strict=False):
        for j, count in counts.items():
            is_burst = count.value != 1 and j not in oligomerizing and len(reactants[reaction]) == 1
            consumed = set() if is_burst else reactants[reaction] - counts.keys()
            edges |= {(i, j) for i in sources - consumed}
    first_rule = len(states) - len(equations.rates)
    edges |= {(i, j) for j, sources in enumerate(activators, first_rule) for i in sources}
    return {(i, j) for i, j in edges if i != j}


def find_growth_cycles(
    activators: Sequence[set[int]], vanishing: set[int], amplifying_edges: set[tuple[int, int]]
) -> set[int]:
    """Return the `vanishing` states on a cycle of production with an amplifying edge.

    Such states, like a virus and its infected cells, can regrow from arbitrarily small values.
    """
    ancestors = {
        i: find_reachable([i], lambda state: activators[state] & vanishing) for i in vanishing
    }
    cycle_states: set[int] = set()
    for source, target in amplifying_edges:
        if source not in cycle_states and {source, target} <= ancestors.get(source, set()):
            cycle_states |= {i for i in ancestors[source] if target in ancestors[i]}
    return cycle_states
