"""Arrays of 8-bit floats, which are stored, converted and exchanged, but have no arithmetic."""

import copy
import pickle

import jax
import numpy as np
import pytest
import torch

import ferrokern as fk
import ferrokern.jax
import ferrokern.torch
from support.compare import assert_same
from support.dtypes import DTYPES, FLOAT8, is_float
from support.float8 import boundaries, each_float8, every_value
from support.jax_arrays import put
from support.kernels import KERNELS, refused
from support.process import run_python

pytestmark = [each_float8, pytest.mark.filterwarnings("ignore:.* encountered in")]


def assert_same_bits(found, expected):
    found = np.asarray(found)
    assert found.dtype == expected.dtype
    assert_same(found.view(np.uint8), expected.view(np.uint8))


def test_new_arrays(device, dtype):
    for name in dtype, dtype.type, dtype.name, getattr(torch, dtype.name):
        assert fk.empty(3, name, device=device).dtype == dtype
    assert_same(fk.zeros((2, 3), dtype, device=device), np.zeros((2, 3), dtype))
    assert_same(fk.ones(5000, dtype, device=device), np.ones(5000, dtype))
    for value in 0.3, -7, True, 1e6, dtype.type(2), [1, 2.5]:
        expected = np.full(2, np.float32(value)).astype(dtype)
        assert_same(fk.full(2, value, dtype, device=device), expected)
        assert_same(fk.asarray(value, dtype, device=device), np.float32(value).astype(dtype))


def test_floats_are_rounded_as_by_ml_dtypes_and_pytorch(device, dtype):
    x = boundaries(dtype, np.float32)
    found = fk.asarray(x, device=device).astype(dtype)
    assert_same(found, x.astype(dtype))
    by_torch = torch.from_numpy(x).to(getattr(torch, dtype.name)).view(torch.uint8)
    # PyTorch's releases differ in whether an overflow saturates.
    is_in_range = np.isfinite(x.astype(dtype))
    assert_same(found.numpy()[is_in_range], by_torch.numpy().view(dtype)[is_in_range])


def test_float64_is_rounded_once(device, dtype):
    # Each neighbour of a tie must go where the float32 on the same side of it goes.
    found = fk.asarray(boundaries(dtype, np.float64), device=device).astype(dtype)
    assert_same(found, boundaries(dtype, np.float32).astype(dtype))


@pytest.mark.parametrize("other", [*DTYPES, *FLOAT8], ids=str)
def test_conversions_from_and_to_every_dtype(device, dtype, other):
    x = every_value(dtype)
    if not is_float(other):
        x = x[(x.astype(np.float32) >= 0) & (x.astype(np.float32) < 128)]
    assert_same(fk.asarray(x, device=device).astype(other), x.astype(np.float32).astype(other))
    patterns = np.arange(2**16, dtype=np.uint16)
    y = patterns.view(other) if other.itemsize <= 2 else (patterns - 2.0**15).astype(other)
    y = (y.view(np.uint8) > 0 if other.kind == "b" else y)[:: 1 if device == "cuda" else 7]
    assert_same(fk.asarray(y, device=device).astype(dtype), y.astype(np.float32).astype(dtype))


def test_views_copies_and_pickles_keep_every_bit(device, dtype):
    values = np.resize(every_value(dtype), (48, 70))
    x = fk.asarray(values, device=device)
    for same in x.copy(), copy.deepcopy(x), pickle.loads(pickle.dumps(x)), np.concatenate([x]):
        assert_same_bits(same, values)
    for view in (lambda x: x.T), (lambda x: x[::-2, 1:]), (lambda x: x[1, 57]):
        assert_same_bits(view(x).copy(), np.array(view(values)))
    for array in x, values:
        array[0], array[1:3, ::2], array[4] = 1.5, np.float32(np.arange(35)), array[5]
    assert_same_bits(x, values)


def test_a_result_is_rounded_to_an_out(device, dtype):
    values = np.float32([[1, 2], [3, 13]])
    x, out = fk.asarray(values, device=device), fk.empty((2, 2), dtype, device=device)
    assert_same(fk.multiply(x, 1.1, out=out), (values * 1.1).astype(dtype))
    assert_same(fk.matmul(x, x, out=out), (values @ values).astype(dtype))
    assert_same(fk.sum(x, 1, out=out[0]), values.sum(1).astype(dtype))


@pytest.mark.filterwarnings("ignore::ferrokern.HostFallbackWarning")
def test_numpy_sums_with_a_dtype_on_either_side(device, dtype):
    x = fk.asarray([1, 2.5, -3], dtype, device=device)
    assert_same(np.sum(x, dtype=np.float32), np.float32(0.5))
    assert_same(np.sum(x.astype(np.float32), dtype=dtype), dtype.type(0.5))


def test_python_numbers_and_text_need_no_ml_dtypes(dtype):
    script = f"""
        import sys
        sys.modules["ml_dtypes"] = None
        import ferrokern as fk
        x = fk.full(2, 1.5, "{dtype}", device="cpu")
        print(x.tolist(), x[0].item(), float(x[1]), repr(x))
        try:
            x.numpy()
        except ImportError as error:
            print(error)
    """
    assert run_python(script).stdout.splitlines() == [
        f"[1.5, 1.5] 1.5 1.5 Array([1.5, 1.5], dtype={dtype}, device='cpu')",
        f"NumPy has no {dtype} of its own: pip install ml_dtypes",
    ]


ARITHMETIC = [
    *(lambda x: x + x, lambda x: -x, lambda x: fk.less(x, 1), lambda x: x * np.float32(2), fk.exp),
    *(fk.isnan, fk.sum, fk.mean, fk.argmax, fk.std, lambda x: fk.sum(x[:0])),
    *(lambda x: x @ x, lambda x: x.astype("float32") @ x),
    lambda x: fk.add(1.0, np.asarray(x[0])),
    lambda x: fk.elementwise("|x| x")(x),
    lambda x: fk.reduction(combine="|a, b| a + b", identity=0)(x),
    lambda x: fk.reduction(combine="|a, b| a + b", identity=0, dtype=x.dtype),
]


def test_arithmetic_is_refused_with_advice(device, dtype):
    x = fk.ones(4, dtype, device=device)
    for compute in ARITHMETIC:
        with refused(TypeError, dtype.name, "astype"):
            compute(x)


def test_pytorch_shares_its_memory_both_ways(place, dtype):
    values = every_value(dtype)
    tensor = torch.arange(256, device=place).byte().view(getattr(torch, dtype.name))
    x = fk.asarray(tensor)
    assert_same_bits(x, values)
    back = torch.from_dlpack(x)
    assert (back.dtype, back.data_ptr()) == (tensor.dtype, tensor.data_ptr())
    x[:] = 2
    fk.synchronize(x.device)
    assert tensor.float().tolist() == [2] * 256


def test_jax_exchanges_them_both_ways(place, dtype):
    values = every_value(dtype)
    x = fk.asarray(put(values, place))
    assert_same_bits(x, values)
    assert_same_bits(jax.dlpack.from_dlpack(x.copy()), values)


def test_operators_of_pytorch_take_and_return_them(place, dtype):
    kernels, element = fk.load(KERNELS / "float8.rs"), getattr(torch, dtype.name)

    def launch(x: torch.Tensor, out: torch.Tensor):
        kernels.sort(x, out)

    sort = ferrokern.torch.op(
        f"tests::sort_{dtype}_{place}", launch, outputs=lambda x: x.new_empty(x.shape)
    )
    x = torch.linspace(8, -8, 256, device=place).to(element)
    for function in sort, torch.compile(sort, backend="aot_eager", fullgraph=True):
        assert function(x).dtype == element
        assert function(x).tolist() == sorted(x.tolist())


def test_operators_of_jax_take_and_return_them(place, dtype):
    kernels = fk.load(KERNELS / "float8.rs")
    sort = ferrokern.jax.op(
        "sort", kernels.sort, outputs=lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype)
    )
    x = np.linspace(8, -8, 256).astype(dtype)
    assert_same(jax.jit(sort)(put(x, place)), x[::-1])


@pytest.mark.gpu
def test_the_cuda_array_interface_is_not_offered(dtype):
    assert not hasattr(fk.zeros(1, dtype, device="cuda"), "__cuda_array_interface__")
