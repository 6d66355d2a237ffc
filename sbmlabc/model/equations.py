"""The equations of an SBML model, in terms of its own ids."""

import re
from collections.abc import Callable, Container, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import libsbml as sb

from ..codegen.expr import ONE, ZERO, Expr, as_expr, leaf, leaves, symbol, walk
from ..errors import InputError, suggest
from ..limits import FORMULA_CHARACTERS
from .document import read_document
from .mathml import Translator, nodes, parse_formula

SPECIES_FORM = re.compile(r"\b(amount|concentration)\s*\(\s*(\w+)\s*\)|\[\s*(\w+)\s*\]")


class Species(NamedTuple):
    volume: str  # the id of its compartment
    is_amount: bool  # whether the id means an amount in the model's maths
    reacts: bool  # whether reactions change it
    conversion: Expr  # from a reaction's extent to the species' amount


class Event(NamedTuple):
    name: str
    trigger: Expr
    initially: bool  # what the trigger counts as just before the start
    persistent: bool
    delay: Expr | None
    priority: Expr | None
    early: bool  # whether its values are those at the time of the trigger
    values: dict[str, Expr]

    @property
    def math(self) -> list[Expr]:
        return [self.trigger, *filter(None, (self.delay, self.priority)), *self.values.values()]

    def map(self, change: Callable[[Expr], Expr]) -> Event:
        return self._replace(
            trigger=change(self.trigger),
            delay=self.delay and change(self.delay),
            priority=self.priority and change(self.priority),
            values={name: change(value) for name, value in self.values.items()},
        )


class Equations:
    """What a model says, with each id standing for what it means in the model's maths.

    Attributes:
        initial: The value at the start of everything that has no assignment rule.
        assigned: Values that hold at all times: assignment rules and reaction rates.
        rates: Rate rules.
        stoichiometry: For each species, its (reaction, stoichiometry, sign) terms.
        events: Those that have a trigger.
        event_targets: The ids that events assign to, each with the values that it is given.
        algebraic: The expressions that algebraic rules hold at zero.
        implicit: The ids that algebraic rules may determine.
    """

    def __init__(self, document: Any) -> None:
        self.document = document
        model = document.getModel()
        self.id: str = model.getId() or "model"
        self._translate = Translator(model)
        self.species: dict[str, Species] = {}
        self.initial: dict[str, Expr] = {}
        self.assigned: dict[str, Expr] = {}
        self.rates: dict[str, Expr] = {}
        self.stoichiometry: dict[str, list[tuple[str, Expr, int]]] = {}
        self.events: list[Event] = []
        self.event_targets: dict[str, list[Expr]] = {}
        self.algebraic: list[Expr] = []
        self._read_quantities(model)
        self._read_reactions(model)
        self._read_rules(model)
        self._read_events(model)
        if not self.ids:
            raise InputError("The model is empty: it has no species, parameters or compartments.")
        self._check_references()
        self.implicit = self._find_implicit(model)

    def __reduce__(self) -> tuple[Any, ...]:
        return read_equations, (self.sbml,)

    @cached_property
    def sbml(self) -> str:
        return sb.writeSBMLToString(self.document)

    @property
    def ids(self) -> list[str]:
        return [*self.initial, *self.assigned]

    def has_id(self, name: str) -> bool:
        return name in self.initial or name in self.assigned

    @cached_property
    def _ids_by_lower_case(self) -> dict[str, list[str]]:
        ids: dict[str, list[str]] = {}
        for name in self.ids:
            ids.setdefault(name.lower(), []).append(name)
        return ids

    @property
    def event_math(self) -> list[Expr]:
        """The triggers, delays, priorities and assignments of all events."""
        return [value for event in self.events for value in event.math]

    @property
    def settable(self) -> list[str]:
        return [name for name in self.initial if name not in self.implicit]

    def changes(self, name: str) -> bool:
        """Tell whether a reaction, a rate rule or an event changes this quantity."""
        return name in self.rates or name in self.stoichiometry or name in self.event_targets

    def net_change(self, name: str) -> Expr:
        """Return the rate at which reactions change the amount of a species."""
        total = ZERO
        for reaction, count, sign in sorted(self.stoichiometry[name], key=lambda term: -term[2]):
            flux = count * symbol(reaction)
            total = total + flux if sign > 0 else total - flux
        return total * self.species[name].conversion

    def match_case(self, name: str) -> str:
        """Return the id that a heading means, in another letter case or in a form such as [S]."""
        form = SPECIES_FORM.fullmatch(name)
        inner = form[2] or form[3] if form else name
        matches = self._ids_by_lower_case.get(inner.lower(), [])
        found = matches[0] if len(matches) == 1 else inner
        if not form:
            return found
        species = self.species.get(found)
        if self.has_id(found) and (species is None or species.is_amount == (form[1] == "amount")):
            return found
        return name.replace(inner, found) if form[3] else f"{form[1]}({found})"

    def check_settable(self, name: str) -> None:
        if name in self.implicit:
            cause = "an algebraic rule (mark it constant if the rule does not determine it)"
            sources = leaves(self.algebraic, "symbol")
        elif name in self.assigned:
            is_reaction = self.document.getModel().getReaction(name) is not None
            cause = "its kinetic law" if is_reaction else "an assignment rule"
            sources = leaves([self.assigned[name]], "symbol")
        elif name not in self.initial:
            raise InputError(
                f"The model has no parameter, species or compartment {name!r}. "
                + suggest(name, self.settable)
            )
        else:
            return
        settable = self.settable
        choices = [source for source in sources if source in settable] or settable
        raise InputError(
            f"{name!r} cannot be inferred or set: its value always comes from {cause}. "
            + suggest("", choices)
        )

    def syntax_tree(self, formula: str) -> Any:
        """Parse an output into the model's own maths, without amount() and concentration()."""
        if len(formula) > FORMULA_CHARACTERS:
            raise InputError(
                f"The output {formula[:30]!r}... is longer than {FORMULA_CHARACTERS} characters. "
                "Write it as assignment rules in the model."
            )
        text = SPECIES_FORM.sub(self._spell_out, formula).replace("**", "^")
        tree = parse_formula(text, self.document.getModel())
        for node in nodes(tree):
            is_extremum = node.getType() in (sb.AST_FUNCTION_MIN, sb.AST_FUNCTION_MAX)
            if is_extremum and node.getNumChildren() < 2:
                raise InputError(
                    f"In {formula!r}, {node.getName()}() compares its arguments at one time, and "
                    "needs at least two. For a maximum over time, use a scale parameter."
                )
        return tree

    def output(self, formula: str, known: Container[str] = ()) -> Expr:
        """Translate an id or a formula, which may also use the `known` names."""
        if self.has_id(formula):
            return symbol(formula)
        expression = self._translate(self.syntax_tree(formula))
        for node in walk([expression]):
            if node.op == "rateOf" and node.args[0].value not in self.initial:
                raise InputError(
                    f"In {formula!r}, rateOf needs a variable with no assignment rule."
                )
        for name in leaves([expression], "symbol"):
            if not self.has_id(name) and name not in known:
                where = "" if name == formula else f" (in the output {formula!r})"
                raise InputError(
                    f"The model has nothing called {name!r}{where}. {suggest(name, self.ids)}"
                )
        return expression

    def _spell_out(self, match: re.Match[str]) -> str:
        name, wants_amount = match[2] or match[3], match[1] == "amount"
        species = self.species.get(name)
        if species is None or species.is_amount == wants_amount:
            return f"({name})"
        return f"({name} {'*' if wants_amount else '/'} {species.volume})"

    def _read_quantities(self, model: Any) -> None:
        for element in model.getListOfParameters():
            name = element.getId()
            value = as_expr(element.getValue()) if element.isSetValue() else leaf("unset", name)
            self._declare(name, value)
        for element in model.getListOfSpecies():
            self._read_species(model, element)
        for element in model.getListOfCompartments():
            self._declare(element.getId(), as_expr(element.getSize() if element.isSetSize() else 1))

    def _read_species(self, model: Any, element: Any) -> None:
        name, volume = element.getId(), element.getCompartment()
        if model.getCompartment(volume) is None:
            raise InputError(f"The species {name!r} is in {volume!r}, which is no compartment.")
        is_amount = element.getHasOnlySubstanceUnits()
        factor = element.getConversionFactor() or model.getConversionFactor()
        reacts = not (element.getBoundaryCondition() or element.getConstant())
        self.species[name] = Species(volume, is_amount, reacts, symbol(factor) if factor else ONE)
        size = symbol(volume)
        if element.isSetInitialAmount():
            value = element.getInitialAmount() / (ONE if is_amount else size)
        elif element.isSetInitialConcentration():
            value = element.getInitialConcentration() * (size if is_amount else ONE)
        else:
            value = ZERO  # as Antimony and RoadRunner have it
        self._declare(name, value)

    def _read_reactions(self, model: Any) -> None:
        for reaction in model.getListOfReactions():
            name, law = reaction.getId(), reaction.getKineticLaw()
            self._declare(name, ZERO)
            self._assign(name, self._translate(law.getMath()) if law and law.isSetMath() else ZERO)
            for reference, sign in species_references(reaction):
                species = reference.getSpecies()
                if species not in self.species:
                    raise InputError(
                        f"The reaction {name!r} uses {species!r}, which is no species. "
                        + suggest(species, self.species)
                    )
                count = as_expr(stoichiometry_of(reference))
                if reference.isSetId():
                    self._declare(reference.getId(), count)
                    count = symbol(reference.getId())
                if self.species[species].reacts:
                    self.stoichiometry.setdefault(species, []).append((name, count, sign))

    def _read_rules(self, model: Any) -> None:
        for assignment in model.getListOfInitialAssignments():
            if assignment.isSetMath():
                self.initial[self._target(assignment.getSymbol())] = self._translate(
                    assignment.getMath()
                )
        for rule in model.getListOfRules():
            if not rule.isSetMath():
                continue
            expression = self._translate(rule.getMath())
            if rule.isAlgebraic():
                self.algebraic.append(expression)
                continue
            name = self._target(rule.getVariable())
            if name in self.stoichiometry or name in self.rates:
                raise InputError(
                    f"{name!r} has a rule and is also changed by a reaction or another rule. "
                    "Keep one rule, and make a species with a rule a boundary species."
                )
            if rule.isRate():
                self.rates[name] = expression
            else:
                self._assign(name, expression)

    def _read_events(self, model: Any) -> None:
        for i, event in enumerate(model.getListOfEvents()):
            trigger, delay = event.getTrigger(), self._math_of(event.getDelay())
            values = {
                self._target(assignment.getVariable()): value
                for assignment in event.getListOfEventAssignments()
                if (value := self._math_of(assignment))
            }
            for name, value in values.items():
                self.event_targets.setdefault(name, []).append(value)
            if condition := self._math_of(trigger):
                found = Event(
                    event.getId() or f"number {i + 1}",
                    condition,
                    trigger.getInitialValue(),
                    trigger.getPersistent(),
                    None if delay is ZERO else delay,
                    self._math_of(event.getPriority()),
                    event.getUseValuesFromTriggerTime(),
                    values,
                )
                self.events.append(found)

    def _math_of(self, part: Any) -> Expr | None:
        return self._translate(part.getMath()) if part is not None and part.isSetMath() else None

    def _find_implicit(self, model: Any) -> set[str]:
        candidates = {
            name
            for name in leaves(self.algebraic, "symbol")
            if name in self.initial
            and not model.getElementBySId(name).getConstant()
            and not self.changes(name)
        }
        # Antimony marks every parameter in such a rule as variable, those with values too.
        unset = {name for name in candidates if self.initial[name].op == "unset"}
        return unset if len(unset) == len(self.algebraic) else candidates

    def _declare(self, name: str, value: Expr) -> None:
        if self.has_id(name):
            raise InputError(f"The model uses the id {name!r} twice. Rename one of the two.")
        self.initial[name] = value

    def _assign(self, name: str, value: Expr) -> None:
        del self.initial[name]
        self.assigned[name] = value

    def _target(self, name: str) -> str:
        if name not in self.initial:
            raise InputError(
                f"The model assigns to {name!r}, which is not declared or already has an "
                f"assignment rule. {suggest(name, self.initial)}"
            )
        return name

    def _check_references(self) -> None:
        everything = [*self.initial.values(), *self.assigned.values(), *self.rates.values()]
        everything += [species.conversion for species in self.species.values()]
        for name in leaves(everything + self.event_math + self.algebraic, "symbol"):
            if not self.has_id(name):
                raise InputError(
                    f"The model's maths uses {name!r}, which it does not declare. "
                    + suggest(name, self.ids)
                )


def read_equations(source: Any) -> Equations:
    return Equations(read_document(source))


def species_references(reaction: Any) -> Iterator[tuple[Any, int]]:
    """Yield the reactants with -1, then the products with +1."""
    yield from ((reference, -1) for reference in reaction.getListOfReactants())
    yield from ((reference, +1) for reference in reaction.getListOfProducts())


def stoichiometry_of(reference: Any) -> float:
    return reference.getStoichiometry() if reference.isSetStoichiometry() else 1.0
