"""What each kind of kernel parameter takes, and what it refuses."""

import ctypes

import numpy as np
import pytest
import torch

import ferrokern as fk
from support.compare import assert_same, to_host
from support.dtypes import FLOATS, INTEGERS, random_values
from support.kernels import KERNELS, ramp, refused, zeros
from support.layouts import LAYOUTS
from support.races import SIZE, distinct, laps

HOST_LAYOUTS = {name: layout for name, layout in LAYOUTS.items() if not layout.on_device}
every_host_layout = pytest.mark.parametrize("layout", HOST_LAYOUTS.values(), ids=HOST_LAYOUTS)

PARTICLE = np.dtype([("kind", "u1"), ("position", "f8"), ("velocity", "f4")], align=True)


class Particle(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_uint8),
        ("position", ctypes.c_double),
        ("velocity", ctypes.c_float),
    )


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "arguments.rs")


class TestCalls:
    def test_a_call_returns_none(self, kernels, device):
        target = zeros(3)
        assert kernels.scale(2.0, ramp(3), target, device=device) is None
        assert target.tolist() == [2, 4, 6]

    @pytest.mark.parametrize("count", [0, 2, 4])
    def test_a_wrong_count(self, kernels, device, count):
        arguments = [2.0, ramp(3), zeros(3), zeros(3)][:count]
        with refused(TypeError, "scale", "3", str(count)):
            kernels.scale(*arguments, device=device)

    def test_an_argument_may_go_by_name(self, kernels, device):
        target = zeros(3)
        kernels.scale(2.0, ramp(3), target=target, device=device)
        assert target.tolist() == [2, 4, 6]

    def test_nothing_runs_when_the_last_argument_is_refused(self, kernels, device):
        total = fk.zeros(3, np.float32, device=device)
        with refused(TypeError, "sum_and_difference", "difference"):
            kernels.sum_and_difference(ramp(3), ramp(3), total, np.zeros(3))
        assert total.tolist() == [0, 0, 0]

    def test_types_may_be_aliases(self, kernels, device):
        target = zeros(3)
        kernels.scale_through_aliases(2, ramp(3), target, device=device)
        assert target.tolist() == [2, 4, 6]
        with refused(TypeError, "scale_through_aliases", "source", "f32|float32", "float64"):
            kernels.scale_through_aliases(2, np.ones(3), target, device=device)


class TestInputs:
    @every_host_layout
    def test_numpy_in_any_layout(self, kernels, device, layout):
        target = zeros(3, 4, 5)
        kernels.scale(2, layout(ramp(3, 4, 5), device), target, device=device)
        assert_same(target, 2 * ramp(3, 4, 5))

    def test_a_read_only_broadcast(self, kernels, device):
        target = zeros(2, 3)
        kernels.scale(1, np.broadcast_to(ramp(3), (2, 3)), target, device=device)
        assert target.tolist() == [[1, 2, 3], [1, 2, 3]]

    @pytest.mark.parametrize("source", [[1.0, 2.0, 3.0, 4.0], [1, 2, 3, 4], [[1, 2.0], [3, 4]]])
    def test_a_list_takes_the_parameters_type(self, kernels, device, source):
        target = zeros(4)
        kernels.scale(2, source, target, device=device)
        assert target.tolist() == [2, 4, 6, 8]

    @pytest.mark.parametrize(
        ("keys", "error"), [([0.5], TypeError), (["0"], TypeError), ([256], OverflowError)]
    )
    def test_a_list_whose_items_do_not_fit(self, kernels, device, keys, error):
        with refused(error, "look_up", "keys"):
            kernels.look_up([0] * 64, keys, np.zeros(1, np.uint32), device=device)

    def test_a_ragged_list(self, kernels, device):
        with refused(ValueError, "scale", "source"):
            kernels.scale(2, [[1.0], [2.0, 3.0]], zeros(3), device=device)

    @pytest.mark.parametrize(
        ("numbers", "pixels", "expected"),
        [((), (3,), [1, 1]), ((0,), (0, 3), [0, 0]), ((2, 3, 4), (5, 2, 3), [24, 10])],
    )
    def test_a_slices_length_counts_its_elements(self, kernels, device, numbers, pixels, expected):
        target = np.full(2, 99, np.uint64)
        kernels.lengths(zeros(*numbers), np.zeros(pixels, np.uint8), target, device=device)
        assert target.tolist() == expected

    @pytest.mark.parametrize("dtype", ["float64", "int32", "float16", "bool", "complex64"])
    def test_another_dtype(self, kernels, device, dtype):
        with refused(TypeError, "scale", "source", "f32|float32", dtype):
            kernels.scale(2, np.ones(3, dtype), zeros(3), device=device)

    @pytest.mark.parametrize("source", [None, "123", 1.0, {1.0: 2.0}], ids=repr)
    def test_what_is_no_array(self, kernels, device, source):
        actual = "None(Type)?" if source is None else type(source).__name__
        with refused(TypeError, "scale", "source", "f32|float32", actual):
            kernels.scale(2, source, zeros(1), device=device)

    def test_a_reference_takes_one_element(self, kernels, device):
        for single in np.full((), 7, np.float32), fk.full((1, 1), 7, np.float32, device=device):
            target = zeros(3)
            kernels.broadcast(single, target, device=device)
            assert target.tolist() == [7, 7, 7]

    @pytest.mark.parametrize("size", [0, 2])
    def test_a_reference_takes_no_other_size(self, kernels, device, size):
        with refused(ValueError, "broadcast", "single"):
            kernels.broadcast(zeros(size), zeros(3), device=device)


class TestOutputs:
    @every_host_layout
    def test_numpy_in_any_layout_keeps_its_contents_and_its_gaps(self, kernels, device, layout):
        target, buffer = layout.with_buffer(ramp(3, 4, 5), device)
        kernels.accumulate(10 * ramp(3, 4, 5), target, device=device)
        _, expected = layout.with_buffer(11 * ramp(3, 4, 5), device)
        assert_same(buffer, expected)

    def test_two_outputs(self, kernels, device):
        total, difference = zeros(3), fk.zeros(3, np.float32, device=device)
        kernels.sum_and_difference(ramp(3), [1, 1, 1], total, difference)
        assert (total.tolist(), difference.tolist()) == ([2, 3, 4], [0, 1, 2])

    def test_bools(self, kernels, device):
        for flip in True, False, np.True_:
            target = np.zeros(2, bool)
            kernels.toggle(flip, [True, False], target, device=device)
            assert target.tolist() == [not flip, flip]

    def test_a_list(self, kernels, device):
        with refused(TypeError, "scale", "target", "f32|float32", "list"):
            kernels.scale(2, ramp(1), [0.0], device=device)

    def test_another_dtype(self, kernels, device):
        with refused(TypeError, "scale", "target", "f32|float32", "float64"):
            kernels.scale(2, ramp(3), fk.zeros(3, np.float64, device=device))

    def test_a_read_only_array(self, kernels, device):
        target = zeros(3)
        target.flags.writeable = False
        with refused(ValueError, "scale", "target", "read-only|writable"):
            kernels.scale(2, ramp(3), target, device=device)


class TestAtomics:
    def test_they_start_from_the_arrays_contents(self, kernels, device):
        for counts in np.ones(6, np.uint32)[::2], fk.ones(3, np.uint32, device=device):
            kernels.count([2, 0, 2, 2], counts, grid=1, device=device)
            assert counts.tolist() == [2, 1, 4]

    def test_another_dtype(self, kernels, device):
        with refused(TypeError, "count", "counts", "AtomicU32|uint32", "int32"):
            kernels.count([0], np.zeros(1, np.int32), grid=1, device=device)

    def test_a_list(self, kernels, device):
        with refused(TypeError, "count", "counts", "list"):
            kernels.count([0], [0], grid=1, device=device)

    def test_a_read_only_array(self, kernels, device):
        with refused(ValueError, "count", "counts", "read-only|writable"):
            kernels.count([0], np.frombuffer(bytes(4), np.uint32), grid=1, device=device)


class TestScalars:
    @pytest.mark.parametrize("dtype", INTEGERS, ids=str)
    def test_an_integer_takes_its_range_and_no_more(self, kernels, device, dtype):
        limits, target = np.iinfo(dtype), np.zeros(1, dtype)
        for value in limits.min, limits.max, np.int64(5):
            kernels.fill(value, target, device=device)
            assert target.item() == value
        for value in limits.min - 1, limits.max + 1, 2**200:
            with refused(OverflowError, "fill", "filler"):
                kernels.fill(value, target, device=device)

    @pytest.mark.parametrize("dtype", FLOATS, ids=str)
    def test_a_float_is_rounded_to_its_type(self, kernels, device, dtype):
        target = np.zeros(1, dtype)
        for value in 0.1, -0.0, 3, np.inf, np.nan, np.float32(2.5), np.int8(-4):
            kernels.fill(value, target, device=device)
            assert_same(target, np.array([value]).astype(dtype))

    @pytest.mark.parametrize(
        ("dtype", "largest", "too_large"),
        [("f4", 3.4028235e38, 1e300), ("f4", 2**127, 2**128), ("f2", 65519, 65520)],
    )
    @pytest.mark.parametrize("sign", [1, -1])
    def test_a_float_out_of_range(self, kernels, device, dtype, largest, too_large, sign):
        target = np.zeros(1, dtype)
        kernels.fill(sign * largest, target, device=device)
        with refused(OverflowError, "fill", "filler"):
            kernels.fill(sign * too_large, target, device=device)
        with refused(OverflowError, "reverse"):
            kernels.reverse([sign * too_large], target, device=device)
        assert target.item() == np.array(float(sign * largest)).astype(dtype)
        kernels.reverse([sign * np.inf], target, device=device)
        assert target.item() == sign * np.inf

    def test_an_int_is_no_bool(self, kernels):
        with refused(TypeError, "toggle", "flip", "takes True or False"):
            kernels.toggle(2, [True], np.zeros(1, bool))

    @pytest.mark.parametrize("value", [2.0, np.float32(2), np.float64(2)], ids=repr)
    def test_a_float_is_no_integer(self, kernels, device, value):
        with refused(TypeError, "fill", "filler", "i32|int32", r"float\d*"):
            kernels.fill(value, np.zeros(1, np.int32), device=device)

    @pytest.mark.parametrize(
        ("value", "actual"),
        [("2", "str"), (2j, "complex"), ([2.0], "list"), (np.ones(2), "ndarray|float64")],
    )
    def test_what_is_no_real_number(self, kernels, device, value, actual):
        with refused(TypeError, "scale", "factor", "f32|float32", actual):
            kernels.scale(value, ramp(3), zeros(3), device=device)

    @pytest.mark.parametrize("value", [1.0, "yes", None], ids=repr)
    def test_what_is_no_bool(self, kernels, device, value):
        with refused(TypeError, "toggle", "flip", "bool"):
            kernels.toggle(value, [True], np.zeros(1, bool), device=device)

    def test_scalars_of_every_alignment(self, kernels, device):
        values = [200, -(2**127), -300, 2**64 - 1, 2**128 - 2, -(2**63)]
        target = np.zeros((6, 16), np.uint8)
        kernels.mixed_scalars(*values, target, device=device)
        assert [int.from_bytes(row, "little") for row in target] == [n % 2**128 for n in values]

    @pytest.mark.parametrize(
        ("name", "value"),
        [("signed", 2**127), ("length", -1), ("unsigned", -1), ("unsigned", 2**128)],
    )
    def test_wide_integers_out_of_range(self, kernels, device, name, value):
        values = dict.fromkeys(["byte", "signed", "short", "length", "unsigned", "offset"], 0)
        values[name] = value
        with refused(OverflowError, "mixed_scalars", name):
            kernels.mixed_scalars(*values.values(), np.zeros((6, 16), np.uint8), device=device)


class TestArraysByValue:
    @pytest.mark.parametrize("given", [np.ndarray.tolist, np.asarray, np.asfortranarray])
    def test_lists_and_numpy_arrays(self, kernels, device, given):
        target = zeros(2)
        kernels.transform(given(ramp(2, 3)), given(ramp(3)), target, device=device)
        assert_same(target, ramp(2, 3) @ ramp(3))

    @pytest.mark.parametrize("matrix", [ramp(3, 2), ramp(6), [[1, 2, 3]]])
    def test_another_shape(self, kernels, device, matrix):
        with refused(TypeError, "transform", "matrix", "2, 3"):
            kernels.transform(matrix, ramp(3), zeros(2), device=device)

    def test_a_buffer_is_read_as_numbers_of_its_own_type(self, kernels, device):
        for point in (ctypes.c_int32 * 3)(1, 2, 3), memoryview(np.int32([1, 2, 3])):
            target = zeros(2)
            kernels.transform(ramp(2, 3), point, target, device=device)
            assert_same(target, ramp(2, 3) @ ramp(3))

    def test_a_constant_table(self, kernels, device):
        table, keys = random_values(64, np.uint32), random_values(300, np.uint8) % 64
        for given in table, table.tolist():
            target = np.zeros(300, np.uint32)
            kernels.look_up(given, keys, target, device=device)
            assert_same(target, table[keys])

    def test_floats_for_a_table_of_integers(self, kernels, device):
        with refused(TypeError, "look_up", "table", "u32|uint32", "float64"):
            kernels.look_up(np.ones(64), [0], np.zeros(1, np.uint32), device=device)


class TestCompoundElements:
    def test_an_array_element_takes_the_last_axis(self, kernels, device):
        pixels = random_values((4, 5, 3), np.uint8)
        for given in pixels, pixels.tolist(), fk.asarray(pixels, device=device):
            target = np.zeros_like(pixels)
            kernels.swap_red_and_blue(given, target, device=device)
            assert_same(target, pixels[..., ::-1])

    @pytest.mark.parametrize("shape", [(3, 4), (6,), ()])
    def test_another_last_axis(self, kernels, device, shape):
        with refused(TypeError, "swap_red_and_blue", "pixels", "3"):
            kernels.swap_red_and_blue(
                np.zeros(shape, np.uint8), np.zeros(3, np.uint8), device=device
            )

    def test_a_struct_by_value(self, kernels, device):
        structure = Particle(7, 0.1, -2.5)
        for given in structure, bytes(structure), np.array([(7, 0.1, -2.5)], PARTICLE)[0]:
            target = np.zeros(3)
            kernels.unpack(given, target, device=device)
            assert target.tolist() == [7, 0.1, -2.5]

    def test_a_struct_of_another_size(self, kernels, device):
        packed = np.zeros(1, "u1,f8,f4")[0]
        for given in packed, packed.tobytes():
            with refused((TypeError, ValueError), "unpack", "particle", "24", "13"):
                kernels.unpack(given, np.zeros(3), device=device)

    def test_what_is_no_struct(self, kernels, device):
        with refused(TypeError, "unpack", "particle", "str"):
            kernels.unpack("7", np.zeros(3), device=device)

    @pytest.mark.parametrize("step", [1, -2])
    def test_structured_arrays(self, kernels, device, step):
        particles = np.array([(i, i / 2, -i) for i in range(6)], PARTICLE)[::step]
        target = np.zeros(6, PARTICLE)[::step]
        kernels.advance(particles, target, device=device)
        assert target.tolist() == [(i, -i / 2, -i) for i in range(6)[::step]]

    def test_structs_as_a_last_axis_of_their_bytes(self, kernels, device):
        particles = np.array([(1, 2, 3), (4, 5, 6)], PARTICLE).view(np.uint8).reshape(2, -1)
        target = fk.zeros(particles.shape, np.uint8, device=device)
        with refused(TypeError, "advance", "particles", r"Particle\.kind", "float64"):
            kernels.advance(particles.view(np.float64), target)
        kernels.advance(particles, target)
        assert target.numpy().view(PARTICLE).ravel().tolist() == [(1, 5, 3), (4, 11, 6)]

    @pytest.mark.parametrize("particles", [np.zeros(2, "u1,f8,f4"), np.zeros((2, 23), np.uint8)])
    def test_struct_elements_of_another_size(self, kernels, device, particles):
        with refused((TypeError, ValueError), "advance", "particles", "24"):
            kernels.advance(particles, np.zeros(2, PARTICLE), device=device)

    def test_structs_that_are_misaligned_on_the_device(self, kernels, device):
        particles, target = fk.zeros(25, np.uint8, device=device)[1:], np.zeros(1, PARTICLE)
        particles[...] = np.array([(1, 2, 3)], PARTICLE).view(np.uint8)
        kernels.advance(particles, target)
        assert target.tolist() == [(1, 5, 3)]


class TestPointers:
    def test_only_a_mutable_one_is_written(self, kernels, device):
        source, target = ramp(5), zeros(10)[::2]
        source.flags.writeable = False
        kernels.copy_raw(source, target, 4, grid=1, device=device)
        assert target.tolist() == [1, 2, 3, 4, 0]
        with refused(ValueError, "copy_raw", "target", "read-only|writable"):
            kernels.copy_raw(target, source, 4, grid=1, device=device)

    def test_none_is_null(self, kernels, device):
        target = fk.zeros(2, np.float32, device=device)
        kernels.copy_raw(None, target, 2, grid=1)
        assert target.tolist() == [-1, -1]

    @pytest.mark.parametrize(("source", "actual"), [(np.ones(2), "float64"), (4096, "int")])
    def test_another_type(self, kernels, device, source, actual):
        with refused(TypeError, "copy_raw", "source", "f32|float32", actual):
            kernels.copy_raw(source, zeros(2), 0, grid=1, device=device)


class TestGenerics:
    @pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
    def test_the_dtype_picks_the_instance(self, kernels, device, dtype):
        source, target = random_values(300, dtype), np.zeros(300, dtype)
        kernels.reverse(source, target, device=device)
        assert_same(target, source[::-1])

    @pytest.mark.parametrize("source", ["uint8", "int32"])
    @pytest.mark.parametrize("result", ["float32", "float64"])
    def test_two_parameters(self, kernels, device, source, result):
        target = np.zeros(3, result)
        kernels.convert(np.array([1, 2, 200], source), target, device=device)
        assert target.tolist() == [1, 2, 200]

    def test_a_list_follows_the_arrays(self, kernels, device):
        target = np.zeros(3, np.float16)
        kernels.reverse([1, 2, 3], target, device=device)
        assert target.tolist() == [3, 2, 1]

    def test_the_first_instance_is_taken_when_no_array_decides(self, kernels, device):
        target = np.zeros(1, np.uint32)
        kernels.size_of_instance(1.0, target, device=device)
        assert target.item() == 8

    def test_a_dtype_without_an_instance(self, kernels, device):
        with refused(TypeError, "convert", "source", "u8|uint8", "i32|int32", "int16"):
            kernels.convert(np.zeros(3, np.int16), zeros(3), device=device)

    def test_dtypes_that_disagree(self, kernels, device):
        with refused(TypeError, "reverse", "target", "f32|float32", "float64"):
            kernels.reverse(ramp(3), np.zeros(3), device=device)


class TestDeviceArrays:
    def test_a_view_is_written_in_place(self, kernels, device):
        array = fk.asarray(ramp(3, 3), device=device)
        kernels.scale(-1, array[0], array[1])
        assert array.tolist() == [[1, 2, 3], [-1, -2, -3], [7, 8, 9]]

    def test_axes_of_length_one_may_have_any_stride(self, kernels, device):
        array = fk.asarray(ramp(2, 3), device=device)
        kernels.scale(2, array[:1].T, array[::-5])
        assert array.tolist() == [[1, 2, 3], [2, 4, 6]]

    @pytest.mark.parametrize("name", ["device-transposed", "device-padded", "device-stepped"])
    def test_one_that_is_not_contiguous(self, kernels, device, name):
        scattered = LAYOUTS[name](ramp(3, 4), device)
        with refused(ValueError, "scale", "source", "contiguous", "copy"):
            kernels.scale(2, scattered, zeros(3, 4))
        kernels.scale(2, ramp(3, 4), scattered)
        assert_same(scattered, 2 * ramp(3, 4))

    def test_arrays_on_two_devices(self, kernels, device):
        other = "sim" if device == "cpu" else "cpu"
        source, target = (fk.zeros(3, np.float32, device=name) for name in (other, device))
        with refused(ValueError, "scale", other, device):
            kernels.scale(2, source, target)


class TestOverlap:
    @pytest.fixture(params=["numpy", "device"])
    def array(self, request, device):
        return ramp(8) if request.param == "numpy" else fk.asarray(ramp(8), device=device)

    @pytest.mark.parametrize("start", [0, 1, 3])
    def test_an_output_and_an_input(self, kernels, device, array, start):
        with refused(ValueError, "scale", "source", "target", r"overlap\w*"):
            kernels.scale(2, array[:4], array[start : start + 4], device=device)
        assert_same(array, ramp(8))

    def test_two_outputs(self, kernels, device, array):
        with refused(ValueError, "sum_and_difference", "sum", "difference", r"overlap\w*"):
            kernels.sum_and_difference(ramp(4), ramp(4), array[:4], array[3:7], device=device)

    def test_only_an_input_can_be_a_copy(self, kernels, device, array):
        with refused(ValueError, "pass a copy for `source"):
            kernels.scale(2, array, array, device=device)
        with refused(ValueError, "give each its own memory"):
            kernels.sum_and_difference(ramp(8), ramp(8), array, array, device=device)

    def test_byte_swapped_arrays(self, kernels, device):
        swapped = np.zeros(8, ">f4")
        for other in swapped[:4], swapped[3:7], swapped[:4].view("<f4"):
            with refused(ValueError, "sum", "difference", r"overlap\w*"):
                kernels.sum_and_difference(ramp(4), ramp(4), swapped[:4], other, device=device)
        with refused(ValueError, "source", "target", r"overlap\w*"):
            kernels.scale(2, swapped, swapped, device=device)
        kernels.sum_and_difference(ramp(4), [1] * 4, swapped[:4], swapped[4:], device=device)
        assert swapped.tolist() == [2, 3, 4, 5, 0, 1, 2, 3]

    def test_a_mutable_pointer(self, kernels, device, array):
        with refused(ValueError, "copy_raw", "source", "target", r"overlap\w*"):
            kernels.copy_raw(array, array, 8, grid=1, device=device)

    def test_atomics(self, kernels, device):
        counts = fk.zeros(4, np.uint32, device=device)
        with refused(ValueError, "count", "keys", "counts", r"overlap\w*"):
            kernels.count(counts, counts, grid=1)

    def test_an_output_and_itself(self, kernels, device):
        target = np.lib.stride_tricks.as_strided(zeros(4), (3, 2), (4, 4))
        with refused(ValueError, "scale", "target", r"overlap\w*"):
            kernels.scale(2, ramp(6), target, device=device)

    def test_a_reversed_numpy_view(self, kernels, device):
        array = ramp(8)
        with refused(ValueError, "scale", "source", "target", r"overlap\w*"):
            kernels.scale(2, array[:4], array[6:2:-1], device=device)

    def test_two_libraries_views_of_one_buffer(self, kernels, device):
        array = fk.asarray(ramp(8), device=device)
        with refused(ValueError, "scale", "source", "target", r"overlap\w*"):
            kernels.scale(2, torch.from_dlpack(array), array, device=device)

    def test_neighbours_and_inputs_may_share_a_buffer(self, kernels, device, array):
        kernels.sum_and_difference(array[:2], array[1:3], array[3:5], array[5:7], device=device)
        assert to_host(array).tolist() == [1, 2, 3, 3, 5, -1, -1, 8]


class TestTorch:
    @pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
    def tensor(self, request):
        return torch.arange(6.0, device=request.param)

    def test_a_view_is_written_in_place(self, kernels, tensor):
        kernels.scale(-2, tensor[:3], tensor[3:])
        assert tensor.tolist() == [0, 1, 2, 0, -2, -4]

    def test_bfloat16_picks_its_instance(self, kernels, tensor):
        source = tensor.bfloat16()
        target = torch.zeros_like(source)
        kernels.reverse(source, target)
        assert target.tolist() == [5, 4, 3, 2, 1, 0]

    def test_a_cpu_tensor_is_copied_to_a_chosen_device_and_back(self, kernels, device):
        target = torch.ones(3)
        kernels.accumulate(torch.arange(3.0), target, device=device)
        assert target.tolist() == [1, 2, 3]

    def test_one_that_is_not_contiguous(self, kernels, tensor):
        with refused(ValueError, "scale", "source", "contiguous"):
            kernels.scale(2, tensor[::2], zeros(3))
        kernels.scale(2, ramp(3), tensor[::2])
        assert tensor[::2].tolist() == [2, 4, 6]

    def test_one_that_requires_gradients(self, kernels, tensor):
        with refused(TypeError, "scale", "source", "detach"):
            kernels.scale(2, tensor.requires_grad_(), zeros(6))

    @pytest.mark.gpu
    def test_the_work_runs_on_its_current_stream(self, kernels):
        side = torch.cuda.Stream()
        for lap in laps():
            source, target = torch.zeros(2, SIZE, device="cuda")
            with lap.stalled(side.cuda_stream), torch.cuda.stream(side):
                source.fill_(lap.value)
                kernels.scale(2, source, target)
                result = target.clone()
                source.fill_(-1)
            assert distinct(result) == {2 * lap.value}


@pytest.mark.gpu
class TestCupy:
    @pytest.fixture
    def cupy(self):
        return pytest.importorskip("cupy")

    def test_a_view_is_written_in_place(self, kernels, cupy):
        array = cupy.asarray(ramp(6))
        kernels.scale(-2, array[:3], array[3:])
        assert array.tolist() == [1, 2, 3, -2, -4, -6]

    def test_one_that_is_not_contiguous(self, kernels, cupy):
        with refused(ValueError, "scale", "source", "contiguous"):
            kernels.scale(2, cupy.asarray(ramp(3))[::-1], zeros(3))

    def test_the_work_runs_on_its_current_stream(self, kernels, cupy):
        side = cupy.cuda.Stream(non_blocking=True)
        for lap in laps():
            source, target = cupy.zeros((2, SIZE), np.float32)
            with lap.stalled(side.ptr), side:
                source.fill(lap.value)
                kernels.scale(2, source, target)
                result = target.copy()
                source.fill(-1)
            assert distinct(result) == {2 * lap.value}
