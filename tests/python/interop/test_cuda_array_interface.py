"""The CUDA array interface, with a producer that offers nothing else."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import ferrokern as fk
from support.races import DEFAULT_STREAM, SIZE, distinct, filled, laps

DTYPES = [np.dtype(code).name for code in "?bhilBHILefd"]
GRID = np.arange(24, dtype=np.float32).reshape(4, 6)

VIEWS = {
    "whole": lambda x: x,
    "offset": lambda x: x[1:, 1:],
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-2],
    "0-d": lambda x: x[2, 3, ...],
}
every_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


class Foreign:
    """The memory of `owner`, described with any entry changed."""

    def __init__(self, owner, **changes):
        self.owner = owner
        self.__cuda_array_interface__ = owner.__cuda_array_interface__ | changes


def grid():
    return fk.asarray(GRID, device="cuda")


def address_of(array):
    return array.__cuda_array_interface__["data"][0]


@pytest.mark.parametrize("host", ["cpu", "sim"])
def test_an_array_in_host_memory_has_no_interface(host):
    assert not hasattr(fk.ones(3, device=host), "__cuda_array_interface__")


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"typestr": ">f4"}, TypeError, ">f4"),
        ({"typestr": "<c32"}, TypeError, "complex256"),
        ({"typestr": "<V2"}, TypeError, "V2"),
        ({"mask": object()}, TypeError, "mask"),
        ({"strides": (4,)}, ValueError, "strides"),
        ({"shape": (4, -6)}, ValueError, "shape"),
        ({"shape": (1 << 40, 1 << 40)}, ValueError, "shape"),
        ({"data": None}, ValueError, "data"),
    ],
)
def test_a_bad_description_is_refused(changes, error, words):
    interface = {"version": 3, "shape": (4, 6), "typestr": "<f4", "data": (0, False)}
    with pytest.raises(error, match=words):
        fk.asarray(SimpleNamespace(__cuda_array_interface__=interface | changes))


@pytest.mark.gpu
class TestExport:
    def test_bfloat16_is_left_to_dlpack(self):
        assert not hasattr(fk.ones(3, "bfloat16", device="cuda"), "__cuda_array_interface__")

    @pytest.mark.parametrize("name", DTYPES)
    def test_the_required_entries(self, name):
        interface = fk.empty((2, 3), name, device="cuda").__cuda_array_interface__
        assert (interface["version"], interface["shape"]) == (3, (2, 3))
        assert interface["typestr"] == np.dtype(name).str
        assert interface["data"][1] is False
        assert interface.get("stream") != 0

    @every_view
    def test_views_leave_in_place(self, view):
        x, expected = grid(), view(GRID)
        interface = view(x).__cuda_array_interface__
        strides = interface.get("strides")
        assert interface["shape"] == expected.shape
        assert expected.flags.c_contiguous if strides is None else strides == expected.strides
        assert interface["data"][0] - address_of(x) == expected.ctypes.data - GRID.ctypes.data

    def test_an_empty_array_has_a_null_pointer(self):
        assert address_of(grid()[2:2]) == 0

    def test_torch_shares_the_memory_and_need_not_heed_the_stream(self):
        import torch

        ours, theirs = fk.Stream("cuda"), torch.cuda.Stream()
        for lap in laps():
            x = filled(0)
            with lap.stalled(ours.handle, host_waits=True):
                with ours:
                    x += lap.value
                with torch.cuda.stream(theirs):
                    t = torch.as_tensor(Foreign(x, stream=None), device="cuda")
                    result = t + 1
            assert t.data_ptr() == address_of(x)
            assert distinct(result) == {lap.value + 1}

    def test_the_array_is_freed_while_the_consumer_still_reads_it(self):
        import torch

        theirs = torch.cuda.Stream()
        for lap in laps():
            t = torch.as_tensor(Foreign(filled(lap.value), stream=None), device="cuda")
            with lap.stalled(theirs.cuda_stream):
                with torch.cuda.stream(theirs):
                    result = t + 1
                del t
                litter = [filled(-1) for _ in range(8)]
            del litter
            assert distinct(result) == {lap.value + 1}


@pytest.mark.gpu
class TestImport:
    @pytest.mark.parametrize("name", DTYPES)
    def test_every_dtype(self, name):
        values = GRID.astype(name)
        foreign = Foreign(fk.asarray(values, device="cuda"))
        result = fk.maximum(foreign, foreign)
        assert isinstance(result, fk.Array)
        assert result.device == "cuda:0"
        np.testing.assert_array_equal(result.numpy(), values, strict=True)

    @every_view
    def test_writes_reach_the_original(self, view):
        x, expected = grid(), GRID.copy()
        out = Foreign(view(x))
        assert fk.add(fk.asarray(out), 100, out=out) is out
        view(expected)[...] += 100
        assert x.tolist() == expected.tolist()

    def test_version_2_without_the_optional_entries(self):
        foreign = Foreign(grid())
        required = {
            key: foreign.__cuda_array_interface__[key] for key in ("shape", "typestr", "data")
        }
        foreign.__cuda_array_interface__ = required | {"version": 2}
        assert fk.asarray(foreign).tolist() == GRID.tolist()

    def test_an_empty_array_with_a_null_pointer(self):
        x = fk.asarray(Foreign(grid(), shape=(0, 6), data=(0, False)))
        assert (x.device, fk.sum(x, axis=0).tolist()) == ("cuda:0", [0] * 6)

    def test_a_misaligned_field_of_a_record(self):
        records = np.zeros(5, "u1,f8")
        records["f1"] = range(5)
        raw = fk.asarray(records.view(np.uint8), device="cuda")
        x = fk.asarray(Foreign(raw[1:], shape=(5,), strides=(9,), typestr="<f8"))
        x *= 2
        records["f1"] *= 2
        assert fk.sum(x).item() == 20
        assert raw.numpy().tobytes() == records.tobytes()

    def test_read_only_is_kept(self):
        x = grid()
        foreign = Foreign(x, data=(address_of(x), True))
        with pytest.raises(ValueError, match="`out` is read-only"):
            fk.add(foreign, 1, out=foreign)
        assert fk.asarray(foreign)[1:].__cuda_array_interface__["data"][1] is True
        assert x.tolist() == GRID.tolist()

    def test_a_host_pointer_is_refused_before_a_kernel_sees_it(self):
        x = grid()
        with pytest.raises((ValueError, fk.CudaError), match=r"address|pointer"):
            fk.asarray(Foreign(x, data=(GRID.ctypes.data, False)))
        assert fk.sum(x).item() == GRID.sum()

    @pytest.mark.parametrize("is_default", [False, True])
    @pytest.mark.parametrize("take", [lambda foreign: foreign, fk.asarray], ids=["operand", "view"])
    def test_work_is_ordered_with_the_named_stream(self, is_default, take):
        import torch

        ours = fk.Stream("cuda")
        theirs = torch.cuda.default_stream() if is_default else torch.cuda.Stream()
        for lap in laps():
            t = torch.zeros(SIZE, device="cuda")
            foreign = Foreign(t, version=3, stream=theirs.cuda_stream or 1)
            with lap.stalled(theirs.cuda_stream), torch.cuda.stream(theirs), ours:
                t.fill_(lap.value)
                result = fk.add(take(foreign), 1)
            assert distinct(result) == {lap.value + 1}

    def test_the_named_stream_waits_for_a_write(self):
        import torch

        theirs = torch.cuda.Stream()
        for lap in laps():
            t = torch.zeros(SIZE, device="cuda")
            x = fk.asarray(Foreign(t, version=3, stream=theirs.cuda_stream))
            with lap.stalled(DEFAULT_STREAM):
                x += lap.value
                with torch.cuda.stream(theirs):
                    result = t + 1
            assert distinct(result) == {lap.value + 1}

    def test_the_producer_is_kept_until_the_work_is_done(self):
        for lap in laps():
            foreign = Foreign(filled(lap.value), stream=None)
            watch = weakref.ref(foreign)
            with lap.stalled(DEFAULT_STREAM):
                result = fk.add(foreign, 1)
                del foreign
                # A later call is a chance to let go too early.
                result += 1
                assert lap.is_rehearsal or watch() is not None
            assert watch() is None
            assert distinct(result) == {lap.value + 2}
