"""The DLPack protocol itself, against NumPy and against capsules that are made here."""

import ctypes
import threading
import weakref

import numpy as np
import pytest

import ferrokern as fk
from support.capsules import (
    COPIED,
    CPU,
    CUDA,
    METAL,
    READ_ONLY,
    USED_NAMES,
    Crafted,
    Deleter,
    Foreign,
    Legacy,
    OldForeign,
    Versioned,
    address_of,
    export,
    name_of,
    rename,
)
from support.races import collector_paused

# NumPy cannot exchange bfloat16, so the tests with PyTorch and JAX carry its values.
TYPE_CODES = {"b": 6, "i": 0, "u": 1, "f": 2}
DTYPES = [np.dtype(code).name for code in "?bhilBHILefd"]

VIEWS = {
    "whole": lambda x: x,
    "offset": lambda x: x[1:, 1:],
    "stepped": lambda x: x[::2, 1::3],
    "transposed": lambda x: x.T,
    "new axis": lambda x: x[:, None, 2],
    "0-d": lambda x: x[2, 3, ...],
}


def grid(dtype=np.float32):
    return np.arange(24).reshape(4, 6).astype(dtype)


def read_only(array):
    array.flags.writeable = False
    return array


def misaligned(values):
    array = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def assert_same(found, expected):
    np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


both_forms = pytest.mark.parametrize("form", [Versioned, Legacy])
both_producers = pytest.mark.parametrize("wrap", [Foreign, OldForeign])
every_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


class TestImport:
    @both_producers
    @pytest.mark.parametrize("dtype", DTYPES)
    def test_every_dtype(self, wrap, dtype):
        x = fk.from_dlpack(wrap(grid(dtype)))
        assert x.device == "cpu"
        assert_same(x, grid(dtype))

    @both_producers
    @pytest.mark.parametrize("view", [*VIEWS.values(), np.flip], ids=[*VIEWS, "reversed"])
    def test_writes_reach_the_original(self, wrap, view):
        original, expected = grid(), grid()
        x = fk.from_dlpack(wrap(view(original)))
        assert_same(x, view(expected))
        x += 100
        view(expected)[...] += 100
        assert_same(original, expected)

    def test_numpy_is_viewed_by_from_dlpack_and_copied_by_asarray(self):
        original = np.zeros(3)
        view, copy = fk.from_dlpack(original), fk.asarray(original, device="cpu")
        original += 1
        assert (view.tolist(), copy.tolist()) == ([1, 1, 1], [0, 0, 0])

    @pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 3), (1,) * 64])
    def test_extreme_shapes(self, shape):
        assert_same(fk.from_dlpack(np.ones(shape)) + 1, np.full(shape, 2.0))

    def test_misaligned_memory_is_read_and_written(self):
        original = misaligned(grid(np.float64))
        x = fk.from_dlpack(original)
        x *= 2
        assert_same(original, 2 * grid(np.float64))
        assert fk.sum(x).item() == original.sum()

    def test_read_only_is_inherited_by_views(self):
        original = read_only(grid())
        x = fk.from_dlpack(original)
        assert_same(x + 1, grid() + 1)
        for view in x, x[1:], x.T, x.reshape(-1):
            with pytest.raises(ValueError, match="read-only"):
                fk.add(view, 1, out=view)
            with pytest.raises(ValueError, match="read-only"):
                view[...] = 0
        assert_same(original, grid())

    @both_producers
    def test_an_unknown_library_gets_an_array_back(self, wrap):
        result = fk.add(grid(), wrap(grid()))
        assert isinstance(result, fk.Array)
        assert result.device == "cpu"
        assert_same(result, 2 * grid())

    @both_producers
    def test_an_unknown_library_as_out(self, wrap):
        out = wrap(np.zeros((4, 6), np.float32))
        assert fk.negative(grid(), out=out) is out
        assert_same(out.array, -grid())

    @both_producers
    def test_round_trip_on_a_device(self, device, wrap):
        x = fk.asarray(grid(), device=device)
        view = fk.from_dlpack(wrap(x[1:, ::2]))
        view += 100
        expected = grid()
        expected[1:, ::2] += 100
        assert_same(x, expected)

    def test_copy_true_does_not_share(self):
        original = grid()
        x = fk.from_dlpack(original, copy=True)
        original += 1
        assert_same(x, grid())

    def test_device_moves_the_values(self, device):
        x = fk.from_dlpack(grid().T, device=device)
        assert x.device.startswith(device)
        assert_same(x, grid().T)

    def test_copy_false_refuses_to_move(self):
        with pytest.raises((BufferError, ValueError), match="copy"):
            fk.from_dlpack(grid(), device="sim", copy=False)

    def test_an_object_without_dlpack(self):
        with pytest.raises((TypeError, AttributeError), match=r"(?i)dlpack"):
            fk.from_dlpack([1, 2])

    def test_the_producers_own_error_comes_through(self):
        class Refusing(Foreign):
            def __dlpack__(self, **_):
                raise BufferError("not today")

        with pytest.raises(BufferError, match="not today"):
            fk.add(Refusing(grid()), 1)

    def test_something_other_than_a_capsule(self):
        class Confused(Foreign):
            def __dlpack__(self, **_):
                return 7

        with pytest.raises((TypeError, BufferError), match=r"(?i)capsule"):
            fk.from_dlpack(Confused(grid()))

    def test_a_capsule_is_consumed_only_once(self):
        capsule = grid().__dlpack__()

        class Repeating(Foreign):
            def __dlpack__(self, **_):
                return capsule

        first = fk.from_dlpack(Repeating(grid()))
        with pytest.raises((TypeError, ValueError, BufferError), match=r"(?i)capsule"):
            fk.from_dlpack(Repeating(grid()))
        assert_same(first, grid())

    @both_producers
    def test_the_original_lives_as_long_as_its_last_view(self, wrap):
        original = grid()
        watch = weakref.ref(original)
        view = fk.from_dlpack(wrap(original))[1:].T
        del original
        assert watch() is not None
        assert_same(view, grid()[1:].T)
        del view
        assert watch() is None


class TestCraftedCapsules:
    @both_forms
    def test_the_deleter_runs_once_after_the_last_view(self, form):
        producer = Crafted(form)
        view = fk.from_dlpack(producer)[1]
        assert name_of(producer.capsule) == USED_NAMES[form]
        assert (view.tolist(), producer.deletions) == ([3, 4, 5], [])
        del view
        assert producer.deletions == [ctypes.addressof(producer.managed)]

    @both_forms
    def test_an_operand_is_released_after_a_failed_call(self, form):
        producer = Crafted(form)
        with pytest.raises(ValueError, match="broadcast"):
            fk.add(producer, np.ones(5))
        assert len(producer.deletions) == 1

    @both_forms
    @pytest.mark.parametrize(
        ("fields", "expected"),
        [
            ({"strides": None}, [[0, 1, 2], [3, 4, 5]]),
            ({"byte_offset": 8}, [[2, 3, 4], [5, 6, 7]]),
            ({"byte_offset": 20, "strides": (-3, -1)}, [[5, 4, 3], [2, 1, 0]]),
            ({"strides": (0, 2)}, [[0, 2, 4], [0, 2, 4]]),
            ({"shape": (1, 3), "strides": (1 << 50, 1)}, [[0, 1, 2]]),
            ({"shape": (), "strides": None, "byte_offset": 4}, 1),
            ({"shape": (2, 0), "data": 0}, [[], []]),
        ],
        ids=["no strides", "offset", "reversed", "broadcast", "unit axis", "0-d", "null and empty"],
    )
    def test_every_legal_layout(self, form, fields, expected):
        assert fk.from_dlpack(Crafted(form, **fields)).tolist() == expected

    @both_forms
    def test_a_null_deleter(self, form):
        producer = Crafted(form)
        producer.managed.deleter = Deleter()
        assert fk.sum(producer).item() == 15

    def test_a_later_minor_version(self):
        producer = Crafted()
        producer.managed.minor = 99
        assert fk.sum(producer).item() == 15

    def test_a_later_major_version(self):
        producer = Crafted()
        producer.managed.major = 2
        with pytest.raises(BufferError, match=r"DLPack 2\.0"):
            fk.from_dlpack(producer)
        assert len(producer.deletions) == producer.is_consumed()

    def test_a_broadcast_array_is_refused_as_out(self):
        producer = Crafted(strides=(0, 1))
        with pytest.raises(ValueError, match="overlaps itself"):
            fk.add(1, np.ones((2, 3), np.int32), out=producer)
        assert producer.values.tolist() == list(range(16))

    @pytest.mark.parametrize(
        "fields",
        [
            {"code": 5, "bits": 32},
            {"bits": 4},
            {"lanes": 2},
            {"device_type": METAL},
            {"ndim": -1},
            {"shape": (1,) * 65, "strides": (1,) * 65},
            {"shape": (2, -3)},
            {"shape": (1 << 40, 1 << 40)},
            {"strides": (1 << 60, 1 << 60)},
        ],
        ids=[
            "complex halves",
            "four bits",
            "two lanes",
            "unknown device",
            "negative rank",
            "65 axes",
            "negative length",
            "size overflows",
            "span overflows",
        ],
    )
    def test_what_cannot_be_viewed_is_refused_without_a_leak(self, fields):
        producer = Crafted(**fields)
        with pytest.raises((BufferError, TypeError, ValueError)):
            fk.from_dlpack(producer)
        assert len(producer.deletions) == producer.is_consumed()


class TestExport:
    def test_the_device(self, device):
        x, expected = fk.ones(2, device=device), (CUDA if device == "cuda" else CPU, 0)
        managed = export(x)
        assert x.__dlpack_device__() == expected
        assert (managed.tensor.device_type, managed.tensor.device_id) == expected

    @pytest.mark.parametrize(
        ("max_version", "form"),
        [(None, Legacy), ((0, 8), Legacy), ((1, 0), Versioned), ((7, 0), Versioned)],
    )
    def test_max_version_chooses_the_form(self, device, max_version, form):
        assert name_of(fk.ones(2, device=device).__dlpack__(max_version=max_version)) == form.NAME

    def test_the_version_and_flags(self, device):
        managed = export(fk.ones(2, device=device))
        assert (managed.major, managed.flags) == (1, 0)

    @both_forms
    def test_every_dtype(self, device, form):
        expected = {
            name: (TYPE_CODES[np.dtype(name).kind], np.dtype(name).itemsize) for name in DTYPES
        }
        for name, (code, size) in (expected | {"bfloat16": (4, 2)}).items():
            managed = export(fk.empty(2, name, device=device), form)
            tensor = managed.tensor
            assert (tensor.code, tensor.bits, tensor.lanes) == (code, 8 * size, 1), name

    @both_forms
    @every_view
    def test_views_leave_in_place(self, device, form, view):
        x, reference = fk.asarray(grid(), device=device), grid()
        expected, managed = view(reference), export(view(x), form, copy=False)
        tensor = managed.tensor
        assert tuple(tensor.shape[: tensor.ndim]) == expected.shape
        for axis in np.flatnonzero(np.array(expected.shape) > 1):
            assert 4 * tensor.strides[axis] == expected.strides[axis]
        offset = expected.ctypes.data - reference.ctypes.data
        assert tensor.data + tensor.byte_offset == address_of(x) + offset

    @pytest.mark.parametrize("host", ["cpu", "sim"])
    @pytest.mark.parametrize("dtype", DTYPES)
    def test_numpy_shares_the_memory(self, host, dtype):
        x = fk.asarray(grid(dtype), device=host)
        shared = np.from_dlpack(x)
        assert_same(shared, grid(dtype))
        shared[...] = 1
        assert_same(x, np.ones((4, 6), dtype))

    def test_an_empty_array(self, device):
        managed = export(fk.ones((4, 6), device=device)[2:2])
        assert (managed.tensor.data, managed.tensor.shape[:2]) == (0, [0, 6])

    def test_copy_true(self, device):
        x = fk.asarray(grid(), device=device)
        assert export(x, copy=True).flags == COPIED
        assert address_of(x, copy=True) != address_of(x)

    def test_a_negative_stride_leaves_as_a_copy(self, device):
        x = fk.asarray(grid(), device=device)[::-1, ::-2]
        managed = export(x)
        assert managed.flags == COPIED
        assert min(managed.tensor.strides[:2]) > 0
        assert_same(fk.from_dlpack(Foreign(x)), grid()[::-1, ::-2])
        with pytest.raises(BufferError, match="negative"):
            export(x, copy=False)

    def test_a_misaligned_array_leaves_as_a_copy(self):
        x = fk.from_dlpack(misaligned(grid()))
        assert export(x).flags == COPIED
        assert address_of(x) % 4 == 0
        assert_same(np.from_dlpack(x), grid())
        with pytest.raises(BufferError, match="aligned"):
            export(x, copy=False)

    def test_a_read_only_array_is_flagged(self):
        original = read_only(grid())
        x = fk.from_dlpack(original)
        assert export(x).flags == READ_ONLY
        assert address_of(x) == original.ctypes.data
        assert export(x, copy=True).flags == COPIED

    def test_a_read_only_array_leaves_as_a_copy_in_the_legacy_form(self):
        original = read_only(grid())
        x = fk.from_dlpack(original)
        assert address_of(x, Legacy) != original.ctypes.data
        assert_same(fk.from_dlpack(OldForeign(x)), grid())
        with pytest.raises(BufferError, match="read-only"):
            export(x, Legacy, copy=False)

    def test_dl_device_may_name_the_arrays_own(self, device):
        x = fk.ones(2, device=device)
        assert address_of(x, dl_device=x.__dlpack_device__()) == address_of(x)

    def test_an_unknown_dl_device(self, device):
        with pytest.raises(BufferError, match="device"):
            export(fk.ones(2, device=device), dl_device=(METAL, 0))

    @pytest.mark.gpu
    def test_numpy_can_ask_for_a_copy_on_the_host(self):
        x = fk.asarray(grid(), device="cuda")
        assert_same(np.from_dlpack(x, device="cpu"), grid())
        with pytest.raises(BufferError):
            export(x, dl_device=(CPU, 0), copy=False)

    @pytest.mark.gpu
    def test_every_stream_number_but_zero(self):
        x, stream = fk.ones(2, device="cuda"), fk.Stream("cuda")
        assert (
            len({address_of(x, stream=number) for number in (None, -1, 1, 2, stream.handle)}) == 1
        )
        with pytest.raises((BufferError, ValueError), match="stream"):
            export(x, stream=0)

    @both_forms
    def test_an_unconsumed_capsule_holds_the_memory_and_frees_it(self, device, form):
        with collector_paused():
            fk.empty_cache(device)
            before = fk.memory_info(device).used
            managed = export(fk.empty(4096, np.uint8, device=device), form)
            assert fk.memory_info(device).used == before + 4096
            del managed
            assert fk.memory_info(device).used == before

    @both_forms
    def test_the_deleter_works_on_another_thread_without_the_gil(self, device, form):
        with collector_paused():
            fk.empty_cache(device)
            before = fk.memory_info(device).used
            managed = export(fk.empty(4096, np.uint8, device=device), form)
            rename(managed.capsule, USED_NAMES[form])
            del managed.capsule
            assert fk.memory_info(device).used == before + 4096
            # ctypes lets go of the GIL around the call.
            thread = threading.Thread(target=managed.deleter, args=[ctypes.addressof(managed)])
            thread.start()
            thread.join()
            assert fk.memory_info(device).used == before

    def test_a_chain_of_loans_is_released(self):
        original = grid()
        watch = weakref.ref(original)
        last = np.from_dlpack(fk.from_dlpack(np.from_dlpack(fk.from_dlpack(original))))
        del original
        assert last.ctypes.data == watch().ctypes.data
        del last
        # A deleter never takes the GIL, so the interpreter lets go at its next function call.
        (lambda: None)()
        assert watch() is None
