"""`fk.Stream`, asynchronous launches, and the order of work between streams."""

import contextlib
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ferrokern as fk
from support.races import DEFAULT_STREAM, SIZE, distinct, filled, laps


def test_a_stream_knows_its_device(device):
    assert fk.Stream(device).device == fk.ones(1, device=device).device


def test_a_stream_is_on_the_default_device_unless_told(monkeypatch):
    monkeypatch.setenv("FERROKERN_DEVICE", "sim")
    assert fk.Stream().device == "sim"


def test_work_passes_through_nested_streams(device):
    x, stream = fk.ones(1000, device=device), fk.Stream(device)
    with stream as entered:
        y = x * 2
        with fk.Stream(device), stream:
            y += x
    assert entered is stream
    assert fk.sum(y).item() == 3000
    stream.synchronize()
    assert stream.is_idle() is True


def test_a_stream_leaves_other_devices_alone(device):
    other = "sim" if device == "cpu" else "cpu"
    with fk.Stream(device):
        y = fk.ones(3, device=other) + 1
    assert (y.device, y.tolist()) == (other, [2, 2, 2])


def test_a_stream_does_not_swallow_exceptions(device):
    with pytest.raises(KeyError), fk.Stream(device):
        raise KeyError


@pytest.mark.parametrize("host", ["cpu", "sim"])
def test_work_on_the_host_is_done_at_once(host):
    x = fk.zeros(1 << 16, device=host)
    memory = np.from_dlpack(x)
    with fk.Stream(host) as stream:
        stream.wait_for(fk.Stream(host))
        x += 1
        assert stream.is_idle()
        assert memory.all()


def test_waiting_for_something_that_is_no_stream(device):
    with pytest.raises(TypeError, match="Stream"):
        fk.Stream(device).wait_for(0)


def test_a_stream_cannot_be_pickled(device):
    with pytest.raises(TypeError, match="Stream"):
        pickle.dumps(fk.Stream(device))


@pytest.mark.gpu
class TestOnAGpu:
    def test_each_stream_has_a_handle_of_its_own(self):
        streams = [fk.Stream("cuda") for _ in range(3)]
        handles = {stream.handle for stream in streams}
        assert len(handles) == 3
        assert min(handles) > 2

    def test_nothing_on_device_arrays_waits(self):
        for lap in laps():
            x = filled(1)
            with lap.stalled(DEFAULT_STREAM):
                square = (x * lap.value).reshape(256, 256)
                square[...] = square.T
                product = square @ fk.ones((256, 256), np.float16, device="cuda")
                total = fk.sum(product.astype(np.float64)[::-1].copy())
                del square, product
            assert total.item() == lap.value * 256 * SIZE

    @pytest.mark.parametrize(
        "wait",
        [fk.Stream.synchronize, lambda _: fk.synchronize("cuda"), lambda _: fk.synchronize()],
        ids=["stream", "device", "every device"],
    )
    def test_synchronize_waits(self, wait):
        stream = fk.Stream("cuda")
        for lap in laps():
            with lap.stalled(stream.handle, host_waits=True):
                assert lap.is_rehearsal or not stream.is_idle()
                wait(stream)
                assert stream.is_idle()

    def test_wait_for_holds_back_the_stream_and_not_the_host(self):
        first, second = fk.Stream("cuda"), fk.Stream("cuda")
        for lap in laps():
            with lap.stalled(first.handle):
                second.wait_for(first)
                second.wait_for(second)
            with lap.stalled(first.handle, host_waits=True):
                second.wait_for(first)
                second.synchronize()
                assert first.is_idle()

    def test_with_chooses_the_stream_for_one_thread_and_one_block(self):
        outer, inner = fk.Stream("cuda"), fk.Stream("cuda")
        with ThreadPoolExecutor(1) as pool:
            for lap in laps():
                x = filled(0)
                # Whichever stream reads x is busy until the slow kernel ends.
                with lap.stalled(DEFAULT_STREAM):
                    x += 1
                    with pytest.raises(KeyError), inner:
                        raise KeyError
                    fk.negative(x)
                    with outer:
                        with inner:
                            pass
                        pool.submit(fk.negative, x).result()
                        assert outer.is_idle()
                        fk.negative(x)
                    assert inner.is_idle()
                    assert lap.is_rehearsal or not outer.is_idle()


@pytest.fixture(params=["side, side", "side, default", "default, side"])
def streams(request):
    """Two streams, of which the first is to be stalled."""
    default = contextlib.nullcontext()
    default.handle = DEFAULT_STREAM
    return [fk.Stream("cuda") if name == "side" else default for name in request.param.split(", ")]


@pytest.mark.gpu
class TestRaces:
    def test_reads_follow_a_write(self, streams):
        slow, fast = streams
        ones = fk.ones(256, np.float32, device="cuda")
        for lap in laps():
            # A stall for each, or the first wait would cover for the others.
            for read, factor in (fk.abs, 1), (fk.max, 1), (lambda x: x[:256] @ ones, 256):
                x = filled(0)
                with lap.stalled(slow.handle):
                    with slow:
                        x += lap.value
                    with fast:
                        result = read(x)
                assert distinct(result.reshape(-1)) == {factor * lap.value}

    def test_a_write_follows_a_read(self, streams):
        slow, fast = streams
        for lap in laps():
            x = filled(lap.value)
            with lap.stalled(slow.handle):
                with slow:
                    result = x + 1
                with fast:
                    x[::-1] = -1
            assert (distinct(result), distinct(x)) == ({lap.value + 1}, {-1})

    def test_a_write_follows_a_write(self, streams):
        slow, fast = streams
        for lap in laps():
            x = filled(0)
            with lap.stalled(slow.handle):
                with slow:
                    x[...] = -1
                with fast:
                    x[...] = lap.value
            assert distinct(x) == {lap.value}

    def test_a_download_follows_a_write(self, streams):
        slow, fast = streams
        for lap in laps():
            x = filled(0)
            with lap.stalled(slow.handle, host_waits=True):
                with slow:
                    x += lap.value
                with fast:
                    assert distinct(x.numpy()) == {lap.value}

    def test_an_upload_follows_a_read(self, streams):
        slow, fast = streams
        for lap in laps():
            x = filled(lap.value)
            with lap.stalled(slow.handle, host_waits=True):
                with slow:
                    result = x + 1
                with fast:
                    x[...] = np.zeros(SIZE, np.float32)
            assert distinct(result) == {lap.value + 1}

    def test_an_input_is_freed_while_its_kernel_is_queued(self, streams):
        slow, fast = streams
        for lap in laps():
            with fast:
                x = filled(lap.value)
            with lap.stalled(slow.handle):
                with slow:
                    result = x + 1
                del x
                with fast:
                    litter = [filled(-1) for _ in range(8)]
            del litter
            assert distinct(result) == {lap.value + 1}

    def test_an_output_is_freed_while_its_kernel_is_queued(self, streams):
        slow, fast = streams
        for lap in laps():
            with lap.stalled(slow.handle):
                with slow:
                    filled(-1)
                with fast:
                    fresh = [filled(lap.value) for _ in range(8)]
            assert all(distinct(x) == {lap.value} for x in fresh)

    def test_a_recycled_block_carries_its_queued_work_to_a_third_stream(self):
        slow, fast = fk.Stream("cuda"), fk.Stream("cuda")
        for lap in laps():
            x = filled(lap.value)
            with lap.stalled(slow.handle):
                with slow:
                    result = x + 1
                    del x
                    recycled = [fk.empty(SIZE, np.float32, device="cuda") for _ in range(4)]
                with fast:
                    for array in recycled:
                        array[...] = -1
            assert distinct(result) == {lap.value + 1}

    def test_a_write_follows_the_slowest_of_many_readers(self):
        slow, *others = [fk.Stream("cuda") for _ in range(24)]
        for lap in laps():
            x, results = filled(lap.value), [filled(0) for _ in range(24)]
            with lap.stalled(slow.handle):
                for stream, result in zip([slow, *others], results, strict=True):
                    with stream:
                        fk.add(x, 1, out=result)
                x[...] = -1
            assert all(distinct(result) == {lap.value + 1} for result in results)

    def test_a_stream_is_dropped_with_work_queued(self):
        for lap in laps():
            x, stream = filled(0), fk.Stream("cuda")
            with lap.stalled(stream.handle):
                with stream:
                    x += lap.value
                del stream
                result = x + 1
            assert distinct(result) == {lap.value + 1}

    def test_moving_to_another_device_follows_a_write(self):
        slow = fk.Stream("cuda")
        for lap in laps():
            x = filled(0)
            with lap.stalled(slow.handle, host_waits=True):
                with slow:
                    x += lap.value
                assert distinct(fk.asarray(x, device="sim")) == {lap.value}

    def test_empty_cache_waits_before_it_frees(self):
        slow = fk.Stream("cuda")
        for lap in laps():
            x = filled(lap.value)
            with lap.stalled(slow.handle, host_waits=True):
                with slow:
                    result = x + 1
                del x
                fk.empty_cache("cuda")
                assert slow.is_idle()
            assert distinct(result) == {lap.value + 1}
