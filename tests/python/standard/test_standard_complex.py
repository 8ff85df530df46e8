"""Complex numbers in conversions, products, kernels, closures and exchanges."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ferrokern as fk
from support import strategies as draw
from support.layouts import LAYOUTS
from support.standard import COMPLEX, NUMPY_REALS, any_values, assert_equal, few_values

KERNELS = """
use ferrokern_std::prelude::*;

#[kernel]
pub fn spiral(scale: num_complex::Complex<f32>, z: &[Complex<f32>], out: Output<Complex<f32>>) {
    for (i, slot) in out {
        *slot = scale * z[i].conj() + Complex::from_polar(z[i].norm(), 0.0);
    }
}

#[repr(C)]
#[derive(Clone, Copy, Plain)]
pub struct Backwards {
    im: f32,
    re: f32,
}

#[kernel]
pub fn backwards(z: &[Backwards], out: Output<f32>) {
    for (i, slot) in out {
        *slot = z[i].re + z[i].im;
    }
}
"""


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_conversions_to_and_from_every_dtype(device, layout):
    for dtype, other in itertools.product(COMPLEX, NUMPY_REALS + COMPLEX):
        for source, target in [(dtype, other), (other, dtype)]:
            values = few_values((35, 9), source)
            result = fk.asarray(layout(values, device), target, device=device)
            assert_equal(result, values.astype(target))


def test_dropping_imaginary_parts_warns(device):
    z = fk.asarray([1 + 2j], device=device)
    with pytest.warns(np.exceptions.ComplexWarning):
        assert z.astype(float).tolist() == [1]
    with pytest.warns(np.exceptions.ComplexWarning):
        fk.zeros(1, device=device)[...] = z


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_parts_are_views_and_pickles_keep_every_bit(device, dtype):
    values = any_values((4, 5), dtype, specials=True)
    z = fk.asarray(values, device=device)
    assert_equal(pickle.loads(pickle.dumps(z.T)), values.T)
    assert_equal(z.view(z.real.dtype), values.view(values.real.dtype))
    z.imag[1:] = values.imag[1:] = 7
    z.real = values.real = 3
    z[0] = values[0] = 1 - 2j
    assert_equal(z, values)
    assert "1.-2.j" in repr(z)


def test_promotion_is_numpys(device):
    for dtype, other in itertools.product(COMPLEX, NUMPY_REALS):
        a, b = np.ones(1, dtype), np.ones(1, other)
        x, y = (fk.asarray(each, device=device) for each in (a, b))
        assert_equal([x + y, y * 2j, x / 2], [a + b, b * 2j, a / 2])


@draw.few_examples
@given(data=st.data())
def test_matmul_and_means(device, data):
    m, k, n = (data.draw(st.sampled_from([1, 2, 7, 33, 0])) for _ in range(3))
    shapes = data.draw(st.sampled_from([[(m, k), (k, n)], [(k,), (2, k, n)], [(3, m, k), (k,)]]))
    dtypes = data.draw(
        st.permutations(
            [data.draw(st.sampled_from(COMPLEX)), data.draw(st.sampled_from([*COMPLEX, "f4"]))]
        )
    )
    a, b = (few_values(*pair, seed=len(pair[0])) for pair in zip(shapes, dtypes, strict=True))
    result = fk.matmul(*(data.draw(draw.layouts)(x, device) for x in (a, b)), device=device)
    assert_equal(result, a @ b, signed_zeros=False)
    four = few_values((4, n), dtypes[0])
    assert_equal(fk.mean(data.draw(draw.layouts)(four, device), 0, device=device), four.mean(0))


@pytest.mark.gpu
def test_a_large_complex_product_is_as_accurate_as_float32():
    a, b = (any_values((1100, 1100), "complex64", seed) for seed in (0, 5))
    error = fk.matmul(a, b, device="cuda") - a.astype(complex) @ b
    assert (abs(error) <= 2**-23 * (abs(a) @ abs(b))).all()


def test_a_kernel_takes_them_as_num_complex(device):
    kernels, values = fk.load(source=KERNELS), np.complex64([3 + 4j, -5j])
    z = fk.asarray(values, device=device)
    out = fk.empty_like(z)
    kernels.spiral(2j, z, out)
    assert_equal(out, 2j * values.conj() + 5)
    kernels.spiral(2, z, out)
    assert_equal(out, 2 * values.conj() + 5)
    with pytest.raises(TypeError, match="complex128"):
        kernels.spiral(1j, z.astype(complex), out)
    with pytest.raises(TypeError, match="imaginary part before its real part"):
        kernels.backwards(z, fk.empty(2, fk.float32, device=device))


def test_closures_take_and_return_them(device):
    values = few_values((6, 4), "complex64")
    z = fk.asarray(values, device=device)
    power = fk.elementwise("|z, w| (z * w).norm_sqr()", dtype="float32")
    assert_equal(
        power(z.T, z[:, 0]), (values.T * values[:, 0] * (values.T * values[:, 0]).conj()).real
    )
    total = fk.reduction("|z| z * z", combine="|a, b| a + b", identity=0)
    assert_equal(total(z, 0), (values * values).sum(0), signed_zeros=False)


def test_exchange_with_pytorch(place):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor([1 + 2j, 3 - 1j], device=place)
    assert torch.equal(fk.multiply(tensor, tensor), tensor * tensor)
    assert torch.equal(fk.add(tensor.conj(), 0), tensor.conj().resolve_conj())
    assert torch.from_dlpack(fk.asarray(tensor)).data_ptr() == tensor.data_ptr()
    with pytest.raises(ValueError, match="lazily conjugated"):
        fk.add(tensor, 1, out=torch.zeros_like(tensor).conj())
