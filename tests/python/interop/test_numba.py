"""Numba's device arrays as operands and results, and `fk.Array` as an argument of its kernels."""

import weakref

import numpy as np
import pytest

import ferrokern as fk
from support.races import DEFAULT_STREAM, SIZE, collector_paused, distinct, filled, laps

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:Grid size")]

# Numba's arrays have no bfloat16.
DTYPES = [np.dtype(code).name for code in "?bhilBHILefd"]
GRID = np.arange(24, dtype=np.float32).reshape(4, 6)
THREADS = 256


@pytest.fixture(scope="module")
def cuda():
    return pytest.importorskip("numba.cuda")


@pytest.fixture(scope="module")
def increase(cuda):
    # Numba's compiler still refers to this alias, which NumPy 2.5 removed.
    vars(np).setdefault("row_stack", np.vstack)

    @cuda.jit
    def kernel(array, amount):
        array[cuda.blockIdx.x * THREADS + cuda.threadIdx.x] += amount

    return lambda array, amount, stream=0: kernel[SIZE // THREADS, THREADS, stream](array, amount)


@pytest.fixture(scope="module")
def side(cuda):
    """A Numba stream and its handle. Numba's own streams would wait for the default one."""
    owner = fk.Stream("cuda")
    yield cuda.external_stream(owner.handle), owner.handle
    owner.synchronize()


def assert_same(found, expected):
    assert type(found).__module__.startswith("numba")
    np.testing.assert_array_equal(found.copy_to_host(), np.asarray(expected), strict=True)


def address_of(array):
    return array.__cuda_array_interface__["data"][0]


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype(cuda, name):
    values = GRID.astype(name)
    array = cuda.to_device(values)
    assert_same(fk.maximum(array, array), values)
    x = fk.asarray(array)
    assert (x.dtype, x.device) == (values.dtype, "cuda:0")
    back = cuda.as_cuda_array(x)
    assert (back.dtype, address_of(back)) == (values.dtype, address_of(array))


def test_every_family_of_operation(cuda):
    array = cuda.to_device(GRID)
    assert_same(fk.subtract(GRID[0], array), GRID[0] - GRID)
    assert_same(fk.sum(array), GRID.sum())
    assert_same(fk.argmax(array, axis=0), GRID.argmax(0))
    assert_same(fk.matmul(array, GRID.T), GRID @ GRID.T)


def test_fortran_order(cuda):
    assert_same(fk.negative(cuda.to_device(np.asfortranarray(GRID))), -GRID)


def test_an_empty_array(cuda):
    empty = cuda.device_array((0, 3), np.float32)
    assert fk.add(empty, 1).shape == (0, 3)
    assert_same(fk.sum(empty, axis=0), np.zeros(3, np.float32))


def test_a_slice_as_input_and_out(cuda):
    array, expected = cuda.to_device(GRID), GRID.copy()
    out = array[1:, ::2]
    assert fk.add(out, 100, out=out) is out
    expected[1:, ::2] += 100
    assert_same(array, expected)


def test_a_result_that_numba_cannot_hold_is_a_type_error(cuda):
    array = cuda.to_device(GRID.astype(np.int8))
    with pytest.raises(TypeError, match="bfloat16"):
        fk.add(array, fk.ones(6, "bfloat16", device="cuda"))


def test_results_come_from_numbas_allocator(cuda):
    array = cuda.to_device(GRID)
    with collector_paused():
        before = fk.memory_info("cuda").used
        result = fk.add(array, array)
        assert fk.memory_info("cuda").used == before
    assert_same(result, 2 * GRID)


def test_a_view_keeps_the_original_and_then_releases_it(cuda):
    array = cuda.to_device(GRID)
    watch, view = weakref.ref(array), fk.asarray(array)
    del array
    assert watch() is not None
    view += 1
    del view
    fk.synchronize("cuda")
    assert watch() is None


def test_work_is_ordered_with_the_arrays_stream_which_the_result_shares(cuda, increase, side):
    stream, handle = side
    for lap in laps():
        array = cuda.to_device(np.zeros(SIZE, np.float32), stream=stream)
        # Numba may wait when it allocates, since that is when it frees older arrays.
        with lap.stalled(handle, host_waits=True):
            increase(array, lap.value, stream)
            result = fk.add(array, 1)
            increase(result, 1, stream)
        assert result.__cuda_array_interface__["stream"] == handle
        assert distinct(result.copy_to_host()) == {lap.value + 2}


def test_an_array_without_a_stream_is_on_the_default_one(cuda, increase):
    ours = fk.Stream("cuda")
    for lap in laps():
        array, result = cuda.to_device(np.zeros(SIZE, np.float32)), filled(0)
        with lap.stalled(DEFAULT_STREAM, host_waits=True):
            increase(array, lap.value)
            with ours:
                result += array
        assert distinct(result) == {lap.value}


def test_a_numba_kernel_follows_queued_work_on_its_argument(increase, side):
    ours, (stream, _) = fk.Stream("cuda"), side
    for lap in laps():
        x = filled(0)
        with lap.stalled(ours.handle, host_waits=True):
            with ours:
                x[...] = lap.value
            increase(x, 1, stream)
        assert distinct(x) == {lap.value + 1}
