"""LLVM IR to machine code, through a cache on disk."""

import ctypes
import hashlib
import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numpy as np
from numpy.typing import ArrayLike
from platformdirs import user_cache_path

from .. import __version__
from ..cores import CPU_BATCH_SIZE
from .program import Program

LLVM_LOCK = threading.RLock()  # LLVM's global context is not thread-safe


class CpuBackend(NamedTuple):
    triple: str
    name: str
    features: str

    @property
    def engine(self) -> str:
        return "native"

    @property
    def batch_size(self) -> int:
        return CPU_BATCH_SIZE

    def create_program(self, buffers: Sequence[str], register_count: int) -> Program:
        features = self.features.split(",")
        doubles = 8 if "+avx512f" in features else 4 if "+avx" in features else 2
        return Program(register_count * doubles, buffers)

    def compile_program(self, program: Program) -> CompiledFunction:
        return CompiledFunction(program.finish(), program.work_size, len(program.buffers), self)

    def create_machine(self) -> llvm.TargetMachine:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.name, self.features, opt=2, jit=True)

    def generate_code(self, ir: str) -> bytes:
        module = llvm.parse_assembly(ir)
        module.triple = self.triple
        module.verify()
        return self.create_machine().emit_object(module)


@cache
def get_host_backend() -> CpuBackend:
    features = ""
    with suppress(RuntimeError):  # some systems do not report their features to LLVM
        features = llvm.get_host_cpu_features().flatten()
    return CpuBackend(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


class CompiledFunction:
    """The function `main(work, *buffers)` of a module. Calls release the GIL."""

    def __init__(self, ir: str, work_size: int, buffer_count: int, backend: CpuBackend) -> None:
        self._work_size = work_size
        with LLVM_LOCK:
            code = get_cached_code(ir, repr(backend), backend.generate_code)
            machine = backend.create_machine()
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            address = self._engine.get_function_address("main")
        self._function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * (1 + buffer_count))(address)

    def __call__(self, *buffers: ArrayLike) -> None:
        work = np.zeros(self._work_size + 8)
        arrays = [np.ascontiguousarray(buffer, dtype=float) for buffer in buffers]
        self._function(work.ctypes.data + -work.ctypes.data % 64, *(a.ctypes.data for a in arrays))


def get_cached_code(ir: str, target: str, generate_code: Callable[[str], bytes]) -> bytes:
    """A cache file is a checksum of its key and its code, then the code."""
    key = hashlib.sha256(repr((__version__, llvmlite.__version__, target, ir)).encode()).digest()
    path = Path(os.environ.get("SBMLABC_CACHE") or user_cache_path("sbmlabc"), f"{key.hex()}.bin")
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(key + stored[32:]).digest():
            return stored[32:]
    with LLVM_LOCK:
        code = generate_code(ir)
    with suppress(OSError):  # without a cache, each process compiles again
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as directory:
            temporary_path = Path(directory, path.name)
            temporary_path.write_bytes(hashlib.sha256(key + code).digest() + code)
            temporary_path.replace(path)
    return code
