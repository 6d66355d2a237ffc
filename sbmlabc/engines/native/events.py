"""SBML's events: a queue for each lane, worked off one lane at a time."""

from collections.abc import Callable, Sequence
from math import inf

from ...codegen.expr import ONE, Expr, Value, minimum
from ...codegen.program import Array, Program
from ...model.system import Jump
from .lowering import Formulas
from .streams import Streams

MOST_DELAYED = 100  # events that wait for their delays, in one solve at one time
MOST_AT_ONCE = 10_000  # firings at one instant


class Events:
    """An entry of the queue is the time at which it is due, its event, then any early values.

    Args:
        adjust: Takes a variable and its new value, and returns the value to store.
    """

    def __init__(
        self,
        p: Program,
        jumps: Sequence[Jump],
        formulas: Formulas,
        y: Array,
        streams: Streams,
        adjust: Callable[[Expr, Expr], Expr],
    ) -> None:
        self._p, self._jumps, self._formulas, self._y = p, jumps, formulas, y
        self._streams, self._adjust = streams, adjust
        self._events = events = [jump.event for jump in jumps]
        most_values = max(len(event.values) for event in events)
        self._stride = 2 + most_values
        self._capacity = 4 * len(events) + MOST_DELAYED * any(event.delay for event in events)
        self._queue = p.array((self._capacity + 1) * self._stride)
        self._was, self._priority = p.array(len(events)), p.array(len(events))
        self._length, self._values = p.array(), p.array(most_values)
        self._place, self._rank, self._luck, self._firings = (p.shared() for _ in range(4))
        self.next_due, self.overflows = p.array(), p.array()

    def begin(self, starting: Expr) -> None:
        self._length.update(starting, 0)
        for i, event in enumerate(self._events):
            self._was.update(starting, event.initially, i)

    def fire(self, time: Expr) -> None:
        """Within one lane, fire all that is due at this time, and all that follows from it."""
        p = self._p
        self._firings.value = 0
        with p.loop() as continue_if:
            self._poll(time)
            self._choose(time)
            self._firings.value += 1
            full = (self._length.value >= self._capacity) | (self._firings.value > MOST_AT_ONCE)
            self.overflows.value = full
            continue_if((self._place.value >= 0) & ~full)
            self._execute(time)

    def _evaluate(self, roots: Sequence[Expr], time: Expr) -> list[Expr]:
        return self._formulas.direct(roots, time, self._y.later, self._values)

    def _entry(self, place: Value) -> Array:
        return self._queue.starting_at(place * self._stride)

    def _poll(self, time: Expr) -> None:
        p = self._p
        triggers = self._evaluate([~~event.trigger for event in self._events], time)
        for i, (event, trigger) in enumerate(zip(self._events, triggers, strict=True)):
            holds, was = p.now(trigger), self._was[i]
            self._was[i] = holds
            with p.when(holds & ~was):
                entry = self._entry(length := self._length.value)
                self._length.value = minimum(length + 1, self._capacity)
                due = time + self._evaluate([event.delay], time)[0] if event.delay else time
                early = self._evaluate(list(event.values.values()), time) if event.early else []
                entry.fill([due, i, *early])
            if not event.persistent:
                with p.when(was & ~holds), p.range(0, self._length.value) as place:
                    entry = self._entry(place)
                    entry.update(entry[1].equals(i), inf)

    def _choose(self, time: Expr) -> None:
        """Find the due entry of the highest priority, and drop those that were cancelled.

        Chance decides between equal priorities, and the order in the queue if there are none.
        """
        p, kept = self._p, self._place
        kept.value = 0
        with p.range(0, self._length.value) as place, p.when(self._entry(place)[0] < inf):
            source, target = self._entry(place), self._entry(kept.value)
            with p.range(0, self._stride) as j:
                target[j] = source[j]
            kept.value += 1
        self._length.value = kept.value

        ranked = any(event.priority for event in self._events)
        if ranked:
            priorities = [event.priority or -inf * ONE for event in self._events]
            self._priority.fill(self._evaluate(priorities, time))
        self._place.value, self.next_due.value = -1, inf
        with p.range(0, self._length.value) as place:
            entry = self._entry(place)
            self.next_due.value = minimum(entry[0], self.next_due.value)
            with p.when(entry[0] <= time):
                wins = self._place.value < 0
                if ranked:
                    rank, best = self._priority[entry[1]], self._rank.value
                    (luck,) = self._streams.uniforms(1, ONE)
                    is_lucky = rank.equals(best) & (rank > -inf) & (luck > self._luck.value)
                    wins = wins | (rank > best) | is_lucky
                    self._rank.update(wins, rank)
                    self._luck.update(wins, luck)
                self._place.update(wins, place)

    def _execute(self, time: Expr) -> None:
        p, entry = self._p, self._entry(self._place.value)
        entry[0] = inf
        for i, (event, effects) in enumerate(self._jumps):
            with p.when(entry[1].equals(i)):
                values = list(event.values.values())
                stored = [entry[2 + j] for j in range(len(values))] if event.early else None
                self._values.fill(stored or self._evaluate(values, time))
                results = [p.now(each) for each in self._evaluate(list(effects.values()), time)]
                for target, result in zip(effects, results, strict=True):
                    array = self._y if target.op == "state" else self._formulas.held
                    array[target.value] = self._adjust(target, result)
