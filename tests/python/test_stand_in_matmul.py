"""Which kernels a product gets on each card, seen through a stand-in for the driver."""

import pytest

from support.cuts import PLANE_CUTS, TENSOR_CORE_CUTS


@pytest.mark.parametrize(("card", "shared_kib"), [(75, 64), (80, 163), (86, 99), (120, 99)])
def test_no_kernel_needs_more_shared_memory_than_the_card_has(simulate, card, shared_kib):
    lines = simulate(
        """
        for dtype in "f2", "f4", "f8", "i8":
            for size in 100, 500, 1000, 1500, 2048, 4096, 8192:
                x = fk.empty((size, size), dtype)
                for call in lambda: x @ x, lambda: x[:16] @ x, lambda: x[0] @ x, lambda: x + x.T:
                    report(lambda: call().device)
        """,
        ARCH=card,
        SHARED_KIB=shared_kib,
    )
    assert set(lines) == {"returned cuda:0"}


@pytest.mark.parametrize(
    ("card", "limit", "family"),
    [
        (90, None, "hopper"),
        (90, "sm_80", "mma"),
        (90, "sm_75", "tiled"),
        (80, "sm_90", "mma"),
        (75, None, "tiled"),
        (100, None, "mma"),
    ],
)
def test_each_architecture_gets_its_own_kernels(simulate, card, limit, family):
    (kernel,) = simulate(
        """
        x = fk.empty((256, 256), np.float16)
        print(kernels_of(lambda: x @ x)[0])
        """,
        ARCH=card,
        FERROKERN_ARCH=limit,
    )
    assert family in kernel


def kernels_for(simulate, shape, dtype):
    return simulate(
        f"""
        m, k, n = {shape}
        a, b = fk.empty((m, k), "{dtype}"), fk.empty((k, n), "{dtype}")
        print(*kernels_of(lambda: a @ b), sep="\\n")
        """
    )


@pytest.mark.parametrize("cut", TENSOR_CORE_CUTS)
def test_a_16_bit_product_has_the_cut_that_it_is_named_for(simulate, cut):
    product, *sums = kernels_for(simulate, TENSOR_CORE_CUTS[cut], "float16")
    *split, tile = cut.split()
    assert product.startswith(f"matmul_hopper_{tile}_")
    assert len(sums) == len(split)


@pytest.mark.parametrize("tile", PLANE_CUTS)
def test_a_float32_product_is_cut_into_planes_by_one_launch(simulate, tile):
    _zeroing, cutting, product, fallback = kernels_for(simulate, PLANE_CUTS[tile], "float32")
    assert cutting == "matmul_cut_planes"
    assert product.startswith(f"matmul_hopper_f32_{tile}_")
    assert fallback.startswith("matmul_tiled_")
