"""What every method shares: lanes that each take a row, and take the next when they finish.

Each lane has its own time and step. No value crosses between lanes, so a solve does not depend on
its neighbours, nor on the number of lanes. A lane pauses at each switch and event. It resumes
once those are worked off, with equations that are smooth until the next one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import inf

from ...codegen.expr import ZERO, Expr, Value, maximum, minimum, select
from ...codegen.program import Program
from ...model.system import START, System
from ..base import Status
from ..costs import KINDS, Noise, cost, scale_cost
from ..switches import Switches
from .events import Events
from .lowering import Formulas, State
from .streams import WORDS, Streams

# The arguments of a compiled solver. Points are sorted by time.
SETTINGS = (
    "n_rows",
    "n_points",
    "start",
    "end",  # the last finite time
    "steady",  # the index of the time that stands for infinity, in a solver that settles
    "schedule_length",
    "rtol",
    "atol",
    "power",  # 0 asks for the values of the points, not their misfit
    "has_noise",  # whether the misfit is a sum of costs
    "most_steps",  # of a stochastic method
    "seed_stride",  # 0 if all rows have one seed
)
BUFFERS = (
    "settings",
    "inputs",  # (rows, inputs)
    "seeds",
    "schedule",  # (entries, 2): the times and values of doses and changes
    "must_settle",  # per state, in a solver that settles
    "times",  # the distinct times, then infinity
    "first_point",  # the first point at each time, then the number of points
    "output",  # per point: the output's index
    "column",  # per point: its place among the values
    "target",  # per point
    "weight",  # per point
    *Noise._fields,  # per point
    "limit",  # per row
    "values",  # out: (rows, points), or a misfit per row
    "status",  # out: per row
)

EMPTY, NEW, AGAIN, PAUSED, RUNNING = range(5)


class Lanes(ABC):
    """Writes a solver into a program. A method supplies the step.

    Attributes:
        origin: The model's time when the lane last resumed. A method may move it on.
        stop: The next time at which the lane is known to have to pause.
        fault: Why the solve cannot go on, or 0.
    """

    def __init__(self, system: System, p: Program, switches: Switches, is_random: bool) -> None:
        self.p, self.io = p, p.buffers
        self.system, self.switches, self.n = system, switches, len(system.initial)
        self.y, self.observed = p.array(self.n), p.array(len(system.observed))
        self.phase, self.row, self.steps, self.fault = (p.array() for _ in range(4))
        self.origin, self.stop, self.start = (p.array() for _ in range(3))
        self.time_index, self.next_time, self.misfit = (p.array() for _ in range(3))
        self._next_row, self._sum = p.shared(), p.shared()
        n_held = switches.first + len(switches.values)
        self.formulas = Formulas(p, len(system.inputs), n_held, self.start)
        self.streams = Streams(p)
        self._is_random = is_random or any(jump.event.priority for jump in system.jumps)
        self._events = (
            Events(p, system.jumps, self.formulas, self.y, self.streams, self._adjust)
            if system.jumps
            else None
        )
        self.may_pause = bool(system.jumps or switches.values)

    def write(self) -> Program:
        p = self.p
        step = p.function(lambda _: self._step(self.phase.value.equals(RUNNING)))
        self._next_row.value, end = p.get_row_range()
        with p.loop() as continue_if:
            # Starting costs as much for one lane as for all, so it waits for a few.
            phase = self.phase.value
            is_worth = p.count(phase < RUNNING) >= p.width / 4
            more = self._next_row.value < end
            with p.when(is_worth & (more | p.any((phase > NEW) & (phase < RUNNING)))):
                self._refill(end)
                starting = (self.phase.value >= NEW) & (self.phase.value <= AGAIN)
                with p.when(p.any(starting)):
                    self._start(starting)
                self._resume(self.phase.value.equals(PAUSED))
            continue_if(p.any(self.phase.value.equals(RUNNING)))
            step(0)
        return p

    def setting(self, name: str) -> Expr:
        return self.io["settings"][SETTINGS.index(name)]

    @abstractmethod
    def _step(self, running: Expr) -> None:
        """Move the running lanes on, and observe, pause or finish them as needed."""

    @abstractmethod
    def _begin(self, starting: Expr) -> None:
        """Prepare the lanes that have just been given their initial values."""

    def _restart(self, resuming: Expr) -> None:  # noqa: B027
        """Prepare the lanes whose equations or states may just have changed."""

    def _adjust(self, variable: Expr, value: Expr) -> Expr:
        """Return what a variable holds once an event has given it this value."""
        return value

    def _is_ready(self, index: Expr) -> Expr | None:
        """Within one lane, tell whether to record the time with this index; None for always."""
        return None

    def _evaluate_outputs(self, due: Expr, time: Expr, state: State) -> list[Expr]:
        """Return the outputs, which the lanes in which `due` holds then record."""
        return self.formulas.running(self.system.observed, time, state, exact=True)

    def _check_constraints(self, where: Expr, time: Expr, state: State) -> None:
        if self.system.violation is not ZERO:
            (is_violated,) = self.formulas.running([self.system.violation], time, state, exact=True)
            self.fault.update(where & is_violated, Status.CONSTRAINT_VIOLATED)

    def _refill(self, end: Expr) -> None:
        p, n_inputs = self.p, len(self.system.inputs)
        with p.each(self.phase.value.equals(EMPTY)):
            row = self._next_row.value
            with p.when(row < end):
                self._next_row.value, self.row.value, self.phase.value = row + 1, row, NEW
                with p.range(0, n_inputs) as i:
                    self.formulas.inputs[i] = self.io["inputs"][i + row * n_inputs]

    def _start(self, starting: Expr) -> None:
        self.start.value = start = self.setting("start")
        if self._is_random:
            with self.p.each(starting):
                seed = self.io["seeds"].starting_at(self.row.value * self.setting("seed_stride"))
                self.streams.state.fill(seed[i] for i in range(WORDS))
        for array, roots in (
            (self.y, self.system.initial),
            (self.formulas.held, self.system.initial_held),
        ):
            for i, value in enumerate(self.formulas.direct(roots, START, self.y.later)):
                array.update(starting, value, i)
        for variable in (self.steps, self.fault, self.time_index, self.misfit):
            variable.update(starting, 0)
        self.origin.update(starting, start)
        self.next_time.update(starting, self.io["times"][0])
        if self._events:
            self._events.begin(starting)
        self._begin(starting)
        self.phase.update(starting, PAUSED)

    def _resume(self, resuming: Expr) -> None:
        p, switches = self.p, self.switches
        if self._events:
            with p.each(resuming):
                self._events.fire(self.origin.value)
                self.fault.update(self._events.overflows.value, Status.TOO_MANY_EVENTS)
        time = self.origin.value
        for i, value in enumerate(self.formulas.direct(switches.values, time, self.y.later)):
            self.formulas.held.update(resuming, value, switches.first + i)
        # A switch that is due has not flipped if it is strict, or because of rounding.
        soon = time + (abs(time) * 2**-52 + 1e-30 * (self.setting("end") - self.setting("start")))
        stops = self.formulas.direct(switches.stops, time, self.y.later)
        stop = maximum(minimum(*stops, inf), soon + 1e-300)
        self.stop.update(
            resuming, minimum(stop, self._events.next_due.value if self._events else inf)
        )
        self.formulas.refresh()
        self._restart(resuming)
        self.phase.update(resuming, RUNNING)

    def _observe(self, is_due: Callable[[Expr], Expr], state_at: Callable[[Expr], State]) -> None:
        """Record each lane's next times for as long as they are due."""
        p = self.p
        with p.loop() as continue_if:
            time = self.next_time.value
            due = is_due(time)
            continue_if(p.any(due))
            state = state_at(time)
            self.observed.fill(self._evaluate_outputs(due, time, state))
            self._check_constraints(due, time, state)
            with p.each(due):
                index = self.time_index.value
                ready = self._is_ready(index)
                if ready is None:
                    self._record(index)
                else:
                    with p.when(ready):
                        self._record(index)

    def _record(self, index: Expr) -> None:
        p, io, power, row = self.p, self.io, self.setting("power"), self.row.value
        self.time_index.value, self.next_time.value = index + 1, io["times"][index + 1]
        first, stop = io["first_point"][index], io["first_point"][index + 1]
        with p.when(power.equals(0)):
            offset = row * self.setting("n_points")
            with p.range(first, stop) as i:
                io["values"][offset + io["column"][i]] = self.observed[io["output"][i]]
        with p.when(power > 0):
            self._sum.value = self.misfit.value
            with p.when(~self.setting("has_noise")), p.range(first, stop) as i:
                residual = abs((self.observed[io["output"][i]] - io["target"][i]) * io["weight"][i])
                self._sum.value += residual * select(power > 1, residual, 1)
            with p.when(self.setting("has_noise")), p.range(first, stop) as i:
                self._add_cost(i)
            self.misfit.value = total = self._sum.value
            self.next_time.update(~(total <= io["limit"][row]), inf)

    def _add_cost(self, i: Expr) -> None:
        p, io = self.p, self.io
        value, target, kind = self.observed[io["output"][i]], io["target"][i], io["kind"][i]
        output = io["scale_output"][i]
        scale = p.now(io["factor"][i] * select(output < 0, 1, self.observed[maximum(output, 0)]))
        for number, name in enumerate(KINDS):
            with p.when(kind.equals(number)):
                self._sum.value += cost(name, value, target, scale)
        with p.when(io["adds_log"][i]):
            self._sum.value += scale_cost(scale)

    def _is_over(self, running: Expr) -> Expr:
        return running & (self.next_time.value.equals(inf) | self.fault.value)

    def _finish(self, phase: Value = EMPTY) -> None:
        """Within one lane, report how its solve ended."""
        row, fault = self.row.value, self.fault.value
        self.io["status"][row], self.phase.value = fault, phase
        with self.p.when(self.setting("power") > 0):
            self.io["values"][row] = self.misfit.value
