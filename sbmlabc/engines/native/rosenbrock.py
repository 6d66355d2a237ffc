"""The stiff method: Steinebach's Rodas5P, which is linearly implicit and L-stable.

With g = GAMMA, the Jacobian J and the derivative f_t by time, stage s solves
(I - h g J) k_s = h g f(t + c_s h, y + sum a_sj k_j) + g sum C_sj k_j + h h g d_s f_t.
"""

from collections.abc import Callable
from math import inf

from ...codegen.calculus import gradients
from ...codegen.elementary import fma
from ...codegen.expr import ONE, TIME, ZERO, Expr, Value, leaf, select, walk
from ...codegen.program import Array, Program
from .lowering import Formulas
from .method import Method, combine
from .sparse import Elimination, Factors
from .tolerance import Tolerance

GAMMA = 0.21193756319429014
NODES = (0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1)
DRIFT = (GAMMA, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069)
# Each of the last two stages, and the result, adds the stage before it to its argument.
STAGES = (
    (),
    (3.0,),
    (2.849394379747939, 0.45842242204463923),
    (-6.954028509809101, 2.489845061869568, -10.358996098473584),
    (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
    (-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
     0.030198172008377946),
)  # fmt: skip
COUPLING = (
    (),
    (-14.155112264123755,),
    (-17.97296035885952, -2.859693295451294),
    (147.12150275711716, -1.41221402718213, 71.68940251302358),
    (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
    (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
     -0.6610691825249471),
    (30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
     -19.097331116725623, -28.087943162872662),
    (37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
     -40.06618937091002, -54.66780262877968, -9.48861652309627),
)  # fmt: skip
# At the fraction x, the interpolant is the chord plus x (1 - x) times a parabola with these terms.
DENSE = (
    (25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
     0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493),
    (-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796,
     20.176138334709044, 15.98066361424651, -6.789040303419874, -6.710236069923372),
    (11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643,
     -52.072871366152654, -59.78993625266729, -0.15582684282751913, 4.883087185713722),
)  # fmt: skip
# A step can be exact at its end and poor within, where a stiff state follows a slow one. So this
# share of the interpolant's highest term counts as error too.
_INNER_ERROR = 0.006


class Rosenbrock(Method):
    ORDER, N_STAGES = 5, 8

    def __init__(self, p: Program, formulas: Formulas, rates: list[Expr], y: Array) -> None:
        super().__init__(p, formulas, rates, y)
        slopes = gradients(rates, {TIME, *(leaf("state", i) for i in range(self._n))})
        self._by_time = {i: row.pop(TIME) for i, row in enumerate(slopes) if TIME in row}
        self._jacobian = {(i, v.value): d for i, row in enumerate(slopes) for v, d in row.items()}
        self._factors = Factors(p, Elimination(self._n, self._jacobian))
        self._scale, self._drift, self._drift_scale = p.array(), p.array(self._n), p.array()
        self._prepare, self._solve = p.function(self._write_matrix), p.function(self._write_stage)

    def _write_matrix(self, _: Expr) -> None:
        roots = [*self._jacobian.values(), *self._by_time.values()]
        singular: set[Expr] = set()
        for node in walk(roots):
            divides = node.op in ("div", "pow") and node.args[node.op == "div"].op != "number"
            if divides or not singular.isdisjoint(node.args):
                singular.add(node)
        # A rate can be finite where its slope is not, as 1 / (1 + K / x) is at 0.
        slopes = [
            select(abs(value) < inf, value, 0) if root in singular else value
            for root, value in zip(roots, self._at_trial(roots), strict=True)
        ]
        for i, slope in zip(self._by_time, slopes[len(self._jacobian) :], strict=True):
            self._drift[i] = slope
        matrix, scale = {(i, i): ONE for i in range(self._n)}, -self._scale.later(0)
        for entry, slope in zip(self._jacobian, slopes, strict=False):
            matrix[entry] = matrix.get(entry, ZERO) + scale * slope
        self._factors.factorise(matrix)

    def _write_stage(self, offset: Expr) -> None:
        k, scale, drift = self._k.starting_at(offset), self._scale.later(0), self._drift_scale
        right = [fma(scale, f, k.later(i)) for i, f in enumerate(self._at_trial(self._rates))]
        for i in self._by_time:
            right[i] = fma(drift.later(0), self._drift.later(i), right[i])
        self._factors.solve(right, k)

    def attempt(self, t: Expr, h: Expr, tolerance: Tolerance) -> Expr:
        self._scale.value = GAMMA * h
        for stage, (node, coupling) in enumerate(zip(NODES, COUPLING, strict=True)):
            with self._p.range(0, self._n) as i:
                k = self._stages(stage, i)
                if stage < len(STAGES):
                    trial = self.y[i] + combine(STAGES[stage], k)
                else:
                    trial = self.trial[i] + k[-1]
                self.trial[i] = self._argument(trial, i, tolerance)
                self._k[i + stage * self._n] = combine([GAMMA * c for c in coupling], k)
            self._time.value = fma(node, h, t)
            self._drift_scale.value = h * h * (GAMMA * DRIFT[stage]) if stage < len(DRIFT) else 0
            if not stage:
                self._prepare(0)
            self._solve(stage * self._n)
        self._error.value = 0
        with self._p.range(0, self._n) as i:
            k = self._stages(self.N_STAGES, i)
            self.trial[i] = trial = self.trial[i] + k[-1]
            weight = tolerance.weight(i, self.y[i], trial)
            at_end, within = (
                k[-1] * weight,
                combine([_INNER_ERROR * d for d in DENSE[2]], k) * weight,
            )
            self._error.value = fma(at_end, at_end, fma(within, within, self._error.value))
        return self._error.value

    def slope(self, i: Value) -> Expr:
        return self._k[i] / self._scale.value

    def interpolator(self, fraction: Expr, h: Expr) -> Callable[[Value], Expr]:
        weights = [
            fma(1 - fraction, fma(fraction, fma(fraction, c, b), a), chord)
            for chord, a, b, c in zip((*STAGES[-1], 1, 1, 1), *DENSE, strict=True)
        ]
        return lambda i: fma(fraction, combine(weights, self._stages(self.N_STAGES, i)), self.y[i])
