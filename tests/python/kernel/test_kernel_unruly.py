"""On `cpu` and `sim`, no kernel ends the process, hangs without reason or ignores Ctrl-C."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import ferrokern as fk
from support import run_python
from support.kernels import KERNELS, assert_place, panic_of

UNRULY = KERNELS / "unruly.rs"
PREAMBLE = f"""
        import numpy as np, ferrokern as fk
        kernels = fk.load({str(UNRULY)!r})
"""
STYLES = ["load", "fetch_add", "volatile", "counting_with_hint", "counting"]


@pytest.fixture(scope="module", params=["cpu", "sim"])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def kernels():
    return fk.load(UNRULY)


def counter():
    return np.zeros(1, np.uint32)


def assert_still_works(kernels, device):
    """Allocating, printing and panicking each take a lock that a dead thread could hold."""
    out = np.zeros(8 * 1024, np.uint64)
    for how in (1, 2):
        kernels.recurse(3, how, out, grid=8, block=1024, device=device)
        assert (out == 3).all()
    panic = panic_of(kernels.panic_while_others_spin, counter(), grid=1, block=1, device=device)
    assert panic.message == "the flag is never set"


class TestStackOverflow:
    @pytest.mark.parametrize("how", range(4), ids=["plain", "allocating", "printing", "barrier"])
    def test_deep_recursion_is_a_panic(self, kernels, device, how):
        out = np.zeros(2, np.uint64)
        panic = panic_of(kernels.recurse, 100_000, how, out, grid=1, block=2, device=device)
        assert "overflowed its stack" in panic.message
        assert_still_works(kernels, device)

    def test_endless_recursion_in_every_worker(self, kernels, device):
        out = np.zeros(64 * 256, np.uint64)
        for _ in range(20):
            panic = panic_of(kernels.recurse, 2**63, 0, out, grid=64, device=device)
            assert "overflowed its stack" in panic.message

    def test_recursion_that_fits_gives_its_result(self, kernels, device):
        out = np.zeros(2, np.uint64)
        kernels.recurse(1000, 3, out, grid=1, block=2, device=device)
        assert out.tolist() == [1000, 1000]

    def test_a_huge_local_array_is_a_panic(self, kernels, device):
        panic = panic_of(kernels.keep_a_huge_array, 5, np.zeros(1, np.uint8), device=device)
        assert "overflowed its stack" in panic.message

    def test_a_fault_elsewhere_still_reaches_the_earlier_handler(self, kernels):
        code = f"""if True:{PREAMBLE}
        import ctypes, faulthandler
        for _ in range(2):
            try:
                kernels.recurse(2**63, 0, np.zeros(1, np.uint64), device="cpu")
            except fk.KernelPanic:
                print("caught", flush=True)
            faulthandler.enable()
        ctypes.string_at(8)
        """
        result = subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, timeout=240, check=False
        )
        assert (result.returncode, result.stdout) == (-signal.SIGSEGV, "caught\n" * 2)
        assert result.stderr.count("Fatal Python error: Segmentation fault") == 1


class TestPanicsThatCannotUnwind:
    @pytest.mark.parametrize(
        ("how", "code", "words"),
        [
            (0, "get_unchecked(index)", "get_unchecked requires"),
            (1, "unchecked_add(index", "unchecked_add cannot overflow"),
            (2, "*values.as_ptr().byte_add", "misaligned pointer"),
        ],
    )
    def test_a_broken_precondition_has_its_place(self, kernels, how, code, words):
        for _ in range(2):
            panic = panic_of(kernels.fail_hard, how, [1, 2], grid=1, device="sim")
            assert_place(panic, UNRULY, code)
            assert words in panic.message

    @pytest.mark.parametrize(
        ("how", "words"),
        [
            (3, "behind the C ABI"),
            (4, "index out of bounds"),
            (5, "memory allocation of"),
            (6, "aborted"),
        ],
    )
    def test_what_would_abort_is_a_panic(self, kernels, device, how, words):
        assert words in panic_of(kernels.fail_hard, how, [1, 2], grid=1, device=device).message
        assert_still_works(kernels, device)


class TestSpinning:
    @pytest.mark.parametrize("style", range(5), ids=STYLES)
    def test_on_another_lane_warp_and_block(self, kernels, device, style):
        grid, block = (1, 4) if STYLES[style] == "counting" else (2, 34)
        out = np.zeros(grid * block, np.uint32)
        kernels.queue_up_backwards(style, counter(), out, grid=grid, block=block, device=device)
        assert out.tolist() == list(reversed(range(len(out))))

    @pytest.mark.parametrize(("style", "grid"), [(0, 132), (4, 3)])
    def test_at_a_barrier_of_the_whole_grid(self, kernels, device, style, grid):
        """132 blocks have more threads than there are private stacks."""
        out = np.zeros((grid, 128), np.uint32)
        kernels.meet_across_the_grid(style, counter(), out, grid=grid, block=128, device=device)
        assert (out == 2 * 128 * np.arange(grid)[:, None]).all()

    def test_each_resident_block_keeps_its_shared_statics(self, device):
        cooperation, out = fk.load(KERNELS / "cooperation.rs"), np.zeros(5, np.uint32)
        cooperation.keep_while_waiting(counter(), out, grid=5, block=1, device=device)
        assert out.tolist() == [0, 1, 2, 3, 4]

    def test_by_a_whole_warp(self, kernels, device):
        flag = counter()
        kernels.poll_by_ballot(flag, grid=1, block=96, device=device)
        assert flag[0] == 1

    def test_a_panic_ends_those_that_wait_for_it(self, kernels, device):
        spin = kernels.panic_while_others_spin
        panic = panic_of(spin, counter(), grid=4, block=1024, device=device)
        assert (panic.block, panic.thread) == ((3, 0, 0), (1023, 0, 0))

    @pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
    def test_in_a_forked_child(self, kernels, device):
        def queue_up():
            out = np.zeros(2, np.uint32)
            kernels.queue_up_backwards(0, counter(), out, grid=1, block=2, device=device)
            assert out.tolist() == [1, 0]

        queue_up()
        child = multiprocessing.get_context("fork").Process(target=queue_up, daemon=True)
        child.start()
        child.join(60)
        assert child.exitcode == 0


class TestCtrlC:
    @pytest.fixture(autouse=True)
    def _interruptible(self):
        """A shell starts its background jobs with SIGINT ignored, and Python leaves it so."""
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        yield
        signal.signal(signal.SIGINT, before)

    def seconds_to_interrupt(self, work):
        sent = []

        def interrupt():
            sent.append(time.monotonic())
            os.kill(os.getpid(), signal.SIGINT)

        threading.Timer(0.1, interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            work()
        return time.monotonic() - sent[0]

    @pytest.mark.parametrize(
        "how", range(5), ids=["empty", "barriers", "allocating", "printing", "filling"]
    )
    def test_ends_an_endless_loop(self, kernels, device, how):
        assert_still_works(kernels, device)
        grid, block = (4096, 1) if how == 4 else (64, 256)
        seconds = self.seconds_to_interrupt(
            lambda: kernels.never_end(how, grid=grid, block=block, device=device)
        )
        assert seconds < 1
        assert_still_works(kernels, device)

    def test_ends_a_huge_grid_of_short_threads(self, kernels, device):
        assert_still_works(kernels, device)
        out = np.zeros(1, np.uint64)
        seconds = self.seconds_to_interrupt(
            lambda: kernels.recurse(0, 0, out, grid=2**31 - 1, device=device)
        )
        assert seconds < 1

    def test_ends_a_built_in_kernel_on_sim(self):
        x = fk.asarray(np.ones((2048, 2048), np.float32), device="sim")
        assert self.seconds_to_interrupt(lambda: x @ x) < 1
        assert fk.sum(x[0]).item() == 2048


def test_many_threads_leave_the_process_its_memory_mappings():
    code = f"""{PREAMBLE}
        import threading
        from concurrent.futures import ThreadPoolExecutor
        from pathlib import Path

        all_alive = threading.Barrier(64)

        def sum_in_blocks(blocks):
            out = np.zeros((blocks, 1024), np.uint32)
            kernels.sum_in_blocks(out, grid=blocks, block=1024, device="cpu")
            assert (out == np.arange(out.size).reshape(out.shape).sum(1, keepdims=True)).all()

        def in_a_python_thread(_):
            all_alive.wait()
            sum_in_blocks(1)

        sum_in_blocks(256)
        with ThreadPoolExecutor(64) as pool:
            list(pool.map(in_a_python_thread, range(64)))
            print(len(Path("/proc/self/maps").read_text().splitlines()))
    """
    assert int(run_python(code, RAYON_NUM_THREADS=256).stdout) < 20_000
