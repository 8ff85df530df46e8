"""`ferrokern_std::hopper` in a user's kernel, against NumPy. The mistakes run only on `sim`."""

import itertools
import re

import numpy as np
import pytest

import ferrokern as fk
from support.compare import assert_same
from support.devices import require_hopper
from support.dtypes import random_values, small_integers
from support.kernels import KERNELS, line_of, panic_of, zeros
from support.oracle import exact_product
from support.ptxas import ptxas_report

SOURCE = KERNELS / "hopper.rs"
MISTAKES = re.findall(r"\w+", SOURCE.read_text().split("enum Mistake")[1].split("}")[0])

THREADS = np.arange(128)[:, None]
ROW, QUAD = THREADS // 32 * 16 + THREADS % 32 // 4, THREADS % 4


@pytest.fixture(scope="module")
def kernels():
    return fk.load(SOURCE)


@pytest.fixture(params=[pytest.param("cuda", marks=pytest.mark.gpu), "sim"])
def device(request):
    """`cpu` runs these instructions by the same code as `sim`."""
    require_hopper(request.param)
    return request.param


def accumulators(matrix):
    """What each thread holds, by the table in `hopper::wgmma`."""
    i = np.arange(matrix.shape[1] // 2)
    return np.ascontiguousarray(matrix[ROW + 8 * (i // 2 % 2), 8 * (i // 4) + 2 * QUAD + i % 2])


def lay_out(image, start, matrix, is_k_major, swizzle):
    """Puts a matrix of M or N by K in the PTX manual's canonical layout, and returns that."""
    lines = np.ascontiguousarray(matrix if is_k_major else matrix.T).view(np.uint8)
    width = swizzle or 16
    line, byte = np.indices(lines.shape)
    # The atoms are spread out, so that no other pair of distances finds them.
    beside = 8 * width * (-(-len(lines) // 8) + 1)
    below = 8 * width
    offsets = start + line // 8 * below + line % 8 * width + byte // width * beside + byte % width
    image[offsets ^ (offsets // 128 * 16 % width)] = lines
    if is_k_major:
        return [start, swizzle, 16 if swizzle else beside, below]
    return [start, swizzle, *((beside, below) if swizzle else (below, beside))]


def check_product(kernels, device, dtype, n, majors, swizzle, *, in_registers, accumulate=True):
    k, sum_dtype = 32 // fk.empty(0, dtype, device="cpu").dtype.itemsize, np.float32
    rng = np.random.default_rng(n)
    a, b, c = (rng.integers(-128, 128, shape) for shape in [(64, k), (n, k), (64, n)])
    left, right = a.astype(dtype), b.astype(dtype)
    if dtype == "int8":
        sum_dtype = np.int32
    if dtype == "float32":
        left.view(np.uint32)[a != 0] |= 0x1FFF  # A tf32 does not have these bits.
    image = np.full(48 << 10, 0x7F, np.uint8)
    layouts = [
        lay_out(image, 1024, left, majors[0], swizzle),
        lay_out(image, 12 << 10, right, majors[1], swizzle),
    ]
    i = np.arange(4)
    words = np.ascontiguousarray(left.view(np.uint32)[ROW + 8 * (i % 2), QUAD + 4 * (i // 2)])
    sums = accumulators(c.astype(sum_dtype))
    operands = left[0], image.view(np.uint32), layouts, majors, words if in_registers else None
    kernels.product(*operands, accumulate, sums.view(np.uint32), N=n, grid=1, device=device)
    expected = accumulators(a @ b.T + c * accumulate).astype(sum_dtype)
    assert_same(sums, expected, signed_zeros=False)


@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int8"])
def test_a_product_in_every_layout(kernels, device, dtype, swizzle):
    majors = [True, False] if dtype.endswith("16") else [True]
    for n, a, b in itertools.product([16, 176], [*majors, None], majors):
        layout = [a is not False, b], swizzle
        check_product(kernels, device, dtype, n, *layout, in_registers=a is None)


@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
def test_a_product_that_does_not_accumulate(kernels, device, dtype):
    check_product(kernels, device, dtype, 16, [True] * 2, 128, in_registers=False, accumulate=False)


def test_ptxas_takes_every_instruction(kernels, tmp_path):
    report = ""
    for module in kernels.poll.ptx.split("// ferrokern-ptx 2\n")[2:]:
        (tmp_path / "hopper.ptx").write_text(module)
        report += ptxas_report(tmp_path / "hopper.ptx", re.search(r"\.target (\w+)", module)[1])
    assert "'copy_and_arrive' for 'sm_80'" in report
    assert "'product_i8_176' for 'sm_90a'" in report


def pipeline_arguments(mistake, polls=False, shape=(70, 200, 72)):
    m, k, n = shape
    a, b = small_integers((m, k), "bfloat16", 1), small_integers((k, n), "bfloat16", 2)
    c = np.zeros((m, n), a.dtype)
    return [a, b, c, MISTAKES.index(mistake), polls], {"grid": (-(-n // 64), -(-m // 64))}


@pytest.mark.parametrize("polls", [False, True])
@pytest.mark.parametrize("shape", [(70, 200, 72), (256, 256, 256)], ids=str)
def test_a_pipeline(kernels, device, shape, polls):
    (a, b, c, *rest), launch = pipeline_arguments("Nothing", polls, shape)
    kernels.pipeline(a, b, c, *rest, device=device, **launch)
    assert_same(c, exact_product(a, b), signed_zeros=False)


def test_warpgroups_share_their_registers(kernels, device):
    out = np.zeros(384, np.uint32)
    kernels.share_registers(True, out, device=device)
    assert out.tolist() == list(range(384))


def test_copies_arrive_on_a_barrier(kernels, device):
    x, out = random_values((32, 4), "float32"), zeros(64, 4)
    kernels.copy_and_arrive(fk.asarray(x, device=device), True, out, grid=1, device=device)
    assert_same(out, np.concatenate([x, x[::-1]]))


def test_a_poll_does_not_block(kernels, device):
    out = np.zeros((1, 3), bool)
    kernels.poll(out, device=device)
    assert out.tolist() == [[False, True, False]]


def test_warps_take_turns_by_named_barriers(kernels, device):
    digits = np.zeros(1, np.uint32)
    kernels.take_turns(64, digits, grid=1, device=device)
    assert digits.item() == 121212


def test_clusters_multicast_to_their_shared_statics(kernels, device):
    x, out = small_integers((8, 32), "float32"), zeros(8, 32)
    kernels.exchange(x, [True, True], out, grid=8, device=device)
    assert_same(out, np.tile(x.sum(0), (8, 1)), signed_zeros=False)


def test_more_threads_than_the_simulator_has_stacks(kernels, device):
    out = zeros(10 * 1024)
    kernels.crowd(np.uint32([0]), out, grid=10, device=device)
    assert set(out.tolist()) == {16}


def test_simulate_chooses_the_architecture_and_puts_it_back(kernels):
    out = np.zeros((1, 3), bool)
    with pytest.raises(fk.KernelPanic, match="GPU is sm_86"), fk.testing.simulate("sm_86"):
        kernels.poll(out, device="sim")
    kernels.poll(out, device="sim")
    assert out.any()
    with pytest.raises(ValueError, match="unknown GPU architecture"), fk.testing.simulate("sm_60"):
        pass


def assert_fails_at(code, message, kernel, *arguments, **launch):
    panic = panic_of(kernel, *arguments, device="sim", **launch)
    assert re.search(message, panic.message), panic.message
    assert f"{SOURCE.name}:{panic.line}" == line_of(SOURCE, code), panic.message


class TestMistakesOnSim:
    @pytest.mark.parametrize("mistake", ["NoWaitForProduct", "NoCommit", "NoSettle"])
    def test_sums_that_were_not_waited_for_are_nan(self, kernels, mistake):
        arguments, launch = pipeline_arguments(mistake)
        kernels.pipeline(*arguments, device="sim", **launch)
        assert np.isnan(arguments[2].astype(np.float32)).all()

    def test_a_copy_that_was_not_waited_for_is_nan(self, kernels):
        x, out = fk.asarray(random_values((32, 4), "float32"), device="sim"), zeros(64, 4)
        kernels.copy_and_arrive(x, False, out, grid=1, device="sim")
        assert_same(out[:32], x.numpy())
        assert np.isnan(out[32:]).all()

    @pytest.mark.parametrize(
        ("mistake", "code", "message"),
        [
            ("NoWaitForLoad", "filled.arrive_expecting(match", "no thread has waited for its"),
            ("NoWaitForRelease", "filled.arrive_expecting(match", "no thread has waited for its"),
            ("NoWaitForStore", "c.store(", "no thread has waited for when block .* ends"),
            ("NoBegin", "wgmma::multiply::<bf16", "without a `begin`"),
            ("NoRelease", "released.wait(", r"for ever .* 0 of its 4 arrivals.* hopper.rs:\d+"),
            ("EarlyRelease", "wgmma::multiply::<bf16", "operand was written before the wait"),
            ("WriteDuringStore", "c.store(", "tile was written before the wait"),
            ("TooFewBytes", "b.load(", "16 bytes more than it expects"),
            ("WarpLeaves", "    wgmma::begin();\n            }\n", "96 of 128 threads have come"),
            ("OwnDescriptor", "wgmma::multiply::<bf16", r"same operands as thread \(128, 0, 0\)"),
            ("MisalignedTile", "a.load(", "not aligned to 128 bytes"),
            ("MisalignedCorner", "a.load(", "2 bytes into a row"),
            ("OverwrittenBarrier", "_ => filled.wait(", "has been overwritten"),
        ],
    )
    def test_a_broken_rule_is_an_error_with_its_line(self, kernels, mistake, code, message):
        arguments, launch = pipeline_arguments(mistake)
        assert_fails_at(code, message, kernels.pipeline, *arguments, **launch)

    @pytest.mark.parametrize(
        ("polls", "code"), [(False, "_ => filled.wait("), (True, "filled.try_wait(")]
    )
    def test_bytes_that_never_come(self, kernels, polls, code):
        arguments, launch = pipeline_arguments("TooManyBytes", polls, (64, 64, 64))
        assert_fails_at(code, "for ever .* lacks 16 bytes", kernels.pipeline, *arguments, **launch)

    def test_registers_that_nobody_releases(self, kernels):
        arguments = kernels.share_registers, False, np.zeros(384, np.uint32)
        assert_fails_at("warpgroup::claim_registers", "for ever for 232 registers", *arguments)

    @pytest.mark.parametrize(
        ("threads", "code", "message"),
        [
            (96, "named_barrier::sync", "for ever at barrier ., to which .. of .. threads"),
            (48, "named_barrier::sync", "48 threads .* not whole warps"),
        ],
    )
    def test_a_wrong_count_at_a_named_barrier(self, kernels, threads, code, message):
        assert_fails_at(code, message, kernels.take_turns, threads, np.uint32([0]), grid=1)

    def test_a_block_that_ends_before_another_signals_it(self, kernels):
        arguments = kernels.exchange, zeros(8, 32), [True, False], zeros(4, 32)
        assert_fails_at("read.arrive_in_block_if", "which has ended", *arguments, grid=4)

    def test_only_16_bit_operands_can_be_transposed(self, kernels):
        layouts, sums = [[0, 0, 16, 16]] * 2, np.zeros((128, 8), np.uint32)
        arguments = np.int8([0]), np.uint32([0]), layouts, [True, False], None, True, sums
        panic = panic_of(kernels.product, *arguments, N=16, grid=1, device="sim")
        assert "MN-major" in panic.message

    def test_an_operand_outside_shared_memory(self, kernels):
        layouts, sums = [[47 << 10, 128, 16, 1024]] * 2, np.zeros((128, 8), np.uint32)
        arguments = np.int8([0]), np.uint32([0]), layouts, [True, True], None, True, sums
        panic = panic_of(kernels.product, *arguments, N=16, grid=1, device="sim")
        assert "outside shared memory" in panic.message


class TestRaces:
    @pytest.mark.parametrize("polls", [False, True])
    def test_a_pipeline_has_none(self, kernels, polls):
        arguments, launch = pipeline_arguments("Nothing", polls, (64, 256, 72))
        fk.testing.assert_race_free(kernels.pipeline, *arguments, **launch)

    def test_barriers_of_every_kind_order_accesses(self, kernels):
        x = random_values((32, 4), "float32")
        fk.testing.assert_race_free(kernels.copy_and_arrive, x, True, zeros(64, 4), grid=1)
        fk.testing.assert_race_free(kernels.take_turns, 64, np.uint32([0]), grid=1)
        fk.testing.assert_race_free(
            kernels.exchange, zeros(8, 32), [True] * 2, zeros(8, 32), grid=8
        )

    @pytest.mark.parametrize(
        ("mistake", "first", "second", "missing"),
        [
            (
                "NoBarrierAfterInit",
                "filled.init(1);\n                rel",
                "_ => filled.wait",
                "No barrier",
            ),
            ("NoBarrierBeforeStore", "warpgroup::store_matrices", "c.store(", "No (barrier|wait)"),
            ("NoFence", "warpgroup::store_matrices", "c.store(", "No `tma::fence`"),
            ("EarlyRelease", "wgmma::multiply::<bf16", "a.load(", "No wait"),
            ("WriteDuringStore", "c.store(", "results.write(", "No wait"),
        ],
    )
    def test_a_mistake_is_found(self, kernels, mistake, first, second, missing):
        arguments, launch = pipeline_arguments(mistake, shape=(64, 192, 64))
        with pytest.raises(AssertionError, match=missing) as caught:
            fk.testing.assert_race_free(kernels.pipeline, *arguments, **launch)
        assert line_of(SOURCE, first) in str(caught.value)
        assert line_of(SOURCE, second) in str(caught.value)

    @pytest.mark.parametrize(
        ("writes", "access"), [(False, "lane).read()"), (True, "// overwritten")]
    )
    def test_a_load_over_what_a_thread_has_used_needs_a_fence(self, kernels, writes, access):
        def check(*fences):
            fk.testing.assert_race_free(
                kernels.refill, zeros(2, 32), writes, fences, zeros(32), grid=1
            )

        check(False, True)
        for is_early in False, True:
            with pytest.raises(AssertionError, match="No `tma::fence`") as caught:
                check(is_early, False)
            assert line_of(SOURCE, access) in str(caught.value)
            assert line_of(SOURCE, "x.load([row as") in str(caught.value)

    def test_a_block_barrier_does_not_cover_a_copy(self, kernels):
        with pytest.raises(AssertionError, match="writes it in the background"):
            fk.testing.assert_race_free(
                kernels.copy_and_arrive, zeros(32, 4), False, zeros(64, 4), grid=1
            )

    def test_a_multicast_over_rows_that_another_block_reads(self, kernels):
        with pytest.raises(AssertionError, match="in the background") as caught:
            fk.testing.assert_race_free(
                kernels.exchange, zeros(8, 32), [False, True], zeros(4, 32), grid=4
            )
        assert line_of(SOURCE, "x.multicast(") in str(caught.value)
