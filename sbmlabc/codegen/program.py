"""The arrays, loops and branches of a program for many lanes.

A solver is written once against `Program`, as if for a single parameter set. Values are
expression graphs, which become instructions when they are stored or branched on.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from .emitter import Emitter, Register, format_operands, format_type
from .expr import Expr, Value, as_expr, leaf, select


class Address(NamedTuple):
    """The start of an array: `offset` doubles after `pointer`, within the memory `allocation`."""

    allocation: str
    pointer: str
    offset: int
    width: int  # the doubles in an element


class Array:
    """Doubles in memory. Reading an element takes its value at that point in the program."""

    def __init__(self, program: Program, address: Address) -> None:
        self._program, self._address = program, address

    def __getitem__(self, index: Value) -> Expr:
        return leaf("register", self._program.load(self._address, index))

    def __setitem__(self, index: Value, value: Value) -> None:
        self._program.store(self._address, index, value)

    def later(self, index: int) -> Expr:
        """Return an element that is loaded where it is first used, which saves registers."""
        return leaf("load", (self, index, object()))

    def update(self, where: Expr, value: Value, index: Value = 0) -> None:
        self[index] = select(where, value, self[index])

    def fill(self, values: Iterable[Value]) -> None:
        for i, value in enumerate(values):
            self[i] = value

    @property
    def by_lane(self) -> Array:
        """The same memory, in which each element holds a double for each lane."""
        return Array(self._program, self._address._replace(width=self._program.width))

    def starting_at(self, index: Value) -> Array:
        return Array(self._program, self._program.offset_address(self._address, index))

    @property
    def value(self) -> Expr:
        return self[0]

    @value.setter
    def value(self, value: Value) -> None:
        self[0] = value


class Table:
    def __init__(self, load_entry: Callable[[Value], Register]) -> None:
        self._load_entry = load_entry

    def __getitem__(self, index: Value) -> Expr:
        return leaf("register", self._load_entry(index))


class Program(Emitter):
    """The function `main(work, *buffers)`, where each argument points to doubles.

    The first buffer begins with the row count. `work` is zeroed scratch memory of `work_size`
    doubles, aligned to 64 bytes. `KernelProgram` overrides what differs on a GPU.

    Attributes:
        width: The number of lanes, which run in lockstep as one vector.
        written_buffers: The names of the buffers that the program stores to.
    """

    def __init__(self, width: int, buffers: Sequence[str]) -> None:
        super().__init__()
        self.width, self.work_size = width, 0
        self.buffers = {name: Array(self, Address(name, f"%{name}", 0, 1)) for name in buffers}
        self.written_buffers: set[str] = set()
        self._pointers = ["work", *buffers]  # every subroutine receives them
        self._lane: Register | None = None

    def array(self, size: int = 1) -> Array:
        """Return `size` doubles for each lane."""
        return Array(self, self._allocate(size))

    def shared(self) -> Array:
        """Return one double that all lanes share."""
        return Array(self, self._allocate(1)._replace(width=1))

    def table(self, numbers: Sequence[int]) -> Table:
        """Return constant integers, for use as indices."""
        name, text = f"@{self._create_name()}", ", ".join(f"i32 {number}" for number in numbers)
        self._declarations[f"{name} = private constant [{len(numbers)} x i32] [{text}]"] = None

        def load_entry(index: Value) -> Register:
            position = format_operands(self._lower_as(index, "index"))
            pointer = self._emit(f"getelementptr i32, ptr {name}, {position}", "ptr")
            number = self._emit(f"load i32, {format_operands(pointer)}", "i32")
            return self._emit(f"zext {format_operands(number)} to i64", "index")

        return Table(load_entry)

    def get_row_range(self) -> tuple[Expr, Expr]:
        """Return the first row that these lanes process, and the end of their rows."""
        return as_expr(0), next(iter(self.buffers.values()))[0]

    def finish(self) -> str:
        """Return the module's IR."""
        return "\n".join([*self._declarations, *self._definitions, self._format_main()])

    def function(self, body: Callable[[Expr], None]) -> Callable[[int], None]:
        """Emit `body` once, as a subroutine of one integer, and return a function to call it."""
        with self._enter_function():
            name = f"@{self._create_name()}"
            body(leaf("register", Register("%argument", "index")))
            prefix = f"void {name}({format_pointers(self._pointers)}, i64"
            self._definitions.append(self._format_function(f"internal {prefix} %argument)"))
        return lambda argument: self._lines.append(f"call {prefix} {argument})")

    def now(self, value: Value) -> Expr:
        """Compute a value here, before memory that it reads `later` is changed."""
        return leaf("register", self._lower(value))

    def count(self, condition: Expr) -> Expr:
        """Return the number of lanes in which the condition holds."""
        return leaf("register", self._emit_call("llvm.ctpop.i64", self._emit_mask(condition)))

    def any(self, condition: Expr) -> Expr:
        mask = format_operands(self._emit_mask(condition))
        return leaf("register", self._emit(f"icmp ne {mask}, 0", "truth"))

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        """Run the block if a condition holds. It is shared by all lanes, or within `each`."""
        end = self._create_name()
        self._continue_if(self._lower_as(condition, "truth"), end)
        with self._enter_scope():
            yield
        self._emit_jump(end, end)

    @contextmanager
    def each(self, condition: Expr) -> Iterator[None]:
        """Run the block for each lane in which the condition holds, one lane at a time."""
        if self.width == 1:
            with self.when(condition):
                yield
            return
        step = "and i64 {0}, {0}.less"  # clears the lowest bit
        with self._iterate(self._emit_mask(condition), "icmp ne i64 {}, 0", step) as mask:
            self._lines.append(f"{mask.name}.less = sub i64 {mask.name}, 1")
            self._lane = self._emit_call("llvm.cttz.i64", mask, self._lower_as(1, "truth"))
            yield
            self._lane = None

    @contextmanager
    def loop(self) -> Iterator[Callable[[Expr], None]]:
        """Repeat the block. It receives a function that exits the loop unless a condition holds.

        That function is not for use within an inner loop.
        """
        head, end = self._create_name(), self._create_name()
        self._emit_jump(head, head)
        with self._enter_scope():
            yield lambda condition: self._continue_if(self._lower_as(condition, "truth"), end)
        self._emit_jump(head, end)

    @contextmanager
    def range(self, low: Value, high: Value) -> Iterator[Expr]:
        first, stop = (self._lower_as(bound, "index") for bound in (low, high))
        with self._iterate(first, f"icmp slt i64 {{}}, {stop.name}", "add i64 {0}, 1") as index:
            yield leaf("register", index)

    def load(self, address: Address, index: Value) -> Register:
        operand, width = self._locate_element(address, index)
        return self._emit(f"load {format_type('double', width)}, {operand}", "double", width)

    def store(self, address: Address, index: Value, value: Value) -> None:
        if address.allocation in self.buffers:
            self.written_buffers.add(address.allocation)
        operand, width = self._locate_element(address, index)
        register = self._lower_as(value, "double", width)
        self._lines.append(f"store {format_operands(register)}, {operand}")

    def offset_address(self, address: Address, index: Value) -> Address:
        _, pointer, offset, width = address
        position = format_operands(self._lower_as(index, "index"))
        steps = [f"[{width} x double], ptr {{}}, {position}"]
        if offset:
            steps.append(f"double, ptr {{}}, i64 {offset}")
        for step in steps:
            pointer = self._emit(f"getelementptr {step.format(pointer)}", "ptr").name
        return address._replace(pointer=pointer, offset=0)

    def _allocate(self, size: int) -> Address:
        """Reserve `size` elements of scratch memory."""
        offset, self.work_size = self.work_size, self.work_size + size * self.width
        return Address("work", "%work", offset, self.width)

    def _format_main(self) -> str:
        return self._format_function(f"void @main({format_pointers(self._pointers)})")

    def _locate_element(self, address: Address, index: Value) -> tuple[str, int]:
        """Return the pointer operand of an element, and its width within the current block."""
        _, pointer, _, width = self.offset_address(address, index)
        if self._lane and width > 1:
            text = f"getelementptr double, ptr {pointer}, {format_operands(self._lane)}"
            pointer, width = self._emit(text, "ptr").name, 1
        alignment = min(8 * width, 64) if address.pointer == "%work" else 8
        return f"ptr {pointer}, align {alignment}", width

    @contextmanager
    def _iterate(self, first: Register, test: str, step: str) -> Iterator[Register]:
        before, (head, latch, end) = self._block, (self._create_name() for _ in range(3))
        self._emit_jump(head, head)
        current = self._emit(
            f"phi i64 [{first.name}, %{before}], [%{latch}.next, %{latch}]", "index"
        )
        self._continue_if(self._emit(test.format(current.name), "truth"), end)
        with self._enter_scope():
            yield current
        self._emit_jump(latch, latch)
        self._lines.append(f"%{latch}.next = {step.format(current.name)}")
        self._emit_jump(head, end)

    def _emit_mask(self, condition: Expr) -> Register:
        flags = format_operands(self._lower_as(condition, "truth", self.width))
        bits = self._emit(f"bitcast {flags} to i{self.width}", f"i{self.width}")
        return self._emit(f"zext {format_operands(bits)} to i64", "index")


def format_pointers(names: Iterable[str]) -> str:
    return ", ".join(f"ptr noalias %{name}" for name in names)


class Backend(Hashable, Protocol):
    """A device that programs run on."""

    @property
    def engine(self) -> str:
        """The name of the engine whose solvers run on it."""

    @property
    def batch_size(self) -> int:
        """The number of rows that saturate it. Callers derive their batch sizes from this."""

    def create_program(self, buffers: Sequence[str], register_count: int) -> Program:
        """Return an empty program. On a CPU, its lanes fill `register_count` vector registers."""

    def compile_program(self, program: Any) -> Callable[..., None]:
        """Return a function of the buffers. Written ones must be contiguous arrays of doubles."""
