"""A program as a GPU kernel with one lane per thread, and its translation to PTX."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import llvmlite.binding as llvm

from .emitter import Register, format_operands
from .expr import Expr, Value, as_expr, leaf, minimum
from .libm import LIBRARY
from .program import Address, Program, format_pointers

TRIPLE = "nvptx64-nvidia-cuda"
ARCHITECTURE = "sm_50"  # the oldest of CUDA 12. The driver compiles the PTX for the actual GPU
MAX_UNROLLED_ITERATIONS = 12
INLINING_THRESHOLD = 5000  # an array that is passed to a subroutine cannot be registers
_MEMSET = "void @llvm.memset.p0.i64"


class KernelProgram(Program):
    """The kernel `main(*buffers)`, in which thread i processes row i.

    Scratch memory is on the thread's stack. Scalars share `work`, and each array has an allocation
    of its own, so that LLVM can keep in registers whatever is not indexed at run time.
    """

    def __init__(self, buffers: Sequence[str]) -> None:
        super().__init__(1, buffers)
        self._allocation_sizes = {"work": 0}
        self._library_functions: set[str] = set()
        self._declarations[f"declare {_MEMSET}(ptr, i8, i64, i1)"] = None

    def get_row_range(self) -> tuple[Expr, Expr]:
        block, block_size, thread = map(self._read_special_register, ("ctaid", "ntid", "tid"))
        row = block * block_size + thread
        return row, minimum(row + 1, super().get_row_range()[1])

    @contextmanager
    def range(self, low: Value, high: Value) -> Iterator[Expr]:
        """A short loop is unrolled, so that the arrays that it indexes can be registers."""
        with super().range(low, high) as index:
            yield index
        trip_count = as_expr(high) - low
        if trip_count.op == "number" and trip_count.value <= MAX_UNROLLED_ITERATIONS:
            self._lines[-2] += ", !llvm.loop !0"  # the jump back to the loop's head
            self._declarations['!0 = distinct !{!0, !{!"llvm.loop.unroll.full"}}'] = None

    def offset_address(self, address: Address, index: Value) -> Address:
        """The index of a scalar can only be 0, which LLVM could not prove."""
        return super().offset_address(address, 0 if address.allocation == "work" else index)

    def _allocate(self, size: int) -> Address:
        name = "work" if size <= 1 else self._create_name()
        if name not in self._pointers:
            self._pointers.append(name)
        offset = self._allocation_sizes.get(name, 0)
        self._allocation_sizes[name] = offset + max(size, 1)
        self.work_size += size
        return Address(name, f"%{name}", offset, 1)

    def _split_block(self) -> None:
        """The optimiser would merge the blocks again."""

    def _format_main(self) -> str:
        with self._enter_function():
            for name, size in self._allocation_sizes.items():
                self._lines += [
                    f"%{name} = alloca [{size} x double], align 8",
                    f"call {_MEMSET}(ptr align 8 %{name}, i8 0, i64 {8 * size}, i1 0)",
                ]
            body = f"void @body({format_pointers(self._pointers)})"
            self._lines.append(f"call {body}")
            main = self._format_function(f"ptx_kernel void @main({format_pointers(self.buffers)})")
        return f"{self._format_function(f'internal {body}')}\n{main}"

    def _call_library(self, function: str, x: Register) -> Register:
        """PTX has no libm, so the module defines each function that it calls."""
        prefix = f"double @libm_{function}"
        if function not in self._library_functions:
            self._library_functions.add(function)
            with self._enter_function():
                argument = leaf("register", Register("%x", "double"))
                result = format_operands(self._lower_as(LIBRARY[function](argument), "double"))
                signature = f"internal {prefix}(double %x) noinline"
                self._definitions.append(self._format_function(signature, result))
        return self._emit(f"call {prefix}({format_operands(x)})", "double")

    def _read_special_register(self, name: str) -> Expr:
        intrinsic = f"i32 @llvm.nvvm.read.ptx.sreg.{name}.x()"
        self._declarations[f"declare {intrinsic}"] = None
        value = format_operands(self._emit(f"call {intrinsic}", "i32"))
        return leaf("register", self._emit(f"uitofp {value} to double", "double"))


def create_machine() -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(TRIPLE).create_target_machine(ARCHITECTURE, opt=2)


def optimize_ir(ir: str) -> llvm.ModuleRef:
    machine, module = create_machine(), llvm.parse_assembly(ir)
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    options.inlining_threshold = INLINING_THRESHOLD
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module


def generate_ptx(ir: str) -> bytes:
    return create_machine().emit_assembly(optimize_ir(ir)).encode()
