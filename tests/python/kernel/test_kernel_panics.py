"""Panics say where they happened, cost little, and leave the device usable."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import ferrokern as fk
from support import run_python
from support.compare import assert_same
from support.kernels import KERNELS, assert_message, assert_place, panic_of
from support.ptxas import ptxas_report

MAIN, CHECKS = KERNELS / "panics" / "main.rs", KERNELS / "panics" / "checks.rs"

VALUES = np.array([10, 20, 30], np.float32)


@pytest.fixture(scope="module")
def kernels():
    return fk.load(MAIN)


def indices(size, bad):
    return np.where(np.arange(size) == bad, 7, 0).astype(np.uint32)


class TestReport:
    def test_an_index_out_of_bounds(self, kernels, device):
        out = np.zeros(1000, np.float32)
        panic = panic_of(kernels.gather, VALUES, indices(1000, bad=600), out, grid=4, device=device)
        assert isinstance(panic, RuntimeError)
        assert_place(panic, MAIN, "values[indices[i] as usize]")
        assert (panic.block, panic.thread) == ((2, 0, 0), (88, 0, 0))
        assert_message(panic, device, "index out of bounds: the len is 3 but the index is 7")

    def test_a_position_on_all_six_axes(self, kernels, device):
        launch = {"grid": (2, 3, 4), "block": (7, 6, 5), "device": device}
        panic = panic_of(kernels.panic_at, [1, 2, 3], [6, 5, 4], **launch)
        assert_place(panic, MAIN, 'panic!("thread')
        assert (panic.block, panic.thread) == ((1, 2, 3), (6, 5, 4))
        assert_message(panic, device, "thread [6, 5, 4] was chosen", on_gpu=None)

    def test_an_assertion_in_another_file(self, kernels, device):
        panic = panic_of(kernels.copy_positive, [1, -2.5], np.zeros(2, np.float32), device=device)
        assert_place(panic, CHECKS, "assert!(")
        assert_message(panic, device, "-2.5 is not positive", on_gpu=None)

    def test_a_division_by_zero(self, kernels, device):
        panic = panic_of(kernels.divide, 6, [3, 0], np.zeros(2, np.int32), device=device)
        assert_place(panic, MAIN, "dividend / divisors[i]")
        assert_message(panic, device, "attempt to divide by zero")

    def test_an_unwrap_points_at_its_caller(self, kernels, device):
        panic = panic_of(kernels.unwrap_first, [], np.zeros(1, np.float32), device=device)
        assert_place(panic, MAIN, "unwrap()")
        assert_message(panic, device, "called `Option::unwrap()` on a `None` value")

    @pytest.mark.parametrize(
        ("case", "code", "message", "on_gpu"),
        [
            (0, 'panic!("braces', "braces {} stay, and so does ü", ...),
            (1, "assert!(values.is_empty", "assertion failed: values.is_empty()", ...),
            (2, 'expect("there', "there is a ninth", ...),
            (3, 'expect("it fits', "it fits: TryFromIntError(())", "it fits"),
            (
                4,
                "[1..case + 5]",
                "range end index 9 out of range for slice of length 3",
                ...,
            ),
            (5, "values[index]", "index out of bounds: the len is 3 but the index is 5", ...),
        ],
        ids=["literal", "assert", "option", "result", "range", "not inlined"],
    )
    def test_messages_that_need_no_formatting(self, kernels, device, case, code, message, on_gpu):
        panic = panic_of(kernels.fail, case, VALUES, np.zeros(1, np.float32), device=device)
        assert_place(panic, MAIN, code)
        assert_message(panic, device, message, on_gpu)
        assert str(panic).startswith("kernel `fail` panicked")

    def test_one_thread_is_reported_whole_when_many_panic(self, kernels, device):
        # Only where block and thread have the same number, so a mixed record shows.
        keys = (7 * np.eye(64, dtype=np.uint32)).ravel()
        out = np.zeros(keys.size, np.float32)
        panic = panic_of(kernels.gather, VALUES, keys, out, grid=64, block=64, device=device)
        assert panic.block == panic.thread

    def test_it_pickles(self, kernels, device):
        panic = panic_of(kernels.panic_at, [0, 0, 0], [3, 0, 0], grid=1, device=device)
        copy = pickle.loads(pickle.dumps(panic))
        assert (type(copy), str(copy)) == (fk.KernelPanic, str(panic))
        assert (copy.file, copy.line, copy.thread) == (panic.file, panic.line, (3, 0, 0))


class TestAfterwards:
    def test_a_call_on_numpy_arrays_raises_by_itself_and_once(self, kernels, device):
        out = np.zeros(1000, np.float32)
        with pytest.raises(fk.KernelPanic):
            kernels.gather(VALUES, indices(1000, bad=999), out, device=device)
        fk.synchronize(device)

    def test_the_device_and_the_kernel_still_work(self, kernels, device):
        kept, out = fk.asarray(VALUES, device=device), fk.zeros(3, np.float32, device=device)
        for bad in range(3):
            panic = panic_of(kernels.gather, kept, indices(3, bad), out, device=device)
            assert panic.thread == (bad, 0, 0)
            kernels.gather(kept, [2, 1, 0], out)
            assert_same(out + kept, VALUES[::-1] + VALUES)

    def test_threads_at_a_barrier_do_not_wait_for_one_that_panicked(self, kernels, device):
        out = np.zeros(128, np.uint32)
        panic = panic_of(kernels.panic_before_a_barrier, out, block=128, device=device)
        assert panic.thread == (37, 0, 0)
        kernels.panic_before_a_barrier(out, block=32, device=device)
        assert (out == 32).all()

    @pytest.mark.parametrize("device", ["cpu", "sim"])
    def test_without_a_gpu_the_launch_raises_and_prints_nothing(self, kernels, device, capfd):
        kernels.panic_at([9, 9, 9], [0, 0, 0], grid=1, device=device)
        capfd.readouterr()
        with pytest.raises(fk.KernelPanic):
            kernels.panic_at([0, 0, 0], [0, 0, 0], grid=1, device=device)
        fk.synchronize(device)
        assert capfd.readouterr() == ("", "")


@pytest.mark.gpu
class TestOnTheGpu:
    @pytest.mark.parametrize(
        "wait",
        [lambda _: fk.synchronize(), fk.Array.numpy, fk.Array.item, fk.Array.tolist],
        ids=["synchronize", "numpy", "item", "tolist"],
    )
    def test_the_next_wait_raises_once(self, kernels, wait):
        values, keys = (fk.asarray(x, device="cuda") for x in (VALUES, indices(1, bad=0)))
        out = fk.zeros(1, np.float32, device="cuda")
        kernels.gather(values, keys, out)
        with pytest.raises(fk.KernelPanic):
            wait(out)
        fk.synchronize()
        assert_same(values, VALUES)

    def test_the_first_of_two_panics_is_reported(self, kernels):
        for thread in 5, 6:
            kernels.panic_at([0, 0, 0], [thread, 0, 0], grid=1, device="cuda")
        with pytest.raises(fk.KernelPanic) as caught:
            fk.synchronize()
        assert caught.value.thread == (5, 0, 0)
        fk.synchronize()

    def test_a_wild_pointer_names_the_kernel_and_says_to_restart(self):
        result = run_python(f"""
            import ferrokern as fk

            kernels = fk.load({str(MAIN)!r})
            try:
                kernels.scribble(8, grid=1, block=1, device="cuda")
                fk.synchronize()
            except fk.CudaError as error:
                print(error)
        """)
        assert "scribble" in result.stdout
        assert "restart" in result.stdout.lower()


class TestChecksOfSim:
    def test_an_overflow_panics_only_there(self, kernels, device):
        out = np.array([1, 255], np.uint8)
        if device == "sim":
            panic = panic_of(kernels.increment, out, device=device)
            assert_place(panic, MAIN, "*slot += 1")
            assert_message(panic, device, "attempt to add with overflow")
        else:
            kernels.increment(out, device=device)
            assert out.tolist() == [2, 0]

    def test_a_debug_assertion_runs_only_there(self, kernels, device):
        out = np.zeros(1, np.uint8)
        if device == "sim":
            assert panic_of(kernels.debug_check, out, device=device).message == "only sim looks"
        else:
            kernels.debug_check(out, device=device)
            assert out.item() == 7


def test_a_bounds_checked_saxpy_has_no_stack_and_few_registers(tmp_path):
    ptx = tmp_path / "saxpy.ptx"
    build = [sys.executable, "-m", "ferrokern", "build", KERNELS / "saxpy.rs", "-o", ptx]
    subprocess.run(build, check=True)
    assert "FERROKERN_FAULT" in ptx.read_text(), "the bounds checks are gone"

    for arch in "sm_75", "sm_90":
        report = ptxas_report(ptx, arch)
        assert set(re.findall(r"(\d+) bytes stack frame", report)) == {"0"}, report
        (registers,) = re.findall(r"Used (\d+) registers", report)
        assert int(registers) <= 32, report


@pytest.mark.parametrize("name", ["before_a_barrier", "in_a_tile", "in_a_group"])
@pytest.mark.parametrize("length", [1, 16, 32, 63])
def test_lanes_that_panic_do_not_keep_the_others_waiting(device, name, length):
    kernel = getattr(fk.load(KERNELS / "early_panics.rs"), name)
    ones, out = np.ones(64, np.uint32), np.zeros(64, np.uint32)
    panic = panic_of(kernel, ones, ones[:length], ones, ones, out, grid=1, device=device)
    assert f"the len is {length}" in panic.message
    kernel(ones, ones, ones, ones, out, grid=1, device=device)
    assert (out == 256).all()
