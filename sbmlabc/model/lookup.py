"""What the names that people use stand for in a model."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from functools import cached_property

from ..codegen.expr import ONE, Expr, leaves
from ..errors import InputError, suggest
from .equations import Equations


class NameLookup:
    """Queries on a model. Without `equations` it is false, and finds nothing."""

    def __init__(self, equations: Equations | None) -> None:
        self.equations = equations

    def __bool__(self) -> bool:
        return self.equations is not None

    def find_id(self, name: str) -> str:
        """Return `name` if it is an id or "[id]", or else the id with that display name, if any."""
        if not (equations := self.equations):
            return ""
        inner = name[1:-1].strip() if name.startswith("[") and name.endswith("]") else name
        if inner.isidentifier() and equations.has_id(equations.match_case(inner)):
            return name
        for text, template in ((name, "{}"), (inner, "[{}]")):
            if len(ids := self._ids_by_display_name.get(_normalize_name(text), [])) > 1:
                raise InputError(f"{name!r} is the display name of {', '.join(ids)}. Use an id.")
            if ids:
                return template.format(ids[0])
        return ""

    def has_id(self, name: str) -> bool:
        return self.equations is not None and self.equations.has_id(name)

    def is_settable(self, name: str) -> bool:
        return self.equations is not None and name in self.equations.initial

    def is_input(self, name: str) -> bool:
        """Return whether an id or "[id]" is constant, and not merely computed as an output."""
        if not (equations := self.equations):
            return False
        name = name.strip("[] ")
        name = equations.match_case(name) if name.isidentifier() else name
        if name not in equations.initial or name in equations.implicit:
            return False
        if name in equations.rates or name in equations.event_targets or self._reacts(name):
            return False
        return not leaves([equations.initial[name]], "symbol") or name in self._read_ids

    def find_floating_value(self, name: str) -> float | None:
        """Return the initial value of a floating species, which is NaN if it is computed."""
        assert self.equations
        name = self.equations.match_case(name.strip("[] "))
        if not (species := self.equations.species.get(name)) or not species.reacts:
            return None
        initial = self.equations.initial[name]
        return initial.value if initial.op == "number" else math.nan

    def _reacts(self, name: str) -> bool:
        """A catalyst, which is on both sides of its reactions, does not."""
        assert self.equations
        net_counts = Counter[tuple[str, Expr]]()
        for reaction, count, sign in self.equations.stoichiometry.get(name, ()):
            net_counts[reaction, count] += sign
        return any(net_counts.values())

    def has_volume(self, name: str) -> bool:
        """Return whether `name` is a concentration that differs from the species' amount."""
        if not self.equations or not (species := self.equations.species.get(name)):
            return False
        is_unit_volume = self.equations.initial.get(species.volume) is ONE
        return not species.is_amount and (
            not is_unit_volume or self.equations.changes(species.volume)
        )

    def find_output_error(self, formula: str, allows_new_names: bool) -> str:
        """Return why `formula` is not an output, or "". New names may stand for parameters."""
        assert self.equations
        if formula.isidentifier():
            return (
                f"The model has nothing called {formula!r}. {suggest(formula, self.equations.ids)}"
            )
        try:
            self.equations.output(formula, re.findall(r"\w+", formula) * allows_new_names)
        except InputError as error:
            return str(error)
        return ""

    @cached_property
    def _read_ids(self) -> set[str]:
        equations = self.equations
        assert equations
        rules = equations.initial, equations.assigned, equations.rates
        roots = [formula for formulas in rules for formula in formulas.values()]
        return set(leaves(roots + equations.event_math + equations.algebraic, "symbol"))

    @cached_property
    def _ids_by_display_name(self) -> dict[str, list[str]]:
        assert self.equations
        model, ids = self.equations.document.getModel(), defaultdict(list)
        for elements in (model.species, model.parameters, model.compartments, model.reactions):
            for element in (element for element in elements if element.isSetName()):
                ids[_normalize_name(element.getName())].append(element.getId())
        return ids


def _normalize_name(name: str) -> str:
    name = re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", name))
    return " ".join(name.replace("_", " ").lower().split())
