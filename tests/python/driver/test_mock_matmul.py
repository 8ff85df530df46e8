"""Which kernels a product gets on each card, seen through a stand-in for the driver."""

import pytest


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
        (90, None, "safe"),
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


def test_acting_like_a_card_also_means_its_shared_memory(simulate):
    code = 'x = fk.empty((4096, 4096), "f2"); print(*kernels_of(lambda: x @ x))'
    consumer = simulate(code, ARCH=86, SHARED_KIB=99)
    assert simulate(code, FERROKERN_ARCH="sm_86") == consumer
    assert simulate(code, FERROKERN_ARCH="sm_80") != consumer


def kernels_for(simulate, shape, dtype):
    return simulate(
        f"""
        m, k, n = {shape}
        a, b = fk.empty((m, k), "{dtype}"), fk.empty((k, n), "{dtype}")
        print(*kernels_of(lambda: a @ b), sep="\\n")
        """
    )


@pytest.mark.parametrize(("card", "family"), [(90, "hopper"), (80, "mma")])
def test_tensor_cores_add_a_bias_and_keep_their_sums_in_one_launch(simulate, card, family):
    kernels = simulate(
        """
        from ferrokern._native import matmul_bias

        a, b, out = (fk.empty(shape, "f2") for shape in [(1536, 256), (256, 1536), (1536, 1536)])
        wide = fk.empty(out.shape, "f4")
        print(*kernels_of(lambda: matmul_bias(a, b, b[0], out)), sep="\\n")
        print(*kernels_of(lambda: fk.matmul(a, b, out=wide)), sep="\\n")
        """,
        ARCH=card,
    )
    assert [kernel.split("_")[1] for kernel in kernels] == [family] * 2


def test_hopper_pads_the_sums_that_it_keeps_for_a_ragged_result(simulate):
    product, copy = simulate(
        """
        a, wide = fk.empty((1000, 256), "f2"), fk.empty((1000, 1000), "f4")
        print(*kernels_of(lambda: fk.matmul(a, a.T, out=wide)), sep="\\n")
        """
    )
    assert (product.split("_")[1], copy) == ("hopper", "matmul_sum_splits_f32")


def test_a_float32_product_is_cut_into_planes_by_one_launch(simulate):
    _zeroing, cutting, product, fallback = kernels_for(simulate, (4096, 4096, 4096), "float32")
    assert cutting == "matmul_split_planes"
    assert product.startswith("matmul_safe_planes_128_128_")
    assert fallback == "matmul_tiled_large_f32"


@pytest.mark.parametrize(
    ("shape", "dtype", "kernel", "launches"),
    [
        pytest.param((4096, 4096, 4096), "float16", "hopper_large", 1, id="large"),
        pytest.param((256, 256, 256), "float16", "safe_half_64_64", 1, id="small"),
        pytest.param((16, 4096, 4096), "float16", "hopper_small", 1, id="few rows are not split"),
        pytest.param((128, 65536, 128), "float16", "hopper", 2, id="a long K is split"),
        pytest.param((13, 67, 34_001), "float32", "tiled_wide", 1, id="few rows of float32"),
        pytest.param((29, 67, 16_001), "float32", "tiled_flat", 1, id="twice as many"),
        pytest.param((640, 200, 640), "float32", "tiled_small", 1, id="too small for planes"),
        pytest.param((4096, 4096, 4096), "float64", "safe_double_128_128", 1, id="aligned"),
        pytest.param((255, 255, 255), "float64", "mma_f64", 1, id="odd rows are not copied"),
    ],
)
def test_the_tile_suits_the_operands(simulate, shape, dtype, kernel, launches):
    kernels = kernels_for(simulate, shape, dtype)
    assert kernels[0].startswith(f"matmul_{kernel}_")
    assert len(kernels) == launches
