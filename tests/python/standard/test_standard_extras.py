"""Random arrays, arrays of structs, and closures with other results than their operands."""

import pickle

import numpy as np
import pytest

import ferrokern as fk
from support.standard import assert_equal

PARTICLE = np.dtype([("position", "f4", (3,)), ("charge", "i4")])
KERNELS = """
use ferrokern_std::prelude::*;

#[repr(C)]
#[derive(Clone, Copy, Plain)]
pub struct Particle {
    position: [f32; 3],
    charge: i32,
}

#[kernel]
pub fn drift(particles: Output<Particle>) {
    for (_, it) in particles {
        it.position[0] += it.charge as f32;
    }
}

#[kernel]
pub fn first_draws(seed: u64, out: Output<[f32; 4]>) {
    for (i, slot) in out {
        *slot = random::Philox::new(seed, i as u64).uniform();
    }
}
"""


@pytest.mark.parametrize("dtype", [fk.float32, fk.float64])
def test_random_arrays_have_their_distributions(device, dtype):
    stats = pytest.importorskip("scipy.stats")
    rng = fk.random.default_rng(1, device=device)
    uniform, normal = rng.uniform(-1, 3, (101, 99), dtype), rng.normal(5, 2, 9999, dtype)
    assert (uniform.shape, uniform.dtype, normal.dtype) == ((101, 99), dtype, dtype)
    assert stats.kstest(uniform.numpy().ravel(), stats.uniform(-1, 4).cdf).pvalue > 0.01
    assert stats.kstest(normal.numpy(), stats.norm(5, 2).cdf).pvalue > 0.01
    assert abs(np.corrcoef(uniform.numpy().ravel(), normal.numpy())[0, 1]) < 0.04


def test_a_seed_gives_philoxs_values_on_every_device(device):
    rng, expected = fk.random.default_rng(7, device=device), np.empty((3, 4), np.float32)
    fk.load(source=KERNELS).first_draws(7, expected, device="cpu")
    assert_equal(rng.random(10, fk.float32), expected.ravel()[:10])
    copy = pickle.loads(pickle.dumps(rng))
    second = rng.random(10, fk.float32).numpy()
    assert not np.isin(second, expected).any()
    assert_equal(copy.random(10, fk.float32), second)
    assert rng.standard_normal().shape == ()
    with pytest.raises(TypeError, match="float32 or float64, not float16"):
        rng.random(3, fk.float16)
    with pytest.raises(ValueError, match="same random numbers"), fk.Stream(device), fk.Graph():
        rng.random(3)


def particles(count):
    values = np.zeros(count, PARTICLE)
    values["position"], values["charge"] = np.arange(3 * count).reshape(-1, 3), np.arange(count) - 2
    return values


def test_structs_stay_on_the_device_between_kernels(device):
    values = particles(6)
    x = fk.asarray(values, device=device)
    assert (type(x), x.shape, x.dtype, len(x), fk.asarray(x)._bytes is x._bytes) == (
        fk.StructArray,
        (6,),
        PARTICLE,
        6,
        True,
    )
    fk.load(source=KERNELS).drift(x[1::2])
    values["position"][1::2, 0] += values["charge"][1::2]
    assert_equal(x["position"], values["position"])
    x["charge"] *= -1
    values["charge"] *= -1
    x[[0, 1]] = x[4:]
    values[[0, 1]] = values[4:]
    for pick in (
        lambda it: it[np.argsort(it["charge"], stable=True)],
        lambda it: it[it["charge"] < 0],
        lambda it: it.reshape(2, -1)[..., 1],
    ):
        assert pick(x).numpy().tobytes() == pick(values).tobytes()
    assert np.asarray(pickle.loads(pickle.dumps(x))).tobytes() == values.tobytes()
    assert fk.zeros((2, 3), PARTICLE, device=device)["position"].shape == (2, 3, 3)


def test_numpys_functions_on_structs_stay_on_the_device_or_warn(device):
    x = fk.asarray(particles(3), device=device)
    for made in (fk.empty_like(x), np.empty_like(x), fk.zeros_like(x)):
        assert (type(made), made.shape, made.dtype) == (fk.StructArray, (3,), PARTICLE)
        assert made.device == x.device
    assert not made["position"].any()
    with pytest.raises(fk.HostFallbackWarning, match="concatenate"):
        np.concatenate([x, x])


def test_pythons_round(device):
    x = fk.asarray(2.567, device=device)
    assert (round(x), round(x, 1).item()) == (3, 2.6)


def test_a_python_function_is_no_closure():
    with pytest.raises(TypeError, match="a str of Rust"):
        fk.elementwise(abs)


def test_packed_and_nested_fields(device):
    dtype = np.dtype([("flag", "u1"), ("inner", [("z", "c8"), ("n", "i2")], (2,))])
    x = fk.zeros(3, dtype, device=device)
    x["inner"]["z"] = [1j, 2]
    x[1] = (9, [(0, 5), (0, 6)])
    assert fk.sum(x["inner"]["z"]).item() == 4 + 2j
    assert x.numpy()["inner"]["n"].tolist() == [[0, 0], [5, 6], [0, 0]]


def test_other_structs_are_refused(device):
    with pytest.raises(TypeError, match=r"Particle\.position"):
        fk.load(source=KERNELS).drift(fk.zeros(2, "i4,i4,i4,i4", device=device))
    with pytest.raises(TypeError, match="objects"):
        fk.zeros(2, [("name", object)], device=device)
    with pytest.raises(KeyError, match="'mass', only 'position', 'charge'"):
        fk.zeros(2, PARTICLE, device=device)["mass"]


def test_a_closure_returns_other_types_and_several_results(device):
    split = fk.elementwise("|x, y| (x > y, x - y)", dtype=(bool, None))
    a, b = np.float16([[1, 5, 2]]), np.float16([[3], [0]])
    x, y = (fk.asarray(each, device=device) for each in (a, b))
    assert_equal(pickle.loads(pickle.dumps(split))(x, y), (a > b, a - b))

    mask = fk.empty(x.shape, bool, device=device)
    with pytest.raises(TypeError, match="same_kind"):
        split(x, 2, out=(x, mask))
    assert_equal(x, a)
    assert split(x, 2, out=(mask, x))[1] is x
    assert_equal((mask, x), (a > 2, a - 2))


def test_a_closure_of_another_type_is_told_of_dtype():
    with pytest.raises(fk.CompileError, match="needs `dtype`"):
        fk.elementwise("|x| x > 0.0")(np.ones(2), device="cpu")
