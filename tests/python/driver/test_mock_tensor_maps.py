"""The tensor maps that a launch encodes, seen through a mock of the driver."""

import json
import textwrap

import pytest

from support.kernels import KERNELS

PRELUDE = f"""
import json

kernels = fk.load({str(KERNELS / "tensor_maps.rs")!r})

def address(array):
    return array.__cuda_array_interface__["data"][0]

def show(*values):
    print(json.dumps(values))
"""


@pytest.fixture
def run(simulate):
    def run(code, **env):
        return [json.loads(line) for line in simulate(PRELUDE + textwrap.dedent(code), **env)]

    return run


def test_each_rank_and_size_is_encoded_with_the_contiguous_axis_first(run):
    found = run(
        """
        for dtype, shape in zip(["u1", "f2", "f4", "f8"], [(7,), (5, 7), (3, 5, 7), (2, 3, 5, 7)]):
            x, out = fk.empty((*shape, 48), dtype), fk.empty((*shape, 48), dtype)
            maps = tensor_maps_of(lambda: kernels.copy(x, out, grid=1))
            assert [it.pop("address") for it in maps] == [address(x), address(out)]
            assert maps[0] == maps[1]
            show(maps[0])
        """
    )
    expected = [
        (0, [48, 7], [48], [32, 2]),
        (1, [48, 7, 5], [96, 672], [16, 2, 2]),
        (7, [48, 7, 5, 3], [192, 1344, 6720], [8, 2, 2, 2]),
        (4, [48, 7, 5, 3, 2], [384, 2688, 13440, 40320], [4, 2, 2, 2, 2]),
    ]
    for (encoded,), (dtype, lengths, strides, box) in zip(found, expected, strict=True):
        fixed = {"swizzle": 0, "promotion": 2, "fill": 0, "steps": [1] * len(box)}
        assert (
            encoded == {"type": dtype, "lengths": lengths, "strides": strides, "box": box} | fixed
        )


def test_the_box_follows_from_the_instance_and_may_be_clamped(run):
    found = run(
        """
        x, tile = fk.empty((5, 8), "u2"), fk.empty(8, "u2")
        calls = [lambda w=w: kernels.dump(x, [0, 0], tile, WIDTH=w) for w in (0, 32, 64, 128)]
        for rows in 5, 40, 0:
            calls.append(lambda n=rows: kernels.dump_clamped(fk.empty((2, n, 4), "u2"), tile))
        for call in calls:
            (encoded,) = tensor_maps_of(call)
            show(encoded["swizzle"], *encoded["box"])
        """
    )
    assert found[:4] == [[0, 64, 16], [1, 16, 16], [2, 32, 16], [3, 64, 16]]
    assert found[4:] == [[0, 8, 5, 1], [0, 8, 16, 1], [0, 8, 1, 1]]


def test_only_an_array_that_tma_cannot_address_is_copied(run):
    # The view, whether an input and an output are used in place, and the input's encoded strides.
    cases = [
        ("x[::2, 1:4, 4:12]", True, True, [64, 768]),
        ("np.transpose(x, (1, 0, 2))", True, True, [384, 64]),
        ("x[:, :, :5]", True, False, [64, 384]),
        ("x[:, :, 4::16]", True, False, [64, 384]),
        ("x[0, 0][None, None]", True, True, [64, 64]),
        ("x[:, :, 1:9]", False, False, [32, 192]),
        ("x[:, :, ::2]", False, False, [32, 192]),
        ("x[::-1]", False, False, [64, 384]),
        ("x.reshape(4, 16, 6)", False, False, [32, 512]),
        ("x.reshape(-1)[:258].reshape(1, 2, 129)", False, False, [640, 1280]),
        ("x[:, :0]", False, False, [16, 16]),
    ]
    found = run(
        f"""
        x, other = fk.empty((4, 6, 16), "f4"), fk.empty((4, 6, 16), "f4")
        for view in map(eval, {[view for view, *_ in cases]}):
            read, _ = tensor_maps_of(lambda: kernels.copy(view, other, grid=1))
            _, written = tensor_maps_of(lambda: kernels.copy(other, view, grid=1))
            assert read["lengths"] == written["lengths"]
            assert read["lengths"][::-1] == (list(view.shape) if view.size else [1, 1, 1])
            show(*(it["address"] == address(view) for it in (read, written)), read["strides"])
        """
    )
    assert found == [expected for _, *expected in cases]


def test_broadcast_and_host_arrays_are_copied(run):
    found = run(
        """
        row = fk.empty(8, "f4")
        for x in np.broadcast_to(row, (3, 8)), np.zeros((3, 7), "f4"):
            (encoded,) = tensor_maps_of(lambda: kernels.optional(x, None, grid=1))
            show(encoded["lengths"], encoded["strides"])

        x = np.arange(24, dtype="f4").reshape(3, 8)
        (encoded,) = tensor_maps_of(lambda: kernels.optional(x, None, grid=1))
        show(ctypes.string_at(encoded["address"], x.nbytes) == x.tobytes())
        """
    )
    assert found == [[[8, 3], [32]], [[7, 3], [32]], [True]]


def test_copies_on_the_device_are_queued_without_a_wait_and_recorded_in_a_graph(run):
    (launched, waits), (nodes, encodings) = run(
        """
        x, out = fk.empty((8, 5), "f4"), fk.empty((8, 5), "f4")
        os.environ["cuStreamSynchronize"] = os.environ["cuCtxSynchronize"] = "1"
        launched = kernels_of(lambda: kernels.optional(x, out, grid=1))
        show(launched, number("waits"))
        before = number("encodings")
        with fk.Graph() as graph:
            kernels.optional(x, out, grid=1)
        graph.replay(3)
        show(number("nodes"), number("encodings") - before)
        del os.environ["cuStreamSynchronize"], os.environ["cuCtxSynchronize"]
        """
    )
    assert (len(launched), launched.index("optional"), waits) == (4, 2, 0)
    assert (nodes, encodings) == (4, 2)


def test_the_kernel_gets_each_map_and_its_shape(run):
    found = run(
        """
        x, y = fk.empty((8, 4), "f4"), fk.empty((3, 12), "f4")

        def launch():
            kernels.optional(x, out, grid=1)

        def record():
            with fk.Graph():
                launch()

        for call, out in (launch, y), (record, y), (launch, None):
            for position in 0, 2:
                before = number("encodings")
                (stamp,) = set(parameter_of(call, "optional", position, 128))
                shape = np.frombuffer(parameter_of(call, "optional", position + 1, 12), "u4")
                show(stamp and stamp - before, *shape.tolist())
        """
    )
    x, y = [1, 1, 8, 4], [2, 1, 3, 12]
    assert found == [x, y, x, y, x, [0, 0, 0, 0]]


def test_another_stream_waits_for_an_output_but_not_for_an_input(run):
    found = run(
        """
        x, out = fk.empty((8, 4), "f4"), fk.empty((8, 4), "f4")
        kernels.optional(x, out, grid=1)
        with fk.Stream():
            for array in x, out:
                before = number("waits")
                kernels.optional(array, None, grid=1)
                show(number("waits") - before)
        """
    )
    assert found == [[0], [1]]


def test_a_panic_reaches_the_reader_of_an_output_that_was_copied(simulate):
    code = """
        x, y, out = fk.empty((1, 1, 8), "u2"), fk.empty((3, 8), "f4"), fk.empty(6, "i8")
        # The ticket follows the kernel's five launch parameters.
        driver().panic_in_kernel(b"describe", 5, 7)
        kernels.describe(x, y[:, :5], out)
        try:
            y.numpy()
        except fk.KernelPanic as panic:
            print(panic.line)
        """
    assert simulate(PRELUDE + textwrap.dedent(code)) == ["7"]


@pytest.mark.parametrize(
    ("env", "error"),
    [
        ({"ARCH": 80}, "needs sm_90"),
        ({"cuTensorMapEncodeTiled": 1}, "CudaError encoding a tensor map failed"),
    ],
)
def test_a_failure_is_an_error_and_launches_nothing(simulate, env, error):
    code = """
        report(lambda: kernels.optional(fk.empty((8, 4), "f4"), None, grid=1))
        print(number("launches"))
        """
    message, launches = simulate(PRELUDE + textwrap.dedent(code), **env)
    assert error in message
    assert launches == "0"
