"""A struct or an enum reaches a kernel only if its fields and its value are what the type says."""

import collections
import ctypes
import dataclasses
import enum
import pickle
import struct

import numpy as np
import pytest

import ferrokern as fk
from support.kernels import KERNELS, refused

P = np.dtype([("dt", "f4"), ("steps", "i4")])
POINT = np.dtype([("x", "f4"), ("y", "f4"), ("z", "f4")])
CLIP = np.dtype([("lo", "f4"), ("hi", "f4")])
JOB = np.dtype([("modes", "i4", 2), ("divisor", "u4")])


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "types.rs")


@pytest.fixture
def shown(device):
    """The first `count` numbers that a kernel writes about its arguments."""

    def launch(kernel, *arguments, count=1):
        out = np.zeros(count)
        kernel(*arguments, out, device=device)
        return out.tolist()

    return launch


def structure(*fields, base=ctypes.Structure):
    return type("Structure", (base,), {"_fields_": fields})


@dataclasses.dataclass
class Settings:
    steps: int
    dt: float


class TestRecords:
    @pytest.fixture(params=["by_value", "as_constant", "by_reference", "in_slice", "in_view"])
    def pass_p(self, request, kernels, shown):
        """Passes the second of two records, in each way that a kernel can take one."""
        chosen = {"by_value": 1, "as_constant": 1, "by_reference": slice(1, 2)}
        kernel, index = getattr(kernels, f"p_{request.param}"), chosen.get(request.param, ...)
        return lambda records: shown(kernel, records[index], count=2)

    @pytest.mark.parametrize("dtype", [P, "f4,i4", [("dt", "f4"), ("count", "i4")]], ids=str)
    def test_the_same_types_at_the_same_offsets(self, pass_p, dtype):
        assert pass_p(np.array([(0, 0), (0.5, 7)], dtype)) == [0.5, 7]

    def test_fields_that_are_listed_in_another_order(self, pass_p):
        dtype = np.dtype({"names": ["steps", "dt"], "formats": ["i4", "f4"], "offsets": [4, 0]})
        assert pass_p(np.array([(0, 0), (7, 0.5)], dtype)) == [0.5, 7]

    def test_rows_of_bytes(self, pass_p):
        assert pass_p(np.array([(0, 0), (0.5, 7)], P)[:, None].view(np.uint8)) == [0.5, 7]

    @pytest.mark.parametrize(
        ("dtype", "field"),
        [
            ([("steps", "i4"), ("dt", "f4")], "dt"),
            ([("steps", "f4"), ("dt", "i4")], "steps"),
            ([("dt", "f4"), ("steps", "f4")], "steps"),
            ([("dt", "f4"), ("steps", "u4")], "steps"),
            ([("dt", "f4"), ("steps", "i2", 2)], "steps"),
            ([("dt", "f8")], "dt"),
            ({"names": ["dt"], "formats": ["f4"], "itemsize": 8}, "steps"),
            ("i4,f4", "dt"),
        ],
        ids=str,
    )
    def test_other_types_or_offsets(self, pass_p, dtype, field):
        with refused(TypeError, "p", rf"P\.{field}"):
            pass_p(np.zeros(2, dtype))

    def test_fields_of_one_type_that_have_changed_places(self, kernels, shown):
        with refused(TypeError, r"Point\.y", "offset"):
            shown(kernels.points, np.zeros(2, [("y", "f4"), ("x", "f4"), ("z", "f4")]))

    def test_names_in_another_case(self, kernels, shown):
        right = np.array([(0, 1, 2)] * 2, [("X", "f4"), ("Y", "f4"), ("Z", "f4")])
        assert shown(kernels.points, right, count=3) == [0, 1, 2]
        with refused(TypeError, r"Point\.y", "offset"):
            shown(kernels.points, np.zeros(2, [("Y", "f4"), ("X", "f4"), ("Z", "f4")]))

    def test_a_packed_dtype_is_told_to_align(self, kernels, shown):
        fields = [("visible", "?"), ("größe", "f2"), ("corners", POINT, 2), ("depth", "f8")]
        fields += [("padding", "V8"), ("seed", "V16")]
        assert shown(kernels.scene, np.zeros((), np.dtype(fields, align=True))) == [0]
        with refused(TypeError, "scene", "align=True"):
            shown(kernels.scene, np.zeros((), fields))

    def test_swapped_bytes_inside_an_array_field(self, kernels, shown):
        with refused(TypeError, "points", "swapped"):
            shown(kernels.points, np.zeros(2, [("xyz", ">f4", 3)]))

    @pytest.mark.parametrize("dtype", [POINT, [("xyz", "f4", 3)]], ids=str)
    def test_arrays_of_structs(self, kernels, shown, dtype):
        records = np.arange(6, dtype=np.float32).view(dtype)
        assert shown(kernels.points, records, count=3) == [0, 4, 5]
        assert shown(kernels.two_points, records, count=3) == [0, 4, 5]

    def test_nested_structs(self, kernels, shown):
        def scene(point):
            names = ["visible", "größe", "corners", "depth", "seed"]
            formats, offsets = ["?", "f2", (point, 2), "f8", "V16"], [0, 2, 4, 32, 48]
            return np.zeros((), {"names": names, "formats": formats, "offsets": offsets})

        record = scene(POINT)
        record["visible"], record["größe"], record["corners"]["y"], record["depth"] = 1, 2, 3, 4
        assert shown(kernels.scene, record, count=5) == [1, 2, 3, 4, 0]
        with refused(TypeError, r"Scene\.corners\[0\]\.y", "int32"):
            shown(kernels.scene, scene("f4,i4,f4"))

    def test_ctypes(self, kernels, shown):
        dt, steps = ("dt", ctypes.c_float), ("steps", ctypes.c_int32)
        for right in structure(dt, steps), structure(steps, base=structure(dt)):
            assert shown(kernels.p_by_value, right(0.5, 7), count=2) == [0.5, 7]
        with refused(TypeError, r"P\.dt", "steps"):
            shown(kernels.p_by_value, structure(steps, dt)(7, 0.5))
        with refused(TypeError, "p", "swapped"):
            shown(kernels.p_by_value, structure(dt, steps, base=ctypes.BigEndianStructure)(0.5, 7))

    def test_buffers_keep_their_types(self, kernels, shown):
        assert shown(kernels.complex, (ctypes.c_float * 2)(1, 2), count=2) == [1, 2]
        assert shown(kernels.complex, memoryview(struct.pack("2f", 1, 2)), count=2) == [1, 2]
        for wrong in (ctypes.c_int32 * 2)(1, 2), memoryview(np.int32([1, 2])):
            with refused(TypeError, "z", "re", "int32"):
                shown(kernels.complex, wrong)

    def test_a_pickled_module_still_checks(self, kernels, shown):
        restored = pickle.loads(pickle.dumps(kernels))
        with refused(TypeError, r"P\.dt"):
            shown(restored.p_by_value, np.zeros((), "i4,f4"))


class TestReorderedFields:
    @pytest.mark.parametrize("dtype", ["3f4,4f4,f4", [("all", "f4", 8)], "f4," * 8], ids=str)
    def test_a_record_in_the_order_of_the_declaration(self, kernels, shown, dtype):
        records = np.zeros(1, dtype)
        for kernel, given in (kernels.mix, records[0]), (kernels.mixes, records):
            with refused(TypeError, "Mix", "reordered"):
                shown(kernel, given)

    def test_ctypes_in_the_order_of_the_declaration(self, kernels, shown):
        number = ctypes.c_float
        with refused(TypeError, "Mix", "reordered"):
            shown(kernels.mix, structure(("x", number * 3), ("y", number * 4), ("z", number))())

    @pytest.mark.parametrize("names", ["bac", "xyz"])
    def test_the_same_types_at_the_same_offsets(self, kernels, shown, names):
        dtype = {"names": list(names), "formats": ["4f4", "3f4", "f4"]}
        records = np.array([([4, 5, 6, 7], [1, 2, 3], 8)], dtype)
        assert shown(kernels.mix, records[0], count=3) == [1, 4, 8]
        assert shown(kernels.mixes, records, count=3) == [1, 4, 8]

    def test_only_names_tell_fields_of_one_type_apart(self, kernels, shown):
        named = np.array((3, 12), [("divisor", "u4"), ("dividend", "u4")])
        assert shown(kernels.fraction, named) == [4]
        with refused(TypeError, "Fraction", "reordered"):
            shown(kernels.fraction, np.array((12, 3), "u4,u4"))


class TestEnumsWithFields:
    @pytest.mark.parametrize(
        "clip",
        [
            {"lo": 1, "hi": 2},
            np.array((1, 2), CLIP),
            np.float32([1, 2]),
            structure(("lo", ctypes.c_float), ("hi", ctypes.c_float))(1, 2),
            (ctypes.c_float * 2)(1, 2),
        ],
        ids=["dict", "record", "row", "structure", "buffer"],
    )
    def test_an_option_takes_what_it_holds(self, kernels, shown, clip):
        assert shown(kernels.maybe_clip, clip) == [2]
        assert shown(kernels.two_maybe_clips, [None, clip], count=2) == [-1, 2]
        assert shown(kernels.maybe_clips, [None, clip], count=2) == [-1, 2]
        assert shown(kernels.layer, {"gain": 3, "clip": clip}, count=2) == [3, 2]
        assert shown(kernels.layer_as_tuple, (3, clip), count=2) == [3, 2]

    @pytest.mark.parametrize(
        ("kernel", "value"),
        [
            ("maybe_clip", np.array((0, 1, 2), POINT)),
            ("maybe_clip", np.array((0, 1, 2), "u4,f4,f4")),
            ("maybe_clip", np.array((1, 2), [("hi", "f4"), ("lo", "f4")])),
            ("maybe_clip", np.int32([1, 2])),
            ("maybe_clip", np.zeros(12, np.uint8)),
            ("two_maybe_clips", np.zeros(2, POINT)),
            ("maybe_clips", np.zeros(2, POINT)),
            ("maybe_counts", np.uint32([0, 7])),
            ("layer", np.zeros((), [("gain", "f4"), ("clip", POINT)])),
            ("layer_as_tuple", np.zeros((), "f4,f4,f4,f4")),
            ("shape", np.zeros((), "u1,f2")),
            ("shapes", np.zeros(2, "f2,u1")),
        ],
    )
    def test_other_data_is_not_taken_for_its_bytes(self, kernels, shown, kernel, value):
        with refused(TypeError, kernel, "Clip|Option|Shape"):
            shown(getattr(kernels, kernel), value)

    def test_bytes_are_raw(self, kernels, shown):
        some = struct.pack("Iff", 1, 1, 2)
        assert shown(kernels.maybe_clip, some) == [2]
        rows = np.frombuffer(bytes(12) + some, np.uint8).reshape(2, 12)
        assert shown(kernels.maybe_clips, rows, count=2) == [-1, 2]
        record = np.array((3, some), [("gain", "f4"), ("clip", "V12")])
        assert shown(kernels.layer, record, count=2) == [3, 2]

    def test_a_tag_with_the_fields_of_a_variant(self, kernels, shown):
        assert shown(kernels.shape, np.array((1, True, 3), "u1,?,i1")) == [3]


class TestRowsOfNumbers:
    def test_those_of_the_fields_type(self, kernels, shown, device):
        rows = np.arange(6, dtype=np.float32).reshape(2, 3)
        for given in rows, fk.asarray(rows, device=device):
            assert shown(kernels.points, given, count=3) == [0, 4, 5]

    @pytest.mark.parametrize(
        ("kernel", "shape", "dtype", "field"),
        [
            ("points", (2, 3), "int32", r"Point\.x"),
            ("complexes", (2,), "float64", r"Complex<f32>\.re"),
            ("complexes", (2, 1), "float64", r"Complex<f32>\.re"),
            ("p_in_slice", (2, 2), "float32", r"P\.steps"),
            ("modes", (2,), "float32", "Mode"),
            ("reordered", (2, 8), "float32", "reordered its fields"),
        ],
    )
    def test_those_of_another_type(self, kernels, shown, device, kernel, shape, dtype, field):
        for given in np.zeros(shape, dtype), fk.zeros(shape, dtype, device=device):
            with refused(TypeError, kernel, field, dtype):
                shown(getattr(kernels, kernel), given)

    def test_complex_numbers(self, kernels, shown):
        assert shown(kernels.complexes, np.complex64([0, 1 + 2j]), count=2) == [1, 2]
        assert shown(kernels.complex, 1 + 2j, count=2) == [1, 2]
        with refused(TypeError, r"Complex<f32>\.re", "float64"):
            shown(kernels.complexes, np.complex128([0, 1 + 2j]))

    def test_the_fields_choose_the_instance(self, kernels, shown):
        for given, size in ("f4", 8), ("f8", 16):
            assert shown(kernels.size_of_complex, np.zeros((4, 2), given)) == [size]
        assert shown(kernels.size_of_complex, np.zeros(4, np.complex128)) == [16]


class TestValuesByName:
    @pytest.mark.parametrize(
        "value",
        [
            {"steps": 7, "dt": 0.5},
            {"steps": np.int64(7), "dt": np.float64(0.5)},
            Settings(steps=7, dt=0.5),
            collections.namedtuple("Named", "steps dt")(7, 0.5),
        ],
        ids=repr,
    )
    def test_the_order_does_not_matter(self, kernels, shown, value):
        assert shown(kernels.p_by_value, value, count=2) == [0.5, 7]
        assert shown(kernels.p_in_slice, [value, value], count=2) == [0.5, 7]

    @pytest.mark.parametrize(
        ("value", "error", "words"),
        [
            ({"dt": 0.5}, TypeError, ["needs the field `steps"]),
            ({"dt": 0.5, "steps": 7, "step": 7}, TypeError, ["P` has no field `step"]),
            ({"dt": 1e300, "steps": 7}, OverflowError, [r"p\.dt", "f32"]),
            ({"dt": 0.5, "steps": 7.0}, TypeError, [r"p\.steps", "i32", "float"]),
            ({"dt": "0.5", "steps": 7}, TypeError, [r"p\.dt", "f32", "str"]),
            ({"dt": 0.5, "steps": 2**31}, OverflowError, [r"p\.steps", "i32"]),
            ((0.5, 7), TypeError, ["tuple", "dict"]),
            (None, TypeError, ["NoneType"]),
            (7, TypeError, ["int"]),
        ],
        ids=repr,
    )
    def test_what_does_not_fit(self, kernels, shown, value, error, words):
        with refused(error, "p_by_value", "P", *words):
            shown(kernels.p_by_value, value)

    def test_nested_values(self, kernels, shown):
        corners = [np.zeros((), POINT), {"x": 0, "y": 3, "z": 0}]
        scene = {"visible": True, "größe": 2.5, "corners": corners, "depth": 4, "seed": 2**100}
        assert shown(kernels.scene, scene, count=5) == [1, 2.5, 3, 4, 2**100]
        with refused(TypeError, "Scene", r"s\.corners", "2", "1"):
            shown(kernels.scene, {**scene, "corners": corners[:1]})

    def test_types_whose_fields_rust_reorders(self, kernels, shown):
        assert shown(kernels.pair, (3, 0.5), count=2) == [3, 0.5]
        assert shown(kernels.reordered, [{"first": 1, "rest": [2, 3, 4, 5]}], count=2) == [1, 5]

    def test_the_signature_names_the_type(self, kernels):
        assert "fn complexes(z: &[Complex32], out: Output<f64>)" in kernels.complexes.__doc__


class TestInvalidValues:
    @pytest.mark.parametrize(
        ("kernel", "value", "expected"),
        [
            ("mode", -1, -1),
            ("mode", enum.IntEnum("Mode", {"HIGH": 10}).HIGH, 10),
            ("mode", struct.pack("i", 2), 2),
            ("divide", 7, 14),
            ("maybe_divide", 7, 14),
            ("maybe_divide", None, -1),
            ("maybe_divide", bytes(4), -1),
            ("maybe_mode", 10, 10),
            ("maybe_mode", None, 99),
            ("letter", "é", 0xE9),
            ("letter", 0x10FFFF, 0x10FFFF),
            ("shape", bytes([0, 77, 0]), -1),
            ("shape", bytes([1, 255, 3]), 3),
            ("duration", {"secs": 1, "nanos": 999_999_999}, 1_999_999_999),
            ("job", {"modes": [2, 10], "divisor": 5}, 10),
        ],
        ids=repr,
    )
    def test_a_valid_one_arrives(self, kernels, shown, kernel, value, expected):
        assert shown(getattr(kernels, kernel), value) == [expected]

    @pytest.mark.parametrize(
        ("kernel", "value", "words"),
        [
            ("mode", 700, ["700", "Mode", "Off = -1, Low = 2, High = 10"]),
            ("mode", struct.pack("i", 700), ["700", "Mode", "Off = -1, Low = 2, High = 10"]),
            ("mode", struct.pack("i", 3), ["3", "Mode"]),
            ("divide", 0, ["divisor", "0", "NonZero"]),
            ("divide", bytes(4), ["divisor", "0", "NonZero"]),
            ("maybe_mode", 11, ["11", "Mode"]),
            ("maybe_mode", struct.pack("i", 700), ["700", "Mode"]),
            ("letter", 0xD800, ["char"]),
            ("letter", struct.pack("I", 0x110000), ["char"]),
            ("shape", bytes([2, 0, 1]), ["2", "Shape"]),
            ("shape", bytes([1, 1, 0]), [r"shape\.Disc\.radius", "NonZero"]),
            ("duration", {"secs": 1, "nanos": 10**9}, [r"time\.nanos"]),
            ("job", np.array(([2, 700], 5), JOB), [r"job\.modes\[1\]` is 700"]),
            ("job", np.array(([2, 2], 0), JOB), [r"job\.divisor` is 0"]),
        ],
        ids=repr,
    )
    def test_an_invalid_one_is_refused(self, kernels, shown, kernel, value, words):
        with refused(ValueError, kernel, *words):
            shown(getattr(kernels, kernel), value)

    def test_a_bool_is_no_variant(self, kernels, shown):
        with refused(TypeError, "Mode", "bool", "pass an int"):
            shown(kernels.mode, True)

    @pytest.fixture(params=["numpy", "device"])
    def place(self, request, device):
        return np.asarray if request.param == "numpy" else lambda x: fk.asarray(x, device=device)

    def test_arrays_are_checked(self, kernels, shown, place):
        assert shown(kernels.modes, place(np.int32([10, -1])), count=2) == [10, -1]
        assert shown(kernels.divide_all, place(np.uint32([1, 50])), count=2) == [100, 2]
        with refused(ValueError, r"modes\[2\]` is 700", "Mode"):
            shown(kernels.modes, place(np.int32([10, -1, 700])))
        with refused(ValueError, r"divisors\[1\]` is 0", "NonZero"):
            shown(kernels.divide_all, place(np.uint32([1, 0])))

    def test_only_the_items_of_a_view_are_checked(self, kernels, shown, place):
        modes = place(np.int32([[2, 700, 10], [2, 700, 2]]))
        assert shown(kernels.mode_view, modes[:, ::2].T) == [10]
        with refused(ValueError, r"modes\[1\]\[0\]` is 700"):
            shown(kernels.mode_view, modes.T)

    def test_a_bool_inside_a_variant(self, kernels, shown, place):
        shapes = place(np.uint8([[0, 255, 0], [1, 255, 3]]))
        assert shown(kernels.shapes, shapes, count=2) == [-1, 3]
        assert shapes.tolist() == [[0, 255, 0], [1, 255, 3]]

    def test_the_old_contents_of_an_output_are_checked(self, kernels, device, place):
        modes, invalid = place(np.int32([-1, 2])), place(np.int32([-1, 0]))
        getattr(kernels, "raise")(modes, device=device)
        with refused(ValueError, r"modes\[1\]` is 0", "a valid value first"):
            getattr(kernels, "raise")(invalid, device=device)
        assert (modes.tolist(), invalid.tolist()) == ([2, 10], [-1, 0])

    def test_zeros_are_advised_where_they_are_valid(self, kernels):
        with refused(ValueError, "clear", "start from zeros"):
            kernels.clear(np.full((1, 3), 9, np.uint8))

    def test_a_graph_cannot_check_an_array(self, kernels, device):
        modes, out = fk.asarray(np.int32([2, 2]), device=device), fk.zeros(1, device=device)
        with refused(ValueError, "modes", "graph"), fk.Graph():
            kernels.modes(modes, out)


def test_a_kernel_from_a_dependency_has_its_fields(tmp_path):
    def package(name, dependency, code):
        (tmp_path / name / "src").mkdir(parents=True)
        (tmp_path / name / "src" / "lib.rs").write_text(code)
        (tmp_path / name / "Cargo.toml").write_text(
            f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2024"\n'
            f'[dependencies]\nferrokern-std = "0.1"\n{dependency}'
        )

    kernel = "#[ferrokern_std::kernel] pub fn {}(_p: P) {{}}"
    definition = "#![no_std] #[repr(C)] pub struct P { pub dt: f32, pub steps: i32 }"
    package("inner", "", definition + kernel.format("inner_kernel"))
    outer = "pub use inner::*;" + kernel.format("outer_kernel")
    package("outer", 'inner = { path = "../inner" }', outer)
    module = fk.load(tmp_path / "outer")
    for kernel in module.inner_kernel, module.outer_kernel:
        with refused(TypeError, r"P\.dt"):
            kernel(np.zeros((), "i4,f4"), grid=1)
