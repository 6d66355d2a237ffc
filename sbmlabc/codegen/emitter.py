"""Lowers expression graphs to LLVM IR. Only numbers from the model reach the text of the IR."""

import struct
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .expr import Expr, Value, as_expr, walk
from .libm import LIBRARY

_COMPARISONS = ("lt", "le", "eq")
_MAX_BLOCK_INSTRUCTIONS = 600
_TYPES = {"truth": "i1", "index": "i64", "bits": "i64"}  # any other kind is an LLVM type
_INTRINSICS = {"abs": "fabs", "fma": "fmuladd"} | {
    op: op for op in ("sqrt", "floor", "ceil", "copysign")
}
# Between a number and its exponent field without converting to integers, which AVX2 cannot do:
# above 2**52 the last bits of a double count in ones. A sum, edits of the bits, and another sum.
_BIT_EDITS = {
    "pow2": (2**52 + 1023, [("shl", 52)], 0),
    "exponent": (0, [("lshr", 52), ("or", 1075 << 52)], -(2**52 + 1023)),
    "mantissa": (0, [("and", 2**52 - 1), ("or", 1023 << 52)], 0),
}


class Register(NamedTuple):
    name: str
    kind: str  # "double", "truth", "index" or "bits"
    width: int = 1  # 1 for a value that all lanes share
    number: float | None = None  # of a constant


def format_type(kind: str, width: int) -> str:
    kind = _TYPES.get(kind, kind)
    return kind if width == 1 else f"<{width} x {kind}>"


def format_operands(*registers: Register) -> str:
    return ", ".join(f"{format_type(kind, width)} {name}" for name, kind, width, _ in registers)


class Emitter:
    """Appends instructions to the current function. Each node is computed once per scope."""

    def __init__(self) -> None:
        self._registers: ChainMap[Expr, Register] = ChainMap()
        self._name_count = 0
        self._definitions: list[str] = []
        self._declarations: dict[str, None] = {}
        self._lines = ["entry:"]
        self._block, self._block_start = "entry", 1

    @contextmanager
    def _enter_function(self) -> Iterator[None]:
        """Emit into a new function body, then return to the enclosing one."""
        outer_state = self._lines, self._block, self._block_start, self._registers
        self._lines, self._registers = [], ChainMap()
        self._open_block("entry")
        yield
        self._lines, self._block, self._block_start, self._registers = outer_state

    def _format_function(self, signature: str, result: str = "void") -> str:
        body = "\n".join(self._lines)
        return f"define {signature} nounwind {{\n{body}\nret {result}\n}}"

    @contextmanager
    def _enter_scope(self) -> Iterator[None]:
        """Discard the registers of a conditional block at its end, since it may not have run."""
        self._registers = self._registers.new_child()
        yield
        self._registers = self._registers.parents

    def _create_name(self) -> str:
        self._name_count += 1
        return f"v{self._name_count}"

    def _open_block(self, block: str) -> None:
        self._lines.append(f"{block}:")
        self._block, self._block_start = block, len(self._lines)

    def _emit_jump(self, target: str, next_block: str) -> None:
        self._lines.append(f"br label %{target}")
        self._open_block(next_block)

    def _continue_if(self, test: Register, else_block: str) -> None:
        block = self._create_name()
        self._lines.append(f"br {format_operands(test)}, label %{block}, label %{else_block}")
        self._open_block(block)

    def _emit(self, instruction: str, kind: str, width: int = 1) -> Register:
        if len(self._lines) > self._block_start + _MAX_BLOCK_INSTRUCTIONS and kind == "double":
            self._split_block()
        register = Register(f"%{self._create_name()}", kind, width)
        self._lines.append(f"{register.name} = {instruction}")
        return register

    def _split_block(self) -> None:
        """LLVM's time is quadratic in a block's length. It cannot prove that this test holds."""
        test, block = self._create_name(), self._create_name()
        self._lines += [
            f"%{test} = icmp ne ptr %work, null",
            f"br i1 %{test}, label %{block}, label %{test}.never",
            f"{test}.never:\nret void",
        ]
        self._open_block(block)

    def _emit_call(self, function: str, *args: Register) -> Register:
        """Call an external function whose result has the type of its first argument."""
        types, (_, kind, width, _) = [format_type(arg.kind, arg.width) for arg in args], args[0]
        self._declarations[f"declare {types[0]} @{function}({', '.join(types)})"] = None
        return self._emit(f"call {types[0]} @{function}({format_operands(*args)})", kind, width)

    def _call_library(self, function: str, x: Register) -> Register:
        """Call a function of LIBRARY on one double. By default, the process's libm supplies it."""
        return self._emit_call(function, x)

    def _lower_as(self, value: Value, kind: str, width: int = 1) -> Register:
        return self._cast(self._lower(value), kind, width)

    def _lower(self, value: Value) -> Register:
        root, registers = as_expr(value), self._registers
        if root.op == "number":
            return _create_constant(root.value)
        for node in walk([root], registers):
            if node.args:
                registers[node] = self._lower_operation(node.op, [registers[a] for a in node.args])
            elif node.op == "load":
                registers[node] = node.value[0][node.value[1]].value
            else:
                is_number = node.op == "number"
                registers[node] = _create_constant(node.value) if is_number else node.value
        return registers[root]

    def _lower_operation(self, op: str, args: list[Register]) -> Register:
        width = max(arg.width for arg in args)
        if op in _BIT_EDITS:
            return self._edit_bits(op, args[0])
        if op.startswith("bits_"):
            return self._lower_bitwise(op.removeprefix("bits_"), *args)
        if op == "select":
            values = [self._cast(arg, "double", width) for arg in args[1:]]
            return self._emit_operation(op, "double", self._cast(args[0], "truth", width), *values)
        kind = "truth" if op in ("and", "or", "not") else "double"
        # Sums with an index stay integers: the solver only adds integer offsets to indices.
        if op == "add" and any(arg.kind == "index" for arg in args):
            kind = "index"
        args = [self._cast(arg, kind, width) for arg in args]
        if op in ("min", "max"):  # the second argument if either is NaN
            test = self._lower_operation("lt", args if op == "min" else args[::-1])
            return self._lower_operation("select", [test, *args])
        return self._emit_operation(op, "truth" if op in _COMPARISONS else kind, *args)

    def _lower_bitwise(self, op: str, x: Register, y: Register) -> Register:
        """Treat the bits of doubles as integers. The count of a shift is an ordinary number."""
        a = self._emit_operation("reinterpret", "bits", x)
        if op in ("shl", "lshr"):
            b = self._cast(y, "bits", x.width)
        else:
            b = self._emit_operation("reinterpret", "bits", self._cast(y, "double", x.width))
        return self._emit_operation("reinterpret", "double", self._emit_operation(op, "bits", a, b))

    def _edit_bits(self, op: str, x: Register) -> Register:
        before, edits, after = _BIT_EDITS[op]
        x = self._lower_operation("add", [x, _create_constant(before)]) if before else x
        bits = self._emit_operation("reinterpret", "bits", x)
        for edit, operand in edits:
            bits = self._emit_operation(
                edit, "bits", bits, _create_constant(operand, "bits", x.width)
            )
        x = self._emit_operation("reinterpret", "double", bits)
        return self._lower_operation("add", [x, _create_constant(after)]) if after else x

    def _cast(self, value: Register, kind: str, width: int) -> Register:
        """Return the same number as another kind, or broadcast to `width` lanes."""
        if value.number is not None:
            number = bool(value.number) if kind == "truth" else value.number
            return _create_constant(number, kind, width)
        if value.kind != kind:
            if kind == "truth":
                operand = format_operands(self._cast(value, "double", value.width))
                text = f"fcmp une {operand}, zeroinitializer"
            else:
                opcode = {"double": "fptosi", "index": "sitofp", "truth": "uitofp"}[value.kind]
                text = f"{opcode} {format_operands(value)} to {format_type(kind, value.width)}"
            value = self._emit(text, kind, value.width)
        if value.width < width:
            empty = f"{format_type(kind, width)} poison"
            text = f"insertelement {empty}, {format_operands(value)}, i32 0"
            operand = format_operands(self._emit(text, kind, width))
            text = f"shufflevector {operand}, {empty}, <{width} x i32> zeroinitializer"
            value = self._emit(text, kind, width)
        return value

    def _emit_operation(self, op: str, kind: str, *args: Register) -> Register:
        """Emit one operation with a result of this kind. The arguments have one width."""
        width = args[0].width
        if op in LIBRARY:
            return self._call_per_lane(op, args[0])
        if op in _INTRINSICS:
            suffix = "f64" if width == 1 else f"v{width}f64"
            return self._emit_call(f"llvm.{_INTRINSICS[op]}.{suffix}", *args)
        if op == "reinterpret":
            text = f"bitcast {format_operands(*args)} to {format_type(kind, width)}"
        elif op == "select":
            text = f"select {format_operands(*args)}"
        elif op == "not":
            text = f"xor {format_operands(*args)}, {_create_constant(1, kind, width).name}"
        else:
            opcode = f"fcmp o{op}" if op in _COMPARISONS else f"f{op}" if kind == "double" else op
            text = ", ".join([f"{opcode} {format_operands(args[0])}", *(a.name for a in args[1:])])
        return self._emit(text, kind, width)

    def _call_per_lane(self, function: str, x: Register) -> Register:
        if x.width == 1:
            return self._call_library(function, x)
        result = x
        for lane in range(x.width):
            element = self._emit(f"extractelement {format_operands(x)}, i32 {lane}", "double")
            operands = format_operands(result, self._call_library(function, element))
            result = self._emit(f"insertelement {operands}, i32 {lane}", "double", x.width)
        return result


def _create_constant(value: float, kind: str = "double", width: int = 1) -> Register:
    text = f"0x{struct.pack('>d', value).hex()}" if kind == "double" else str(int(value))
    text = text if width == 1 else f"splat ({format_type(kind, 1)} {text})"
    return Register(text, kind, width, value)
