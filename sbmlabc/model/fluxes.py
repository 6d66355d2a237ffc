"""Sums of reaction rates whose rounding errors conserve mass.

A fast reaction and its reverse nearly cancel. If each species adds them in its own order, the
rounding errors differ between the species and act as a spurious source. A stiff solver then needs
ever smaller steps, and its error grows as its tolerance shrinks. So the reactions with the same or
the opposite net stoichiometry are summed first, and all their species use that one net rate.
"""

from collections import defaultdict

from ..codegen.expr import ZERO, Expr, symbol
from .equations import Equations

type _Column = tuple[tuple[str, float], ...]  # species with their nonzero net stoichiometries


def compute_net_changes(equations: Equations) -> dict[str, Expr]:
    """Return the rate at which reactions change the amount of each reacting species."""
    columns: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    terms: dict[str, list[tuple[Expr, float]]] = {name: [] for name in equations.stoichiometry}
    for species, references in equations.stoichiometry.items():
        for reaction, count, sign in references:
            if count.op == "number":
                columns[reaction][species] += sign * count.value
            else:
                terms[species].append((count * symbol(reaction), sign))

    groups: dict[_Column, list[tuple[Expr, float]]] = defaultdict(list)
    for reaction, counts in columns.items():
        if column := [(species, count) for species, count in counts.items() if count]:
            sign = 1 if column[0][1] > 0 else -1
            key = tuple((species, sign * count) for species, count in column)
            groups[key].append((symbol(reaction), sign))
    for key, rates in groups.items():
        direction = rates[0][1]  # that of the first reaction, so that a single rate is not negated
        net_rate = _sum_terms([(rate, sign * direction) for rate, sign in rates])
        for species, coefficient in key:
            terms[species].append((net_rate, coefficient * direction))
    return {name: _sum_terms(terms[name]) * equations.species[name].conversion for name in terms}


def _sum_terms(terms: list[tuple[Expr, float]]) -> Expr:
    """Return the sum of rate times coefficient, with the positive coefficients first."""
    total = ZERO
    for rate, coefficient in sorted(terms, key=lambda term: term[1] < 0):
        flux = abs(coefficient) * rate
        total = total - flux if coefficient < 0 else total + flux
    return total
