"""float32 products that are large enough for Hopper to take on tensor cores.

On any other GPU the plain kernel runs, and must pass all but the test that tells the two apart.
"""

import numpy as np
import pytest
import torch

import ferrokern as fk
from support import run_python

pytestmark = pytest.mark.gpu


def draw(kind, *shape):
    generator = torch.Generator("cuda").manual_seed(sum(shape))
    normal = torch.randn(shape, device="cuda", generator=generator)
    if kind == "normal":
        return normal
    uniform = torch.rand(shape, device="cuda", generator=generator)
    return uniform if kind == "uniform" else normal * torch.exp2(torch.round(40 * uniform - 20))


def error(found, exact):
    return (torch.linalg.norm(found.double() - exact) / torch.linalg.norm(exact)).item()


def same(a, b):
    return torch.equal(a.view(torch.int32), b.view(torch.int32))


@pytest.mark.parametrize("kind", ["normal", "uniform", "wide"])
@pytest.mark.parametrize(
    ("m", "n", "k"),
    [(2048, 2048, 4096), (4096, 3000, 300), (1537, 2049, 1025), (1001, 777, 521), (768, 768, 4096)],
)
def test_it_is_no_less_accurate_than_cublas(kind, m, n, k):
    a, b = draw(kind, m, k), draw(kind, k, n + 1)[:, :n]
    exact, found = a.double() @ b.double(), fk.matmul(a, b)
    is_plain = same(found, fk.matmul(a, b, precision="ieee"))
    assert is_plain == (torch.cuda.get_device_capability() != (9, 0))
    bound = 2 * k * 2.0**-24 if is_plain else error(a @ b, exact)
    assert error(found, exact) <= bound


@pytest.mark.parametrize("kind", ["normal", "wide"])
def test_the_identity_changes_nothing(kind):
    a, identity = draw(kind, 2048, 2048), torch.eye(2048, device="cuda")
    assert torch.equal(fk.matmul(a, identity), a)
    assert torch.equal(fk.matmul(identity, a), a)


@pytest.mark.parametrize("flip_a", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
@pytest.mark.parametrize("batches", [((), ()), ((3,), (3,)), ((), (2,)), ((2, 1), (3,))])
@pytest.mark.parametrize(("m", "k", "n"), [(1001, 517, 777), (1801, 517, 1923)])
def test_every_layout_is_exact_on_integers(flip_a, flip_b, batches, m, k, n):
    def integers(batch, rows, columns, flip):
        shape = (*batch, columns, rows) if flip else (*batch, rows, columns)
        values = torch.randint(-20, 21, shape, device="cuda").float()
        return values.mT if flip else values

    a, b = integers(batches[0], m, k, flip_a), integers(batches[1], k, n, flip_b)
    # Some values need two planes.
    a[..., ::64] *= 37
    out = torch.full_like(a @ b, torch.nan)
    assert torch.equal(fk.matmul(a, b, out=out).double(), a.double() @ b.double())


@pytest.mark.parametrize(("m", "n"), [(8192, 200), (200, 8192)])
def test_operands_of_unequal_size_are_both_cut_whole(m, n):
    a, b = draw("normal", m, 1024), draw("normal", 1024, n)
    exact = a.double() @ b.double()
    assert (fk.matmul(a, b) - exact).abs().max() < 1e-3


@pytest.mark.parametrize("m", [41, 56, 63])
def test_a_stack_of_matrices_that_are_lower_than_a_tile(m):
    a, b = draw("normal", 200, 64, 1024)[:, :m], draw("normal", 1024, 1024)
    poison = torch.full((2048, 2048), torch.nan, device="cuda", dtype=torch.bfloat16)
    fk.matmul(poison, poison)  # Fills the shared memory that these leave unwritten.
    found = fk.matmul(a, b)
    assert (found - a.double() @ b.double()).abs().max() < 1e-3
    is_plain = same(found, fk.matmul(a, b, precision="ieee"))
    assert is_plain == (torch.cuda.get_device_capability() != (9, 0))


@pytest.mark.parametrize("special", [3.4e38, -1e36])
@pytest.mark.parametrize("side", [0, 1])
def test_one_huge_value_takes_the_plain_kernel(special, side):
    operands = [draw("normal", 2048, 2048), draw("normal", 2048, 2049)[:, 1:]]
    operands[side][2047, 2047] = special
    assert same(fk.matmul(*operands), fk.matmul(*operands, precision="ieee"))


@pytest.mark.parametrize("special", [np.inf, -np.inf, np.nan, 1e-42, 1e-35])
@pytest.mark.parametrize("side", [0, 1])
def test_any_other_extreme_value_changes_only_its_own_row_or_column(special, side):
    operands = [draw("normal", 2048, 2048), draw("normal", 2048, 2049)[:, 1:]]
    clean = fk.matmul(*operands)
    operands[side][2047, 2047] = special
    found, exact = fk.matmul(*operands), operands[0].double() @ operands[1].double()
    assert same(found[:-1, :-1], clean[:-1, :-1])
    torch.testing.assert_close(found.double(), exact, rtol=0, atol=1e-3, equal_nan=True)


def test_without_room_for_the_planes_it_takes_the_plain_kernel():
    code = """
import numpy as np
import ferrokern as fk

a = fk.asarray(np.random.default_rng(0).standard_normal((2048, 2048), np.float32), device="cuda")
assert np.array_equal((a @ a).numpy(), fk.matmul(a, a, precision="ieee").numpy())
print("same")
"""
    assert "same" in run_python(code, FERROKERN_MEMORY_LIMIT=str(40 << 20)).stdout
