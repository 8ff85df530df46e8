"""Bad arguments raise what NumPy would, name the cause, write nothing and break nothing."""

import contextlib

import numpy as np
import pytest

import ferrokern as fk
from support import run_python
from support.compare import assert_same
from support.layouts import DEVICE, HOST
from support.oracle import REDUCTIONS, SEARCHES

each_side = pytest.mark.parametrize("place", [HOST, DEVICE], ids=["host", "device"])

# Each takes a 3 x 3 operand, gives a 3 x 3 result, and calls that operand by the name beside it.
CALLS = {
    "add": (lambda x, **keywords: fk.add(1.0, x, **keywords), "b"),
    "exp": (fk.exp, "x"),
    "sum": (lambda x, **keywords: fk.sum(x, (), **keywords), "x"),
    "matmul": (lambda x, **keywords: fk.matmul(x, np.ones((3, 3)), **keywords), "a"),
}
each_call = pytest.mark.parametrize(("call", "parameter"), CALLS.values(), ids=CALLS)


@pytest.fixture
def refused(device):
    @contextlib.contextmanager
    def expect(error, match, out=None):
        before = None if out is None else np.array(out)
        with pytest.raises(error, match=match):
            yield
        if out is not None:
            assert_same(out, before)
        assert fk.add([1, 2], [3, 4], device=device).tolist() == [4, 6]

    return expect


@each_side
def test_shapes_that_do_not_broadcast(device, refused, place):
    out = place(np.zeros((2, 3)), device)
    with refused(ValueError, r"`a`.*\(2, 3\).*`b`.*\(4,\)", out):
        fk.add(np.ones((2, 3)), np.ones(4), out=out, device=device)
    with refused(ValueError, r"\(0,\).*\(3,\)"):
        fk.add(np.ones(0), np.ones(3), device=device)


@pytest.mark.parametrize(
    ("a", "b", "match"),
    [
        ((2, 3), (4, 5), r"\(2, 3\).*\(4, 5\)"),
        ((3,), (4,), r"\(3,\).*\(4,\)"),
        ((2, 1), (3, 2), r"\(2, 1\).*\(3, 2\)"),
        ((2, 3, 3), (4, 3, 3), "batch"),
        ((), (3,), "`a` needs"),
        ((3,), (), "`b` needs"),
    ],
)
def test_shapes_that_do_not_multiply(device, refused, a, b, match):
    with refused(ValueError, match):
        fk.matmul(np.ones(a), np.ones(b), device=device)


def test_a_number_is_not_a_matrix(device, refused):
    with refused(ValueError, "`b`"):
        fk.ones((2, 2), device=device) @ 2


def test_an_unknown_precision(device, refused):
    with refused(ValueError, "precision.*tf32"):
        fk.matmul(np.eye(2), np.eye(2), precision="tf32", device=device)


@each_call
@pytest.mark.parametrize("dtype", ["clongdouble", "longdouble", "O", "U1", "M8[s]", "V2", "u1,u1"])
def test_unsupported_dtypes(device, refused, dtype, call, parameter):
    with refused(TypeError, f"`{parameter}`"):
        call(np.zeros((3, 3), dtype), device=device)
    with refused(TypeError, "`out`"):
        call(np.zeros((3, 3)), out=np.zeros((3, 3), dtype), device=device)


@pytest.mark.parametrize("dtype", ["complex256", "object", "no such dtype"])
def test_unsupported_dtypes_for_new_arrays(device, refused, dtype):
    with refused(TypeError, dtype):
        fk.zeros(2, dtype, device=device)
    with refused(TypeError, dtype):
        fk.asarray([1], dtype, device=device)
    with refused(TypeError, dtype):
        fk.zeros(2, device=device).astype(dtype)


@pytest.mark.parametrize("operand", [None, "text", {}, [None]], ids=repr)
def test_things_that_are_not_numbers(device, refused, operand):
    with refused(TypeError, "`b`"):
        fk.add(1, operand, device=device)
    with refused(TypeError, "`data`"):
        fk.asarray(operand, device=device)


def test_ragged_lists(device, refused):
    with refused(ValueError, "inhomogeneous"):
        fk.sum([[1, 2], [3]], device=device)


def test_bool_has_no_sign(device, refused):
    x = fk.ones(2, bool, device=device)
    with refused(TypeError, "subtract.*bool"):
        x - x
    with refused(TypeError, "negative.*bool"):
        fk.negative(x)


@each_call
def test_a_mask_is_never_dropped(device, refused, call, parameter):
    masked = np.ma.masked_array(np.ones((3, 3)), np.eye(3))
    with refused(TypeError, f"`{parameter}`.*filled"):
        call(masked, device=device)
    with refused(TypeError, "`out`.*masked", masked.data):
        call(np.zeros((3, 3)), out=masked, device=device)


def test_a_mask_is_never_dropped_by_arrays(device, refused):
    masked, x = np.ma.masked_array([1.0, 2.0], [0, 1]), fk.zeros(2, device=device)
    for use in (
        lambda: fk.asarray(masked, device=device),
        lambda: fk.asarray(masked, "float32", device=device),
        lambda: fk.full(2, masked, device=device),
        lambda: fk.from_dlpack(masked),
        lambda: fk.add(x, np.ma.masked),
        lambda: x + masked,
        lambda: x.numpy(out=masked),
    ):
        with refused(TypeError, "masked"):
            use()


def test_other_subclasses_are_plain_data(device, tmp_path):
    mapped = np.memmap(tmp_path / "values", np.int32, "w+", shape=3)
    mapped[:] = [1, 2, 3]
    assert fk.add(mapped, mapped, out=mapped, device=device) is mapped
    assert fk.sum(mapped, device=device) == 12


@pytest.mark.parametrize("name", REDUCTIONS)
def test_bad_axes(device, refused, name):
    reduce, x = getattr(fk, name), fk.ones((2, 3), device=device)
    for axis in (2, -3, 64, -(2**63)):
        with refused(np.exceptions.AxisError, f"axis {axis} .* 2"):
            reduce(x, axis)
    with refused((OverflowError, np.exceptions.AxisError), None):
        reduce(x, 2**70)
    for axis in (1.0, "0", [0], True):
        with refused(TypeError, "axis"):
            reduce(x, axis)
    if name in SEARCHES:
        with refused(TypeError, "axis"):
            reduce(x, (0, 1))
    else:
        with refused(ValueError, "duplicate"):
            reduce(x, (1, -1))


@each_side
@each_call
def test_an_out_that_does_not_suit(device, refused, call, parameter, place):
    for shape in ((3,), (3, 4), (1, 3), (), (0, 3)):
        out = place(np.full(shape, 7.0), device)
        with refused(ValueError, r"`out`.*\(3, 3\)", out):
            call(np.ones((3, 3)), out=out, device=device)
    out = place(np.full((3, 3), 7), device)
    with refused(TypeError, "float64.*`out`.*int64", out):
        call(np.ones((3, 3)), out=out, device=device)


@each_call
def test_an_out_that_cannot_be_written(device, refused, call, parameter):
    for dtype in ("<f8", ">f8"):
        read_only = np.zeros((3, 3), dtype)
        read_only.flags.writeable = False
        with refused(ValueError, "`out` is read-only", read_only):
            call(np.ones((3, 3)), out=read_only, device=device)
        for strides in ((0, 8), (8, 8), (24, 4)):
            folded = np.lib.stride_tricks.as_strided(np.zeros(9, dtype), (3, 3), strides)
            with refused(ValueError, "`out` overlaps itself", folded):
                call(np.ones((3, 3)), out=folded, device=device)
    for not_an_array in ([[0.0] * 3] * 3, 0.0, np.float64(0)):
        with refused(TypeError, "`out`"):
            call(np.ones((3, 3)), out=not_an_array, device=device)


@each_side
def test_out_is_untouched_by_errors_in_other_arguments(device, refused, place):
    out = place(np.int8([7, 7]), device)
    with refused(OverflowError, "300.*int8", out):
        fk.add(np.int8([1, 2]), 300, out=out, device=device)
    with refused(ValueError, "empty", out):
        fk.max(np.ones((0, 2), np.int8), 0, out=out, device=device)
    with refused(np.exceptions.AxisError, "axis", out):
        fk.min(np.ones((2, 2), np.int8), 2, out=out, device=device)


def test_numpy_wants_an_out_of_the_same_shape(device, refused):
    out = np.zeros(4)
    with refused(ValueError, r"\(4,\)", out):
        fk.ones(3, device=device).numpy(out=out)


def test_two_devices(device, refused):
    other = "sim" if device == "cpu" else "cpu"
    here, there = fk.ones((2, 2), device=device), fk.ones((2, 2), device=other)
    for mix in (
        lambda: here + there,
        lambda: here * there[0, 0],
        lambda: there @ here,
        lambda: fk.exp(there, out=here),
        lambda: fk.sum(there, device=device),
        lambda: here.__setitem__(..., there),
    ):
        with refused(ValueError, f"{device}.*{other}|{other}.*{device}", here):
            mix()


@pytest.mark.parametrize("name", ["gpu", "", "CUDA", "cuda:", "cuda:-1", "cuda:x", "cpu:0"])
def test_unknown_devices(name):
    with pytest.raises(ValueError, match=f"unknown device '{name}'"):
        fk.zeros(1, device=name)


def test_an_unknown_default_device(monkeypatch):
    monkeypatch.setenv("FERROKERN_DEVICE", "tpu")
    with pytest.raises(ValueError, match=r"FERROKERN_DEVICE.*tpu"):
        fk.add([1], [2])


@pytest.mark.parametrize("name", ["cuda:200", "cuda:4000000"])
def test_a_gpu_that_is_not_there(name):
    with pytest.raises(fk.CudaError, match=r"cuda.* is not available"):
        fk.add([1], [2], device=name)


def test_nothing_falls_back_from_a_missing_gpu():
    result = run_python(
        """
        import ferrokern as fk

        assert fk.devices() == ["cpu", "sim"]
        try:
            fk.add([1], [2])
        except fk.CudaError as error:
            print(error)
        assert fk.add([1], [2], device="cpu") == 3
        """,
        FERROKERN_DEVICE="cuda",
        CUDA_VISIBLE_DEVICES="",
    )
    assert "cuda" in result.stdout
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("shape", "error"),
    [
        (-1, ValueError),
        ((2, -3), ValueError),
        (2**63, ValueError),
        (2**61, ValueError),
        ((2**32, 2**32), ValueError),
        ((0, 2**62, 2**62), ValueError),
        ((1,) * 65, ValueError),
        (2.0, TypeError),
        ((2, None), TypeError),
        (2**50, MemoryError),
    ],
    ids=lambda each: str(each)[:30],
)
def test_impossible_shapes(device, refused, shape, error):
    for make in (fk.empty, fk.zeros):
        with refused(error, "bytes" if error is MemoryError else "shape|axes"):
            make(shape, device=device)


@pytest.mark.parametrize(("length", "error"), [(2**40, ValueError), (2**25, MemoryError)])
def test_results_that_are_too_large(device, refused, length, error):
    column = np.broadcast_to(1.0, (length, 1))
    for function in (fk.add, fk.matmul):
        with refused(error, None):
            function(column, column.T, device=device)


def test_our_exceptions_are_runtime_errors():
    assert issubclass(fk.CudaError, RuntimeError)
    assert issubclass(fk.KernelPanic, RuntimeError)
