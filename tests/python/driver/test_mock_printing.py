"""When and where a GPU's text is written, seen with a mock driver that prints on request."""

import textwrap

import pytest

SOURCE = """
use ferrokern_std::prelude::*;

#[kernel]
pub fn first(out: Output<u32>) { println!("{}", out.len()); }

#[kernel]
pub fn second() { println!("two"); }
"""

PRELUDE = f"""
import contextlib, io, struct, sys, threading, time

kernels, out = fk.load(source={SOURCE!r}), fk.empty(3, "u4")
kernels.first(out)

def gpu_print(text, times=1):
    message = b"\\0" + text.encode()
    # `PyDLL` keeps the GIL, as a library does that waits for the GPU without releasing it.
    ctypes.PyDLL("libcuda.so.1").gpu_print(message, len(message), times)

def captured(call):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        call()
    return output.getvalue()
"""


@pytest.fixture
def run(simulate):
    return lambda code: simulate(PRELUDE + textwrap.dedent(code))


def test_each_of_our_waits_writes_it(run):
    lines = run("""
        now, stream = fk._native.Timestamp("cuda"), fk.Stream()
        for wait in fk.synchronize, stream.synchronize, out.tolist, lambda: now.seconds_since(now):
            print(captured(lambda: (gpu_print("text"), wait())))
    """)
    assert lines == ["text"] * 4


def test_the_host_formats_values_and_all_modules_share_a_queue(run):
    lines = run(r"""
        queue = number("print_queue")
        ctypes.c_ulong.in_dll(driver(), "print_queue").value = 0
        kernels.second(grid=1, block=1)
        print(number("print_queue") == queue)
        message = struct.pack("<BQ12sBBhBf", 1, 12, b"{:#x} {:+e}\n", 3, 2, -2, 6, 0.25)
        driver().gpu_print(message, len(message), 1)
        fk.synchronize()
    """)
    assert lines == ["True", "0xfffe +2.5e-1"]


def test_a_full_ring_is_drained_while_the_gil_is_held(run):
    lines = run('print(len(captured(lambda: (gpu_print("ab", 30_000), fk.synchronize()))))')
    assert lines == ["60000"]


def test_a_wait_gets_past_a_chunk_that_another_stream_is_still_writing(run):
    lines = run(r"""
        def work():
            stamp = driver().take_stamp()
            gpu_print("finished")
            threading.Timer(0.1, driver().write_chunk, (stamp, b"\0slow ", 6)).start()
            fk.synchronize()
        print(captured(work))
    """)
    assert lines == ["slow finished"]


def test_it_is_written_without_any_wait_of_ours(run):
    lines = run("""
        def work():
            gpu_print("text")
            deadline = time.monotonic() + 20
            while not sys.stdout.getvalue() and time.monotonic() < deadline:
                time.sleep(0.01)
        print("got", captured(work))
    """)
    assert lines == ["got text"]


def test_it_is_written_at_exit(simulate):
    # Without our handler in Python, the text is left for the one in the host library.
    late = 'import atexit; atexit._clear(); atexit.register(gpu_print, "after Python")'
    assert simulate(PRELUDE + 'print("first"); gpu_print("last")') == ["first", "last"]
    assert simulate(PRELUDE + late) == ["after Python"]


def test_it_comes_before_the_panic(run):
    lines = run(r"""
        driver().panic_in(1, 12)
        kernels.first(out)
        gpu_print("last words\n")
        report(fk.synchronize)
    """)
    assert lines[0] == "last words"
    assert lines[1].startswith("KernelPanic")
