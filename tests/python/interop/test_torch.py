"""PyTorch tensors as operands, results and views, on the CPU and on a GPU."""

import weakref

import numpy as np
import pytest
import torch

import ferrokern as fk
from support.dtypes import DTYPES
from support.races import DEFAULT_STREAM, SIZE, collector_paused, distinct, filled, laps

NAMES = [dtype.name for dtype in DTYPES]

VIEWS = {
    "offset": lambda t: t[1:, 1:],
    "stepped": lambda t: t[::2, 1::3],
    "transposed": lambda t: t.T,
    "0-d": lambda t: t[2, 3, ...],
    "empty": lambda t: t[2:2],
}
every_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


def grid(place):
    return torch.arange(24.0, device=place).reshape(4, 6)


def assert_same(found, expected):
    assert type(found) is torch.Tensor
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


class TestOperands:
    @pytest.mark.parametrize("name", NAMES)
    def test_every_dtype(self, place, name):
        t = torch.tensor([0, 1, 1]).to(getattr(torch, name)).to(place)
        result = fk.maximum(t, t[:, None])
        assert (result.dtype, result.device) == (t.dtype, t.device)
        assert result.tolist() == [[0, 1, 1], [1, 1, 1], [1, 1, 1]]

    def test_every_family_of_operation(self, place):
        t = grid(place)
        assert_same(fk.subtract(1, t), 1 - t)
        assert_same(fk.square(t), t * t)
        assert_same(fk.sum(t), t.sum())
        assert_same(fk.argmax(t, axis=0, keepdims=True), t.argmax(0, keepdim=True))
        assert_same(fk.matmul(t, t.T), (t[:, None] * t).sum(2))

    def test_promotion_is_numpys(self, place):
        t = grid(place)
        assert_same(fk.add(t.int(), t), 2 * t.double())

    @every_view
    def test_views_as_inputs(self, place, view):
        t = view(grid(place))
        assert_same(fk.add(t, t), t + t)
        assert_same(fk.sum(t), t.sum())

    @every_view
    def test_views_as_out(self, place, view):
        t, expected = grid(place), grid(place)
        out = view(t)
        assert fk.add(out, 100, out=out) is out
        view(expected).add_(100)
        assert_same(t, expected)

    def test_out_may_overlap_an_input(self, place):
        t = torch.arange(100_000.0, device=place)
        expected = t[:-1] + 0.5
        fk.add(t[:-1], 0.5, out=t[1:])
        assert_same(t[1:], expected)

    @pytest.mark.parametrize("tensor_is", ["input", "out"])
    def test_a_tensor_may_overlap_the_array_that_it_views(self, place, tensor_is):
        array = fk.asarray(np.arange(100_000.0), device=place, copy=True)
        t = torch.from_dlpack(array)
        expected = t[:-1] + 0.5
        source, out = (t, array) if tensor_is == "input" else (array, t)
        fk.add(source[:-1], 0.5, out=out[1:])
        assert_same(t[1:], expected)

    def test_an_expanded_tensor_is_an_input_but_not_an_out(self, place):
        t = grid(place)[0].expand(4, 6)
        assert_same(fk.sum(t, axis=0), t.sum(0))
        with pytest.raises(ValueError, match="`out` overlaps itself"):
            fk.add(grid(place), 1, out=t)

    def test_a_misaligned_tensor(self):
        t = torch.frombuffer(bytearray(25), dtype=torch.float64, offset=1)
        fk.add(t, np.arange(3.0), out=t)
        assert fk.multiply(t, 2).tolist() == [0, 2, 4]

    def test_the_first_operand_that_is_not_numpys_decides(self, place):
        t = grid(place)
        host = t.cpu().numpy()
        x = fk.asarray(host, device=place)
        assert_same(fk.add(host, t), 2 * t)
        assert_same(fk.add(t, x), 2 * t)
        assert isinstance(fk.add(x, t), fk.Array)
        assert (x + t).tolist() == (2 * t).tolist()

    def test_out_may_be_of_another_kind(self, place):
        t, host = grid(place), np.zeros((4, 6), np.float32)
        assert fk.negative(t, out=host) is host
        assert fk.multiply(host, 2, out=t) is t
        assert_same(t, -2 * grid(place))

    def test_results_come_from_torchs_allocator(self, place):
        t = grid(place)
        with collector_paused():
            before = fk.memory_info(place).used
            result = fk.add(t, t)
            assert fk.memory_info(place).used == before
        assert result.untyped_storage().resizable()

    def test_torchs_defaults_do_not_reach_the_result(self, place):
        t = grid(place)
        with torch.device("meta"):
            result = fk.add(t, t)
        assert_same(result, t + t)

    def test_a_cpu_tensor_goes_to_any_device_and_back(self, device):
        t = grid("cpu").T
        assert_same(fk.add(t, t, device=device), t + t)
        out = torch.zeros(4, 6).T
        assert fk.negative(t, out=out, device=device) is out
        assert_same(out, -t)

    def test_a_cpu_tensor_stays_there_whatever_the_default(self, monkeypatch):
        monkeypatch.setenv("FERROKERN_DEVICE", "cuda:200")
        assert_same(fk.negative(grid("cpu")), -grid("cpu"))

    def test_two_devices_are_both_named(self, place):
        with pytest.raises(ValueError, match=rf"{place}.*sim|sim.*{place}"):
            fk.add(grid(place), fk.ones(6, device="sim"))

    @pytest.mark.gpu
    def test_tensors_on_two_devices(self):
        with pytest.raises(ValueError, match=r"cuda:0.*cpu|cpu.*cuda:0"):
            fk.add(grid("cuda"), grid("cpu"))
        with pytest.raises(ValueError, match=r"cuda:0.*cpu|cpu.*cuda:0"):
            fk.negative(grid("cuda"), device="cpu")

    @pytest.mark.gpu
    def test_a_pinned_tensor_is_on_the_cpu(self):
        t = grid("cpu").pin_memory()
        assert fk.asarray(t).device == "cpu"
        assert_same(fk.negative(t, device="cuda"), -t)

    def test_operands_are_released(self, place):
        t = grid(place)
        watch = weakref.ref(t)
        fk.add(t, t, out=t)
        with pytest.raises(ValueError, match="broadcast"):
            fk.add(t, np.ones(5))
        del t
        fk.synchronize(place)
        assert watch() is None


class TestSpecialTensors:
    @pytest.mark.parametrize(
        "use",
        [
            fk.asarray,
            fk.from_dlpack,
            fk.sum,
            lambda t: fk.add(1, t),
            lambda t: fk.add(1, t * 2),
            lambda t: fk.matmul(t.detach(), t.T),
            lambda t: fk.negative(t.detach(), out=t),
            lambda t: fk.asarray(t.detach()) + t,
            lambda t: fk.asarray(t.detach()).__setitem__(..., t),
            lambda t: fk.exp(torch.nn.Parameter(t.detach())),
        ],
        ids=[
            "asarray",
            "from_dlpack",
            "sum",
            "add",
            "derived",
            "matmul",
            "out",
            "operator",
            "assignment",
            "parameter",
        ],
    )
    def test_gradients_are_never_dropped_silently(self, place, use):
        t = grid(place).requires_grad_()
        with pytest.raises(TypeError, match="detach"):
            use(t)
        assert_same(t.detach(), grid(place))

    def test_autograd_learns_that_a_saved_tensor_was_overwritten(self, place):
        saved = grid(place)
        loss = (grid(place).requires_grad_() * saved).sum()
        fk.add(saved, 1, out=saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()

    def test_a_frozen_parameter_is_an_ordinary_tensor(self, place):
        parameter = torch.nn.Parameter(grid(place), requires_grad=False)
        assert_same(fk.negative(parameter), -grid(place))

    def test_inference_mode(self, place):
        with torch.inference_mode():
            t = grid(place)
            assert_same(fk.add(t, t, out=t), 2 * grid(place))

    def test_a_lazily_negated_tensor_keeps_its_sign(self, place):
        t = torch.complex(grid(place), grid(place)).conj().imag
        assert t.is_neg()
        assert_same(fk.add(t, 1), 1 - grid(place))
        assert fk.asarray(t, copy=True).tolist() == t.tolist()

    def test_a_lazily_negated_tensor_is_never_written_or_viewed(self, place):
        t = torch.complex(grid(place), grid(place)).conj().imag
        with pytest.raises(ValueError, match=r"out\.resolve_neg"):
            fk.add(grid(place), 1, out=t)
        with pytest.raises(ValueError, match=r"data\.resolve_neg"):
            fk.asarray(t)
        assert_same(t.resolve_neg(), -grid(place))

    @pytest.mark.filterwarnings("ignore:Sparse")
    @pytest.mark.parametrize("sparsify", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr])
    def test_a_sparse_tensor(self, place, sparsify):
        with pytest.raises(TypeError, match="sparse"):
            fk.add(sparsify(grid("cpu")).to(place), 1)

    @pytest.mark.parametrize("dtype", [torch.float8_e4m3fnuz, torch.float8_e5m2fnuz])
    def test_an_unsupported_dtype(self, place, dtype):
        with pytest.raises(TypeError, match=f"`b` has the unsupported dtype {str(dtype)[6:]};"):
            fk.add(1, torch.empty(3, dtype=dtype, device=place))

    def test_a_tensor_without_memory(self):
        with pytest.raises(TypeError, match="meta"):
            fk.add(torch.empty(3, device="meta"), 1)


class TestViews:
    @pytest.mark.parametrize("name", NAMES)
    def test_every_dtype_goes_both_ways(self, place, name):
        t = torch.tensor([0, 1, 1]).to(getattr(torch, name)).to(place)
        x = fk.asarray(t)
        assert (x.dtype.name, x.tolist()) == (name, [0, 1, 1])
        back = torch.from_dlpack(x)
        assert (back.dtype, back.device, back.data_ptr()) == (t.dtype, t.device, t.data_ptr())

    @every_view
    @pytest.mark.parametrize("take", [fk.asarray, fk.from_dlpack])
    def test_writes_reach_the_tensor(self, place, view, take):
        t, expected = grid(place), grid(place)
        x = take(view(t))
        assert x.shape == view(t).shape
        x += 100
        view(expected).add_(100)
        assert_same(t, expected)

    @every_view
    @pytest.mark.parametrize("max_version", [None, (1, 0)])
    def test_writes_reach_the_array(self, device, view, max_version):
        x, expected = fk.asarray(grid("cpu").numpy(), device=device), grid("cpu")
        torch.from_dlpack(view(x).__dlpack__(max_version=max_version)).add_(100)
        view(expected).add_(100)
        assert x.tolist() == expected.tolist()

    def test_a_reversed_array_does_not_abort_torch(self, device):
        x = fk.asarray([[1, 2], [3, 4]], device=device)
        assert torch.from_dlpack(x[::-1, ::-1]).tolist() == [[4, 3], [2, 1]]
        assert torch.from_dlpack(x[:1][::-1]).tolist() == [[1, 2]]
        assert torch.from_dlpack(x[:0, ::-1]).shape == (0, 2)

    @pytest.mark.parametrize("change", [{"copy": True}, {"dtype": np.float64}, {"device": "sim"}])
    def test_a_change_makes_a_copy(self, place, change):
        t = grid(place)
        x = fk.asarray(t, **change)
        x += 1
        assert_same(t, grid(place))
        assert x.tolist() == (t + 1).tolist()

    def test_a_view_keeps_the_memory_and_then_releases_it(self, place):
        t = grid(place)
        watch = weakref.ref(t.untyped_storage())
        view = fk.asarray(t)[1]
        del t
        assert watch() is not None
        assert view.tolist() == [6, 7, 8, 9, 10, 11]
        del view
        fk.synchronize(place)
        assert watch() is None

    def test_a_tensor_keeps_an_arrays_memory_and_then_releases_it(self, device):
        with collector_paused():
            fk.empty_cache(device)
            before = fk.memory_info(device).used
            t = torch.from_dlpack(fk.full(512, 7.0, device=device))
            fk.full(512, -1.0, device=device)
            assert (distinct(t), fk.memory_info(device).used) == ({7}, before + 4096)
            del t
            assert fk.memory_info(device).used == before


def tensor(value):
    return torch.full((SIZE,), float(value), device="cuda")


@pytest.mark.gpu
class TestRaces:
    def test_work_runs_on_torchs_current_stream(self):
        side = torch.cuda.Stream()
        for lap in laps():
            t = tensor(0)
            with lap.stalled(side.cuda_stream), torch.cuda.stream(side):
                t.fill_(lap.value)
                result = fk.add(t, 1) * 2
                t.fill_(-1)
            assert distinct(result) == {2 * (lap.value + 1)}

    def test_temporaries_are_on_that_stream_too(self):
        side = torch.cuda.Stream()
        for lap in laps():
            t = tensor(0)
            with lap.stalled(side.cuda_stream), torch.cuda.stream(side):
                t.fill_(lap.value)
                total = fk.sum(t)
                product = fk.matmul(t, torch.ones_like(t, dtype=torch.float64))
            assert total.item() == product.item() == SIZE * lap.value

    def test_a_tensor_follows_an_array_from_another_stream(self):
        ours, theirs = fk.Stream("cuda"), torch.cuda.Stream()
        for lap in laps():
            x, t = filled(0), tensor(1)
            with lap.stalled(ours.handle):
                with ours:
                    x += lap.value
                with torch.cuda.stream(theirs):
                    result = fk.multiply(t, x)
            assert distinct(result) == {lap.value}

    def test_an_array_follows_a_tensor_from_another_stream(self):
        ours, theirs = fk.Stream("cuda"), torch.cuda.Stream()
        for lap in laps():
            x, t = filled(1), tensor(0)
            with lap.stalled(theirs.cuda_stream), torch.cuda.stream(theirs), ours:
                t.fill_(lap.value)
                result = fk.multiply(x, t)
            assert distinct(result) == {lap.value}

    def test_a_view_follows_torchs_later_writes(self):
        theirs = torch.cuda.Stream()
        for lap in laps():
            with torch.cuda.stream(theirs):
                t = tensor(0)
                x = fk.asarray(t)
            with lap.stalled(theirs.cuda_stream):
                with torch.cuda.stream(theirs):
                    t.fill_(lap.value)
                result = x + 1
            assert distinct(result) == {lap.value + 1}

    def test_torch_follows_a_write_through_a_view(self):
        ours = fk.Stream("cuda")
        for lap in laps():
            t = tensor(0)
            x = fk.asarray(t)
            with lap.stalled(ours.handle):
                with ours:
                    x += lap.value
                result = t + 1
            assert distinct(result) == {lap.value + 1}

    def test_torch_does_not_overwrite_what_a_view_has_yet_to_read(self):
        ours = fk.Stream("cuda")
        for lap in laps():
            t = tensor(lap.value)
            x = fk.asarray(t)
            with lap.stalled(ours.handle):
                with ours:
                    result = x + 1
                t.fill_(-1)
            assert distinct(result) == {lap.value + 1}

    def test_an_operand_from_another_stream_is_freed_after_the_call(self):
        home = torch.cuda.Stream()
        for current in torch.cuda.default_stream(), torch.cuda.Stream():
            for lap in laps():
                with torch.cuda.stream(home):
                    t = tensor(lap.value)
                with lap.stalled(current.cuda_stream):
                    with torch.cuda.stream(current):
                        result = fk.add(t, 1)
                    del t
                    with torch.cuda.stream(home):
                        litter = [tensor(-1) for _ in range(4)]
                del litter
                assert distinct(result) == {lap.value + 1}

    def test_a_tensor_is_freed_while_work_on_it_is_queued(self):
        ours, home, other = fk.Stream("cuda"), torch.cuda.Stream(), torch.cuda.Stream()
        for lap in laps():
            with torch.cuda.stream(home):
                t = tensor(lap.value)
            with lap.stalled(ours.handle):
                # Torch hands the block straight back to `home`, which the view knows nothing of.
                with torch.cuda.stream(other), ours:
                    result = fk.asarray(t) + 1
                del t
                with torch.cuda.stream(home):
                    litter = [tensor(-1) for _ in range(4)]
            del litter
            assert distinct(result) == {lap.value + 1}

    @pytest.mark.parametrize("is_default", [False, True])
    @pytest.mark.parametrize("step", [1, -1], ids=["view", "copy"])
    def test_an_export_makes_the_consumers_stream_wait(self, is_default, step):
        ours = fk.Stream("cuda")
        theirs = torch.cuda.default_stream() if is_default else torch.cuda.Stream()
        for lap in laps():
            x = filled(0)
            with lap.stalled(ours.handle):
                with ours:
                    x += lap.value
                with torch.cuda.stream(theirs):
                    result = torch.from_dlpack(x[::step]) + 1
            assert distinct(result) == {lap.value + 1}

    def test_an_export_waits_for_queued_reads_too(self):
        theirs = torch.cuda.Stream()
        for lap in laps():
            x = filled(lap.value)
            with lap.stalled(DEFAULT_STREAM):
                result = x + 1
                with torch.cuda.stream(theirs):
                    torch.from_dlpack(x).fill_(-1)
            assert distinct(result) == {lap.value + 1}

    def test_an_export_without_ordering_loses_the_race(self):
        """Shows that the other races can fail. Streams may share a hardware queue, so try a few."""
        ours, theirs = fk.Stream("cuda"), [torch.cuda.Stream() for _ in range(4)]
        for lap in laps():
            x, results = filled(0), []
            with lap.stalled(ours.handle):
                with ours:
                    x += lap.value
                t = torch.from_dlpack(x.__dlpack__(stream=-1))
                for stream in theirs:
                    with torch.cuda.stream(stream):
                        results.append(t + 1)
        assert {1} in map(distinct, results)

    def test_an_exported_array_is_freed_while_torch_still_reads_it(self):
        theirs = torch.cuda.Stream()
        for lap in laps():
            x = filled(lap.value)
            with lap.stalled(theirs.cuda_stream):
                with torch.cuda.stream(theirs):
                    result = torch.from_dlpack(x) + 1
                del x
                litter = [filled(-1) for _ in range(8)]
            del litter
            assert distinct(result) == {lap.value + 1}

    def test_a_copy_to_the_host_follows_torchs_stream(self):
        side = torch.cuda.Stream()
        for lap in laps():
            t = tensor(0)
            with lap.stalled(side.cuda_stream, host_waits=True), torch.cuda.stream(side):
                t.fill_(lap.value)
                assert distinct(fk.asarray(t, device="cpu")) == {lap.value}

    def test_pinned_memory_may_be_changed_after_the_call(self):
        pinned = torch.empty(SIZE).pin_memory().numpy()
        for lap in laps():
            pinned[:] = lap.value
            with lap.stalled(DEFAULT_STREAM, host_waits=True):
                x = fk.asarray(pinned, device="cuda")
                pinned[:] = -1
            assert distinct(x) == {lap.value}
