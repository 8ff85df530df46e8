"""The caching allocator, the memory limit, and running out of memory."""

import json

import numpy as np
import pytest

import ferrokern as fk
from support import run_python
from support.races import DEFAULT_STREAM, collector_paused, laps

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture
def usage(device):
    """Gives the bytes that the test has `used` and `cached`, from an empty cache."""
    with collector_paused():
        fk.empty_cache(device)
        before = fk.memory_info(device).used

        def since():
            info = fk.memory_info(device)
            return info.used - before, info.cached

        yield since


def block(size, device):
    return fk.empty(size, np.uint8, device=device)


def test_memory_info_describes_the_whole_device(device):
    info = fk.memory_info(device)
    assert isinstance(info, fk.MemoryInfo)
    assert 0 < info.free <= info.total
    assert f"total={info.total}" in repr(info)


@pytest.mark.parametrize(("size", "rounded"), [(0, 0), (1, 512), (512, 512), (513, 1024)])
def test_a_block_is_used_then_cached_then_given_back(device, usage, size, rounded):
    x = block(size, device)
    assert usage() == (rounded, 0)
    del x
    assert usage() == (0, rounded)
    fk.empty_cache(device)
    assert usage() == (0, 0)


def test_views_cost_nothing_and_keep_the_block(device, usage):
    x = block(4 * KIB, device)
    view = fk.asarray(x.reshape(64, 64).T[::-2, None])[1]
    del x
    assert usage() == (4 * KIB, 0)
    del view
    assert usage() == (0, 4 * KIB)


def test_empty_cache_spares_live_arrays(device, usage):
    x = fk.full(512, 7.0, device=device)
    block(MIB, device)
    fk.empty_cache()
    assert usage() == (4 * KIB, 0)
    assert fk.min(x).item() == fk.max(x).item() == 7


def test_each_device_keeps_its_own_books(device, usage):
    elsewhere = block(MIB, "sim" if device == "cpu" else "cpu")
    block(KIB, device)
    fk.empty_cache(elsewhere.device)
    assert usage() == (0, KIB)


def test_a_loop_reuses_its_blocks(device, usage):
    x = fk.zeros(512, device=device)
    for _ in range(100):
        x = x + 1
    assert usage() == (4 * KIB, 4 * KIB)
    assert x[0].item() == 100


@pytest.mark.parametrize(
    ("wanted", "expected"), [(80, (100, 0)), (79, (79, 100)), (101, (101, 100))]
)
def test_a_block_serves_a_request_up_to_a_fifth_smaller(device, usage, wanted, expected):
    block(100 * KIB, device)
    x = block(wanted * KIB, device)
    assert usage() == tuple(size * KIB for size in expected)
    assert x.nbytes == wanted * KIB


def test_zeros_from_a_recycled_block_are_zeros(device, usage):
    fk.full(512, np.nan, device=device)
    x = fk.zeros(512, device=device)
    assert usage() == (4 * KIB, 0)
    assert not x.numpy().any()


def test_numpy_results_are_not_counted(device, usage):
    result = fk.add(np.ones(512), np.ones(512), device=device)
    assert usage()[0] == 0
    assert result.flags.owndata


def test_numpy_operands_are_used_in_place_on_the_cpu():
    a = np.ones((64, 64))
    fk.empty_cache("cpu")
    fk.add(a.T, a[::-1], device="cpu")
    fk.max(a[::2], axis=0, device="cpu")
    assert fk.memory_info("cpu").cached == 0


def test_exported_blocks_do_not_pile_up(device, usage):
    for _ in range(600):
        block(KIB, device).__dlpack__()
    used, cached = usage()
    assert used == 0
    assert cached < 300 * KIB


@pytest.mark.parametrize(
    "call",
    [
        lambda x, out: fk.add(x.T, x[::-1, ::-1], out=out),
        lambda x, out: fk.multiply(x[0], x[:, :1], out=out.T),
        lambda x, out: fk.negative(x[::2, 1::2], out=out[1::2, ::-2]),
        lambda x, out: fk.add(out, x, out=out),
        lambda x, out: fk.sum(x[::-1, ::2], axis=1, out=out[:, 0]),
        lambda x, out: fk.max(x.T[:, ::4], axis=1, out=out[0]),
    ],
    ids=["transposed", "broadcast", "stepped", "in place", "rows", "columns"],
)
def test_strided_and_broadcast_inputs_are_read_in_place(device, usage, call):
    x = fk.ones((128, 128), np.float32, device=device)
    out = fk.zeros((128, 128), np.float32, device=device)
    call(x, out)
    # A temporary would have been left in the cache.
    assert usage() == (x.nbytes + out.nbytes, 0)


def test_an_input_of_another_dtype_is_converted_as_it_is_read(device, usage):
    x, y = fk.ones((64, 64), np.int8, device=device), fk.ones(64, device=device)
    result = x.T + y
    assert usage() == (x.nbytes + y.nbytes + result.nbytes, 0)


def test_a_broadcast_numpy_array_is_not_expanded(device, usage):
    row = np.arange(512, dtype=np.float32)
    assert fk.max(np.broadcast_to(row, (2048, 512)), device=device) == 511
    assert usage()[1] < 64 * KIB


def test_a_transposed_matmul_operand_is_read_in_place(device, usage):
    a = fk.ones((64, 64), np.float32, device=device)
    product = a.T @ a
    assert usage() == (a.nbytes + product.nbytes, 0)


def test_an_absurd_request_is_a_memory_error(device, usage):
    with pytest.raises(MemoryError, match=rf"{device}.*{1 << 60} bytes"):
        block(1 << 60, device)
    assert usage() == (0, 0)
    assert fk.sum(fk.ones(3, device=device)).item() == 3


def test_a_size_that_overflows_is_a_value_error(device, usage):
    with pytest.raises(ValueError, match=r"too (big|large)"):
        fk.empty((1 << 31, 1 << 31), device=device)
    assert usage() == (0, 0)


def test_the_cache_does_not_outgrow_its_bound(device):
    result = run_python(
        """
        import ferrokern as fk

        most = 0
        for step in range(48):
            fk.empty((4 << 20) + 4096 * step, "uint8")
            most = max(most, fk.memory_info().cached)
        print(most, fk.memory_info().limit)
        """,
        FERROKERN_DEVICE=device,
        FERROKERN_MEMORY_LIMIT=None,
    )
    most, limit = result.stdout.split()
    assert 60 * MIB < int(most) < 70 * MIB
    assert limit == "None"


def test_the_limit(device):
    result = run_python(
        """
        import ferrokern as fk

        def books():
            info = fk.memory_info()
            assert info.used + info.cached <= info.limit == 1 << 20
            return info.used >> 10, info.cached >> 10

        everything = fk.empty(1 << 20, "uint8")
        try:
            fk.empty(1, "uint8")
        except MemoryError as error:
            print(error)
        assert books() == (1024, 0)

        other = "sim" if everything.device == "cpu" else "cpu"
        assert fk.empty(1 << 20, "uint8", device=other).nbytes == 1 << 20

        del everything
        assert books() == (0, 1024)
        half = fk.empty(1 << 19, "uint8")
        assert books() == (512, 0), "the cache makes room"

        half.__dlpack__()
        del half
        assert fk.empty(1 << 20, "uint8").nbytes == 1 << 20, "so does memory that was exported"
        """,
        FERROKERN_DEVICE=device,
        FERROKERN_MEMORY_LIMIT=MIB,
    )
    assert f"out of memory on {device}" in result.stdout
    assert f"FERROKERN_MEMORY_LIMIT is {MIB}" in result.stdout


# Gives each call a little more room than the last time, until it works.
STARVE = """
import json
import re

import ferrokern as fk
import numpy as np

host = (np.arange(1024, dtype=np.float32) % 7).reshape(32, 32)
x, small = fk.asarray(host), fk.asarray(host, np.int16)
long, halves = fk.ones((2, 1 << 16), np.float32), fk.ones((2, 9, 4099), np.float16)
unaligned = np.zeros(host.nbytes + 1, np.uint8)[1:].view(np.float32).reshape(32, 32)

def fresh(shape=(32, 32), dtype=np.float32):
    return lambda: fk.asarray((np.arange(np.prod(shape)) % 5).reshape(shape), dtype)

CASES = {
    "new result": (fresh(), lambda out: fk.add(out, x)),
    "copy": (fresh(), lambda out: out.T.reshape(-1)),
    "upload": (fresh(), lambda out: fk.asarray(host.T, np.float64)),
    "export": (fresh(), lambda out: out[::-1].__dlpack__()),
    "overlap": (fresh(), lambda out: fk.add(out[::-1], host, out=out)),
    "assignment": (fresh(), lambda out: out.__setitem__(..., out.T)),
    "cast": (fresh(dtype=np.float64), lambda out: fk.add(x, x, out=out)),
    "misaligned": (fresh(), lambda out: fk.add(unaligned, x, out=out)),
    "reduction": (fresh(), lambda out: fk.sum(out, axis=0, out=out[0])),
    "matmul": (fresh(), lambda out: fk.matmul(small, out, out=out)),
    "NumPy": (lambda: np.ones((32, 64))[:, ::2], lambda out: fk.add(host, host.T, out=out)),
    "split K": (fresh((2, 9, 9)), lambda out: fk.matmul(halves, halves[0].T, out=out)),
}
if x.device != "cpu":
    CASES["split reduction"] = (fresh((2,)), lambda out: fk.sum(long, axis=1, out=out))

def used():
    fk.empty_cache()
    return fk.memory_info().used

refusals = {}
for name, (make_out, call) in CASES.items():
    expected, out = make_out(), make_out()
    call(expected)
    untouched, before, room = np.array(out), used(), 0
    refusals[name] = 0
    while True:
        filler = fk.empty(fk.memory_info().limit - used() - room, np.uint8)
        try:
            call(out)
            break
        except MemoryError as error:
            wanted = int(re.search(r"allocate (\\d+) bytes", str(error))[1])
        finally:
            del filler
        assert used() == before, f"{name} leaked with {room} bytes of room"
        assert np.array_equal(np.asarray(out), untouched), f"{name} wrote with {room} bytes of room"
        refusals[name] += 1
        room += 512 * max(1, wanted // 2048)
    assert used() == before, name
    assert np.array_equal(np.asarray(out), np.asarray(expected)), name
print(json.dumps(refusals))
"""


def test_each_allocation_fails_in_turn(device):
    result = run_python(STARVE, FERROKERN_DEVICE=device, FERROKERN_MEMORY_LIMIT=8 * MIB)
    refusals = json.loads(result.stdout)
    assert min(refusals.values()) > 0, refusals


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
class TestWhileWorkIsQueued:
    def test_the_same_stream_has_a_block_again_at_once(self, device, usage):
        for lap in laps():
            with lap.stalled(DEFAULT_STREAM):
                for _ in range(10):
                    fk.ones(512, device=device)
            assert usage() == (0, 4 * KIB)

    def test_another_stream_has_it_when_the_work_is_done(self, device, usage):
        first, second = fk.Stream(device), fk.Stream(device)
        for lap in laps():
            fk.empty_cache(device)
            with lap.stalled(first.handle):
                with first:
                    fk.ones(512, device=device)
                with second:
                    early = fk.empty(512, device=device)
            assert lap.is_rehearsal or usage() == (4 * KIB, 4 * KIB)
            with second:
                late = fk.empty(512, device=device)
            assert usage() == (8 * KIB, 0)
            del early, late
