"""The handler for XLA on a GPU, with a mock of the driver.

XLA's CPU platform makes the calls. A relay, compiled against XLA's own header, adds the stream
and the device that its GPU platform would, and passes them on to the handler for a GPU.
"""

import subprocess

import jax

from support.kernels import SAXPY

RELAY = r"""
#include "xla/ffi/api/c_api.h"

XLA_FFI_Handler *gpu_handler;

static XLA_FFI_Error *stream(XLA_FFI_Stream_Get_Args *query) {
    query->stream = (void *)777;
    return NULL;
}

static XLA_FFI_Error *ordinal(XLA_FFI_DeviceOrdinal_Get_Args *query) {
    query->device_ordinal = 1;
    return NULL;
}

extern "C" XLA_FFI_Error *relay(XLA_FFI_CallFrame *frame) {
    XLA_FFI_Api api = *frame->api;
    api.XLA_FFI_Stream_Get = stream;
    api.XLA_FFI_DeviceOrdinal_Get = ordinal;
    XLA_FFI_CallFrame on_gpu = *frame;
    on_gpu.api = &api;
    return gpu_handler(&on_gpu);
}
"""

PROGRAM = """
import time
import jax

relay, register = ctypes.CDLL(os.environ["RELAY"]), jax.ffi.register_ffi_target

def register_relay(name, capsule, platform):
    if platform == "CUDA":
        address_in = ctypes.pythonapi.PyCapsule_GetPointer
        address_in.restype = ctypes.c_void_p
        address = address_in(ctypes.py_object(capsule), None)
        ctypes.c_void_p.in_dll(relay, "gpu_handler").value = address
        register(name, jax.ffi.pycapsule(relay.relay), platform="cpu")

jax.ffi.register_ffi_target = register_relay
# The mock's request for a panic belongs to this thread, which must therefore make the launch.
jax.config.update("jax_cpu_enable_async_dispatch", False)
import ferrokern.jax

saxpy = ferrokern.jax.op(
    "saxpy",
    fk.load(os.environ["SAXPY"]).saxpy,
    outputs=lambda a, x, y: jax.ShapeDtypeStruct(x.shape, x.dtype),
)
program, x, y = jax.jit(saxpy, static_argnums=0), jax.numpy.ones(3), jax.numpy.ones(3)
seen = []
time_kernels(lambda symbol, parameters, _: seen.append([parameters[i][0] for i in (1, 3, 5)]) or 1)
program(2.0, x, y)
before = [number(it) for it in ("questions", "waits", "allocations")]
out = program(2.0, x, y)
assert before == [number(it) for it in ("questions", "waits", "allocations")]
assert seen[-1] == [it.unsafe_buffer_pointer() for it in (x, y, out)]
print(number("launches"), number("launch_stream"), number("launch_context"))

def panic_before(wait, line):
    driver().panic_in(6, line)
    try:
        program(2.0, x, y)
        wait()
        time.sleep(0)
    except fk.KernelPanic as panic:
        print(panic.line)

panic_before(lambda: driver().wait_for_kernels(ctypes.c_long(777)), 12)
panic_before(lambda: fk.synchronize("cuda:1"), 13)
assert number("timeouts") == 0
"""


def test_it_launches_on_xlas_stream_and_leaves_a_panic_to_the_next_wait(simulate, tmp_path):
    relay = tmp_path / "relay.so"
    command = ["c++", "-shared", "-fPIC", "-fpermissive", "-w", "-I", jax.ffi.include_dir()]
    subprocess.run([*command, "-o", relay, "-xc++", "-"], input=RELAY, text=True, check=True)
    lines = simulate(PROGRAM, RELAY=relay, SAXPY=SAXPY, JAX_PLATFORMS="cpu")
    assert lines == ["2 777 101", "12", "13"]
