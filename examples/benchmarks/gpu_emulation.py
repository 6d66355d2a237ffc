"""Runs the GPU engine without a GPU: each kernel's optimised IR on the CPU, a thread at a time."""

import re

import numpy as np

from sbmlabc.codegen import device, jit, ptx

_SPECIAL_REGISTERS = {
    "ctaid": f"udiv i32 %thread, {device.BLOCK_SIZE}",
    "ntid": f"add i32 0, {device.BLOCK_SIZE}",
    "tid": f"urem i32 %thread, {device.BLOCK_SIZE}",
}
# The last block has threads beyond the row count, as in a launch.
_LAUNCH = """
define void @main(ptr %work, {pointers}) {{
entry:
  %row_count = load double, ptr %{first}
  %thread_count = fptoui double %row_count to i32
  %last_thread = or i32 %thread_count, {mask}
  br label %loop
loop:
  %thread = phi i32 [0, %entry], [%next, %loop]
  call void @kernel(i32 %thread, {pointers})
  %next = add i32 %thread, 1
  %is_last = icmp eq i32 %thread, %last_thread
  br i1 %is_last, label %end, label %loop
end:
  ret void
}}
"""


class EmulatedKernel:
    """Like the device, it writes only the written buffers back, and does not initialise them."""

    def __init__(self, program):
        with jit.LLVM_LOCK:
            ir = str(ptx.optimize_ir(program.finish()))
        ir = re.sub(r"^target .*", "", ir, flags=re.MULTILINE)
        ir = ir.replace("ptx_kernel void @main(", "void @kernel(i32 %thread, ")
        ir = re.sub(r"= .*call .*sreg\.(\w+)\.x.*", lambda m: f"= {_SPECIAL_REGISTERS[m[1]]}", ir)
        names = list(program.buffers)
        pointers = ", ".join(f"ptr %{name}" for name in names)
        ir += _LAUNCH.format(pointers=pointers, first=names[0], mask=device.BLOCK_SIZE - 1)
        self._main = jit.CompiledFunction(ir, 0, len(names), jit.get_host_backend())
        self._is_written = [name in program.written_buffers for name in names]

    def __call__(self, *buffers):
        pairs = list(zip(buffers, self._is_written, strict=True))
        memory = [np.full(np.shape(b), np.nan) if out else np.array(b, float) for b, out in pairs]
        self._main(*memory)
        for (buffer, is_written), values in zip(pairs, memory, strict=True):
            if is_written:
                buffer[...] = values


def emulate_missing_gpu(set_attribute=setattr):
    """Replace the device if there is none. Tests pass `monkeypatch.setattr`."""
    if device.get_device_error():
        set_attribute(device, "get_device_error", lambda: None)
        set_attribute(device, "Kernel", EmulatedKernel)
