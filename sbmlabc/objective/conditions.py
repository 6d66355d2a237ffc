"""An experiment's conditions by the model's ids, with formulas ready to be evaluated."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from ..codegen.expr import TIME, Expr, as_expr, is_computable, leaf, leaves, substitute
from ..errors import InputError, check_names
from ..model.derived import by_symbol, resolve
from ..model.equations import Equations
from .experiment import Experiment


class Conditions:
    """Formulas are of the varied ids, and of the constants that no experiment sets.

    Attributes:
        used: The varied ids that have appeared in a formula.
    """

    def __init__(
        self, equations: Equations, varied: Sequence[str], experiments: Sequence[Experiment]
    ) -> None:
        self._equations, self._varied, self._experiments = equations, varied, experiments
        self.used: set[str] = set()

    def __call__(self, given: Mapping[str, float | str], start: float) -> dict[str, float | Expr]:
        names = [self._equations.match_case(name) for name in given]
        for name in check_names("the conditions", names) if names else ():
            self._equations.check_settable(name)
        return {
            name: self._formula(name, value, start) if isinstance(value, str) else value
            for name, value in zip(names, given.values(), strict=True)
        }

    def _formula(self, name: str, text: str, start: float) -> float | Expr:
        try:
            expression = self._equations.output(text)
        except InputError as error:
            raise InputError(f"The condition {name} = {text!r} is not valid. {error}") from None
        if leaves(substitute([expression], self._rules), "time"):
            raise InputError(
                f"The condition {name} = {text!r} depends on time, but a condition is evaluated "
                f"once, at the start. Give {name} an assignment rule in the model, or use changes."
            )
        (value,) = substitute(substitute([expression], self._values), {TIME: as_expr(start)})
        if not is_computable(value):
            culprit = next(iter(leaves([value], "unset")), "a function in it")
            raise InputError(
                f"The condition {name} = {text!r} cannot use {culprit}. A formula there takes "
                "inferred parameters, and constants that no experiment sets."
            )
        self.used.update(self._varied[i] for i in leaves([value], "input"))
        return value.value if value.op == "number" else value

    @cached_property
    def _rules(self) -> dict[Expr, Expr]:
        return resolve(by_symbol(self._equations.assigned), {})

    @cached_property
    def _values(self) -> dict[Expr, Expr]:
        equations = self._equations
        barred = set(filter(equations.changes, equations.initial)) | equations.implicit
        for each in self._experiments:
            barred.update(
                map(equations.match_case, each.conditions | (each.preequilibration or {}))
            )
        given = {name: leaf("unset", name) for name in barred}
        given |= {name: leaf("input", i) for i, name in enumerate(self._varied)}
        return resolve(by_symbol(equations.initial | given | equations.assigned), {})
