"""JAX arrays as operands, results and views, on the CPU and on a GPU."""

import gc
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrokern as fk
from support.dtypes import DTYPES
from support.jax_arrays import assert_same, put
from support.races import SIZE, distinct, filled, laps

GRID = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(place, dtype):
    values = GRID.astype(dtype)
    with jax.enable_x64():
        array = put(values, place)
        assert_same(fk.maximum(array, array), values, place)
        x = fk.asarray(array)
        assert x.device.startswith(place)
        np.testing.assert_array_equal(x.numpy(), values, strict=True)
        assert_same(jnp.from_dlpack(fk.asarray(values, device=place)), values, place)


def test_every_family_of_operation(place):
    array = put(GRID, place)
    assert_same(fk.subtract(GRID[0], array), GRID[0] - GRID, place)
    assert_same(fk.square(array), GRID * GRID, place)
    assert_same(fk.sum(array), np.asarray(GRID.sum()), place)
    assert_same(fk.max(array, axis=1, keepdims=True), GRID[:, -1:], place)
    assert_same(fk.matmul(array, GRID.T), GRID @ GRID.T, place)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1, 1)])
def test_0_d_and_empty_arrays(place, shape):
    values = np.ones(shape, np.float32)
    assert_same(fk.add(put(values, place), 1), np.asarray(values + 1), place)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("is_wide", "dtype"), [(False, np.int32), (True, np.int64)])
def test_64_bit_results_follow_jaxs_setting(place, is_wide, dtype):
    with jax.enable_x64(is_wide):
        assert_same(fk.argmax(put(GRID, place), axis=1), np.full(4, 5, dtype), place)


@pytest.mark.parametrize(
    ("value", "dtype"), [(2**30, np.int32), (-(2**30) - 1, np.int32), (2**31, np.uint32)]
)
@pytest.mark.parametrize("axis", [None, 1])
def test_an_integer_that_jax_would_cut_short_is_an_error(place, value, dtype, axis):
    array = put(np.array([[0, 0], [value, value]], dtype), place)
    with pytest.raises(OverflowError, match=rf"holds {2 * value},.*jax_enable_x64"):
        fk.sum(array, axis)
    with jax.enable_x64():
        assert np.asarray(fk.sum(array, axis)).sum() == 2 * value


def test_nothing_is_copied_either_way(place):
    array = put(GRID, place)
    if place == "cpu":
        assert np.from_dlpack(fk.asarray(array)).ctypes.data == array.unsafe_buffer_pointer()
    else:
        assert (
            fk.asarray(array).__cuda_array_interface__["data"][0] == array.unsafe_buffer_pointer()
        )
    x = fk.asarray(GRID, device=place)
    first, second = jnp.from_dlpack(x), jnp.from_dlpack(x)
    assert first.unsafe_buffer_pointer() == second.unsafe_buffer_pointer()


def test_transposed_and_reversed_arrays_are_exported(place):
    x = fk.asarray(GRID, device=place)
    assert_same(jnp.from_dlpack(x.T), GRID.T, place)
    assert_same(jnp.from_dlpack(x[::-1]), GRID[::-1], place)


@pytest.mark.parametrize(
    "write",
    [
        lambda array: fk.add(array, 1, out=array),
        lambda array: fk.add(GRID, 1, out=array),
        lambda array: fk.add(array, 1, out=fk.asarray(array)),
        lambda array: fk.asarray(array)[1:].__iadd__(1),
        lambda array: fk.from_dlpack(array).__setitem__(0, 1),
    ],
    ids=["out", "out alone", "view as out", "in place", "assignment"],
)
def test_a_jax_array_is_never_written(place, write):
    array = put(GRID, place)
    with pytest.raises(ValueError, match=r"read-only|JAX"):
        write(array)
    assert fk.asarray(array).tolist() == GRID.tolist()


def test_a_copy_may_be_written(place):
    array = put(GRID, place)
    x = fk.asarray(array, copy=True)
    x += 1
    assert (x - array).tolist() == np.ones((4, 6)).tolist()


def test_the_first_operand_decides_the_kind(place):
    array, x = put(GRID, place), fk.asarray(GRID, device=place)
    assert_same(fk.add(array, x), 2 * GRID, place)
    assert isinstance(fk.add(x, array), fk.Array)


def test_torch_and_jax_together(place):
    import torch

    array, t = put(GRID, place), torch.tensor(GRID, device=place)
    assert_same(fk.add(array, t), 2 * GRID, place)
    assert torch.equal(fk.add(t, array), 2 * t)


def test_a_cpu_array_goes_to_any_device_and_back(device):
    assert_same(fk.negative(put(GRID, "cpu"), device=device), -GRID, "cpu")


def test_two_devices_are_both_named(place):
    with pytest.raises(ValueError, match=rf"{place}.*sim|sim.*{place}"):
        fk.add(put(GRID, place), fk.ones(6, device="sim"))


def test_an_unsupported_dtype(place):
    with pytest.raises(TypeError, match="`x`"):
        fk.sum(put(GRID.astype(jnp.float8_e4m3fnuz), place))


def test_a_tracer_is_a_type_error():
    with pytest.raises(TypeError):
        jax.eval_shape(fk.exp, GRID)


def test_a_deleted_array(place):
    array = put(GRID, place)
    array.delete()
    with pytest.raises((RuntimeError, TypeError, ValueError), match="deleted"):
        fk.sum(array)


def test_a_result_lives_as_long_as_the_jax_array_or_a_view_of_it(place):
    array = put(np.ones(1 << 16, np.float32), place)

    def used():
        # JAX lets go of memory on its own threads, and when the collector runs.
        gc.collect()
        fk.synchronize(place)
        return fk.memory_info(place).used

    fk.empty_cache(place)
    before = used()
    view = fk.asarray(fk.add(array, array))
    assert used() >= before + array.nbytes // 2
    assert distinct(view) == {2}
    del view
    deadline = time.monotonic() + 10
    while used() > before:
        assert time.monotonic() < deadline, "the result was never freed"


@pytest.mark.parametrize("take", [fk.asarray, fk.square])
def test_a_result_that_jax_is_still_computing(place, take):
    steps = 3000 if place == "cuda" else 300
    ones = put(np.ones(1 << 18, np.float32), place)
    # No compiler can fold this loop, and each step leaves a one as it is.
    slowly = jax.jit(lambda x, n: n * jax.lax.fori_loop(0, steps, lambda _, y: y * jnp.sqrt(y), x))
    with fk.Stream(place):
        # The first round loads the kernels, which may synchronise.
        for value in 2, 3:
            expected = value if take is fk.asarray else value * value
            assert distinct(take(slowly(ones, value))) == {expected}


@pytest.mark.gpu
class TestRaces:
    def test_jax_waits_for_a_result(self):
        ours, zeros = fk.Stream("cuda"), put(np.zeros(SIZE, np.float32), "cuda")
        for lap in laps():
            with lap.stalled(ours.handle, host_waits=True), ours:
                assert distinct(fk.add(zeros, lap.value) * 2) == {2 * lap.value}

    def test_jax_waits_for_an_export(self):
        ours = fk.Stream("cuda")
        put(0, "cuda")
        for lap in laps():
            x = filled(0)
            with lap.stalled(ours.handle, host_waits=True):
                with ours:
                    x += lap.value
                assert distinct(jnp.from_dlpack(x) * 2) == {2 * lap.value}

    def test_an_input_is_freed_while_work_on_it_is_queued(self):
        ours, ones = fk.Stream("cuda"), put(np.ones(SIZE, np.float32), "cuda")
        for lap in laps():
            array, result = ones * lap.value, filled(0)
            with lap.stalled(ours.handle):
                with ours:
                    fk.add(array, 1, out=result)
                del array
                litter = [-ones for _ in range(8)]
            del litter
            assert distinct(result) == {lap.value + 1}
