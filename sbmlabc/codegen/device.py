"""Loads and launches kernels on an NVIDIA GPU, through cuda-core."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, UnsupportedError
from .jit import get_cached_code
from .ptx import ARCHITECTURE, KernelProgram, generate_ptx

MAX_THREAD_DOUBLES = 4096  # the driver reserves them for every thread that could be resident
BLOCK_SIZE = 64  # threads; a block holds its registers until its slowest thread ends
_LAUNCH_SLOTS = threading.Semaphore(8)  # concurrent launches, each with its device memory


@dataclass(frozen=True)
class CudaBackend:
    """The first GPU in `CUDA_VISIBLE_DEVICES`."""

    engine = "cuda"
    batch_size = 2**18  # the same on every GPU, since a seed's result depends on it

    def create_program(self, buffers: Sequence[str], register_count: int) -> KernelProgram:
        return KernelProgram(buffers)

    def compile_program(self, program: KernelProgram) -> Kernel:
        check_device()
        if program.work_size > MAX_THREAD_DOUBLES:
            raise UnsupportedError(
                f"the solver needs {program.work_size:,} doubles of local memory per GPU thread; "
                f"engine='cuda' allows at most {MAX_THREAD_DOUBLES:,}"
            )
        return Kernel(program)


def check_device() -> None:
    if error := get_device_error():
        raise InputError(f"engine='cuda' {error}. Use engine='auto' to run on the CPU.")


def get_device_error() -> str | None:
    """Return why no GPU can be used, or None."""
    try:
        from cuda.bindings import driver
        from cuda.core import Device
        from cuda.pathfinder import DynamicLibNotFoundError
    except ImportError as error:
        return f"needs Linux or Windows, and the extra 'cuda': pip install '.[cuda]' ({error})"
    try:
        if (major := driver.cuDriverGetVersion()[1] // 1000) < driver.CUDA_VERSION // 1000:
            return (
                f"found a driver for CUDA {major}, which is older than cuda-bindings. Update the "
                "driver or, for CUDA 12, run pip install 'cuda-bindings<13'"
            )
        Device(0).set_current()
    except DynamicLibNotFoundError:
        cause = "no NVIDIA driver is installed"
    except Exception as error:  # cuda-core's CUDAError is not public
        cause = " ".join(str(error).split()).split(". ")[0].rstrip(".")
    else:
        return None
    return f"found no usable NVIDIA GPU ({cause}). Check that nvidia-smi lists one"


class Kernel:
    """A call copies the input buffers to the device, and the written ones back.

    Each call has its own stream, so the transfers and kernels of several threads overlap.
    """

    def __init__(self, program: KernelProgram) -> None:
        from cuda.core import ObjectCode

        ptx = get_cached_code(program.finish(), ARCHITECTURE, generate_ptx)
        self._kernel = ObjectCode.from_ptx(ptx).get_kernel("main")
        self._is_written = [name in program.written_buffers for name in program.buffers]

    def __call__(self, *buffers: ArrayLike) -> None:
        from cuda.core import Buffer, Device, LaunchConfig, launch

        arrays = [np.ravel(np.asarray(buffer, dtype=float)) for buffer in buffers]
        if not (row_count := int(arrays[0][0])):
            return
        config = LaunchConfig(grid=-(-row_count // BLOCK_SIZE), block=BLOCK_SIZE)
        offsets = np.cumsum([0, *(array.nbytes for array in arrays)]).tolist()
        device = Device(0)
        device.set_current()
        stream = device.create_stream()

        def copy_memory(source: int, destination: int, size: int) -> None:
            if size:
                Buffer.from_handle(source, size).copy_to(
                    Buffer.from_handle(destination, size), stream=stream
                )

        with _LAUNCH_SLOTS, device.allocate(offsets[-1], stream=stream) as memory:
            pointers = [int(memory.handle) + offset for offset in offsets[:-1]]
            transfers = list(zip(arrays, pointers, self._is_written, strict=True))
            for array, pointer, is_written in transfers:
                if not is_written:
                    copy_memory(array.ctypes.data, pointer, array.nbytes)
            launch(stream, config, self._kernel, *pointers)
            stream.sync()
            for array, pointer, is_written in transfers:
                if is_written:
                    copy_memory(pointer, array.ctypes.data, array.nbytes)
            stream.sync()
