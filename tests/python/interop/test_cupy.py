"""CuPy arrays as operands, results and views."""

import sys
import weakref

import numpy as np
import pytest

import ferrokern as fk
from support.dtypes import DTYPES
from support.races import DEFAULT_STREAM, SIZE, collector_paused, distinct, filled, laps

pytestmark = pytest.mark.gpu

GRID = np.arange(24, dtype=np.float32).reshape(4, 6)

VIEWS = {
    "offset": lambda x: x[1:, 1:],
    "stepped": lambda x: x[::2, 1::3],
    "transposed": lambda x: x.T,
    # CuPy's DLPack export gives these strides as huge positive numbers.
    "reversed": lambda x: x[::-1, ::-2],
    "0-d": lambda x: x[2, 3, ...],
    "empty": lambda x: x[2:2],
}
every_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


@pytest.fixture(scope="module")
def cupy():
    return pytest.importorskip("cupy")


def assert_same(found, expected):
    assert type(found) is sys.modules["cupy"].ndarray
    np.testing.assert_array_equal(found.get(), np.asarray(expected), strict=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(cupy, dtype):
    values = GRID.astype(dtype)
    array = cupy.asarray(values)
    assert_same(fk.maximum(array, array), values)
    x = fk.asarray(array)
    assert (x.dtype, x.device) == (values.dtype, "cuda:0")
    back = cupy.from_dlpack(x)
    assert (back.dtype, back.data.ptr) == (array.dtype, array.data.ptr)


def test_every_family_of_operation(cupy):
    array = cupy.asarray(GRID)
    assert_same(fk.subtract(GRID[0], array), GRID[0] - GRID)
    assert_same(fk.square(array), GRID * GRID)
    assert_same(fk.sum(array), GRID.sum())
    assert_same(fk.argmax(array, axis=0), GRID.argmax(0))
    assert_same(fk.matmul(array, array.T), GRID @ GRID.T)


@every_view
def test_views_as_inputs(cupy, view):
    array = view(cupy.asarray(GRID))
    assert_same(fk.add(array, array), 2 * view(GRID))
    assert_same(fk.sum(array), view(GRID).sum())


@every_view
@pytest.mark.parametrize("take", [lambda array: array, fk.asarray, fk.from_dlpack])
def test_writes_reach_the_original(cupy, view, take):
    array, expected = cupy.asarray(GRID), GRID.copy()
    out = take(view(array))
    assert fk.add(out, 100, out=out) is out
    view(expected)[...] += 100
    assert_same(array, expected)


@every_view
def test_exports_by_both_protocols(cupy, view):
    x = view(fk.asarray(GRID, device="cuda"))
    # CuPy's own download would compile a kernel for each layout.
    assert fk.asarray(cupy.from_dlpack(x)).tolist() == view(GRID).tolist()
    assert fk.asarray(cupy.asarray(x)).tolist() == view(GRID).tolist()


@pytest.mark.parametrize("protocol", ["from_dlpack", "asarray"])
def test_cupys_writes_reach_the_array(cupy, protocol):
    x = fk.zeros((2, 2), np.float32, device="cuda")
    getattr(cupy, protocol)(x[1]).fill(7)
    assert x.tolist() == [[0, 0], [7, 7]]


def test_a_broadcast_array_is_an_input_but_not_an_out(cupy):
    array = cupy.broadcast_to(cupy.asarray(GRID[0]), (4, 6))
    assert_same(fk.sum(array, axis=0), 4 * GRID[0])
    with pytest.raises(ValueError, match="`out`"):
        fk.add(GRID, 1, out=array)


def test_a_misaligned_array(cupy):
    raw = cupy.asarray(np.zeros(GRID.nbytes + 1, np.uint8))
    array = cupy.ndarray(GRID.shape, GRID.dtype, raw.data + 1)
    fk.add(array, GRID, out=array)
    assert raw.get().tobytes() == b"\0" + GRID.tobytes()
    assert_same(fk.matmul(array, array.T), GRID @ GRID.T)


def test_complex_numbers(cupy):
    assert fk.sum(cupy.full(3, 1 - 2j, np.complex64)).item() == 3 - 6j


def test_results_come_from_cupys_allocator(cupy):
    array, pool = cupy.asarray(GRID), cupy.get_default_memory_pool()
    with collector_paused():
        fk.synchronize("cuda")
        ours, theirs = fk.memory_info("cuda").used, pool.used_bytes()
        result = fk.add(array, array)
        assert fk.memory_info("cuda").used == ours
        assert pool.used_bytes() >= theirs + result.nbytes


def test_two_devices_are_both_named(cupy):
    with pytest.raises(ValueError, match=r"cuda:0.*cpu|cpu.*cuda:0"):
        fk.add(cupy.asarray(GRID), fk.ones(6, device="cpu"))


def test_a_view_keeps_the_original_and_then_releases_it(cupy):
    array = cupy.asarray(GRID)
    watch, view = weakref.ref(array), fk.asarray(array)[1]
    del array
    assert watch() is not None
    view += 1
    del view
    fk.synchronize("cuda")
    assert watch() is None


def test_a_view_outlives_the_stream_that_it_was_made_on(cupy):
    with cupy.cuda.Stream(non_blocking=True):
        x = fk.asarray(cupy.asarray(GRID))
    assert (x + 1).tolist() == (GRID + 1).tolist()


class TestRaces:
    def test_work_runs_on_cupys_current_stream(self, cupy):
        side = cupy.cuda.Stream(non_blocking=True)
        for lap in laps():
            array = cupy.zeros(SIZE, np.float32)
            with lap.stalled(side.ptr), side:
                array.fill(lap.value)
                result = fk.add(array, 1).copy()
                array.fill(-1)
            assert distinct(result) == {lap.value + 1}

    def test_the_per_thread_stream(self, cupy):
        per_thread, ours = cupy.cuda.Stream.ptds, fk.Stream("cuda")
        for lap in laps():
            array = cupy.zeros(SIZE, np.float32)
            # The per-thread stream waits for the default one, and `ours` does not.
            with lap.stalled(DEFAULT_STREAM), per_thread, ours:
                array.fill(lap.value)
                result = fk.add(array, 1).copy()
            assert distinct(result) == {lap.value + 1}

    def test_an_export_makes_cupys_stream_wait(self, cupy):
        ours, theirs = fk.Stream("cuda"), cupy.cuda.Stream(non_blocking=True)
        for lap in laps():
            x = filled(0)
            with lap.stalled(ours.handle):
                with ours:
                    x += lap.value
                with theirs:
                    result = cupy.from_dlpack(x).copy()
            assert distinct(result) == {lap.value}

    def test_an_input_is_freed_while_work_on_it_is_queued(self, cupy):
        ours, other = fk.Stream("cuda"), cupy.cuda.Stream(non_blocking=True)
        for lap in laps():
            array = cupy.full(SIZE, lap.value, np.float32)
            with lap.stalled(ours.handle):
                # CuPy hands the block straight back to the stream that it was allocated on.
                with other, ours:
                    result = fk.asarray(array) + 1
                del array
                litter = [cupy.full(SIZE, -1, np.float32) for _ in range(4)]
            del litter
            assert distinct(result) == {lap.value + 1}

    def test_torchs_stream_waits_for_a_cupy_operand(self, cupy):
        import torch

        first, second = torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)
        for lap in laps():
            t, array = torch.ones(SIZE, device="cuda"), cupy.zeros(SIZE, np.float32)
            with lap.stalled(second.ptr), torch.cuda.stream(first), second:
                array.fill(lap.value)
                result = fk.multiply(t, array)
            assert isinstance(result, torch.Tensor)
            assert distinct(result) == {lap.value}

    def test_cupys_stream_waits_for_work_on_torchs(self, cupy):
        import torch

        first, second = torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)
        for lap in laps():
            t = torch.ones(SIZE, device="cuda")
            array, out = cupy.full(SIZE, lap.value, np.float32), cupy.zeros(SIZE, np.float32)
            with lap.stalled(first.cuda_stream), torch.cuda.stream(first), second:
                fk.multiply(t, array, out=out)
                array.fill(-1)
                result = out.copy()
            assert distinct(result) == {lap.value}
