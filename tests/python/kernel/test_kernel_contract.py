"""What a kernel's signature tells a caller, and how a call chooses an instance."""

import inspect
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import ferrokern as fk
from support.kernels import KERNELS, ramp, refused, zeros


@pytest.fixture(scope="module")
def kernels():
    return fk.load(KERNELS / "contract.rs")


class TestConstants:
    @pytest.mark.parametrize("shift", [1, 4, np.int8(4)])
    def test_a_keyword_chooses_the_instance(self, kernels, device, shift):
        out = zeros(6)
        kernels.shift(ramp(6), out, R=shift, device=device)
        assert out.tolist() == np.roll(ramp(6), -shift).tolist()

    @pytest.mark.parametrize("x", [ramp(6), [1.0] * 6], ids=["array", "list"])
    def test_one_that_is_not_settled_is_named(self, kernels, x):
        out = zeros(6)
        with refused(TypeError, "shift", "R", "1, 4", "keyword"):
            kernels.shift(x, out)
        assert not out.any()

    def test_only_those_that_are_open_are_named(self, kernels):
        out = np.zeros((1, 3), np.int64)
        with pytest.raises(TypeError, match=r"settle `STEP` \(one of -1, 1, 1000\) and `TWICE`"):
            kernels.fill(out)
        with pytest.raises(TypeError, match=r"settle `TWICE` \(one of false, true\), so"):
            kernels.fill(out, STEP=1)

    @pytest.mark.parametrize("step", [-1, 1, 1000])
    @pytest.mark.parametrize("twice", [False, True, np.True_])
    def test_the_arrays_settle_some_and_keywords_the_rest(self, kernels, device, step, twice):
        for out in np.zeros((1, 2), np.int32), np.zeros((2, 3), np.int64):
            kernels.fill(out, TWICE=twice, STEP=step, device=device)
            assert (out == step * (1 + int(twice))).all()

    def test_of_those_listed_together_one_settles_the_others(self, kernels, device):
        narrow, wide = np.zeros(1, np.int32), np.zeros(1, np.int64)
        kernels.listed_together(narrow, device=device)
        kernels.listed_together(wide, DEPTH=30, device=device)
        assert (narrow.item(), wide.item()) == (11, 33)
        with pytest.raises(TypeError, match=r"settle `WIDTH` \(one of 2, 3\) and `DEPTH`"):
            kernels.listed_together(wide)
        with refused(ValueError, "listed_together", "WIDTH=2", "DEPTH=30"):
            kernels.listed_together(wide, WIDTH=2, DEPTH=30)

    def test_a_list_settles_one(self, kernels, device):
        out = np.zeros(1, np.uint64)
        for count in 2, 3:
            kernels.count_weights([0.5] * count, out, device=device)
            assert out.item() == count

    def test_a_character(self, kernels, device):
        out = np.zeros(1, np.uint32)
        kernels.spell(out, LETTER="z", device=device)
        assert out.item() == ord("z")

    def test_one_that_is_given_must_agree_with_the_arrays(self, kernels):
        out = np.zeros((1, 3), np.int32)
        with refused(TypeError, "fill", "out", "1, 3", "i32; 2"):
            kernels.fill(out, D=2, STEP=1, TWICE=False)
        kernels.fill(out, D=3, STEP=1, TWICE=False)
        assert out.all()

    @pytest.mark.parametrize(
        ("value", "error"),
        [(2, ValueError), (-4, ValueError), (4.0, TypeError), (True, TypeError), (None, TypeError)],
    )
    def test_a_value_that_is_not_listed(self, kernels, value, error):
        with pytest.raises(error, match=f"`shift`: `R` is {value}, .* lists only 1, 4"):
            kernels.shift(ramp(6), zeros(6), R=value)

    def test_a_keyword_that_is_no_constant(self, kernels):
        with refused(TypeError, "shift", "no keyword", "radius", "only: x, out, R, grid, block"):
            kernels.shift(ramp(6), zeros(6), radius=4)
        with refused(TypeError, "fill", "T", "is a type"):
            kernels.fill(np.zeros((1, 2), np.int32), T=np.int32)

    def test_one_that_is_given_by_position(self, kernels):
        with refused(TypeError, "shift", "got 3", "R", "go by keyword"):
            kernels.shift(ramp(6), zeros(6), 4)

    def test_help_has_the_listed_values(self, kernels):
        assert kernels.shift.__doc__.endswith("\nThe constant R is one of 1, 4.")

    def test_inspect_shows_the_listed_values(self, kernels):
        constant = inspect.signature(kernels.shift).parameters["R"]
        assert (constant.kind, constant.annotation) == (constant.KEYWORD_ONLY, "1 | 4")

    def test_a_graph_keeps_the_choice(self, kernels, device):
        x, out = fk.asarray(ramp(6), device=device), fk.zeros(6, "float32", device=device)
        with fk.Graph() as graph:
            kernels.shift(x, out, R=4)
        graph.replay()
        assert out.numpy().tolist() == [5, 6, 1, 2, 3, 4]

    def test_the_race_check_takes_them(self, kernels):
        fk.testing.assert_race_free(kernels.shift, ramp(6), zeros(6), R=4, block=2)
        with refused(ValueError, "R"):
            fk.testing.assert_race_free(kernels.shift, ramp(6), zeros(6), R=3)

    def test_a_pickle_has_every_instance(self, kernels, device):
        out = zeros(6)
        pickle.loads(pickle.dumps(kernels.shift))(ramp(6), out, R=4, device=device)
        assert out[0] == 5

    def test_a_stored_kernel_of_format_1_has_them(self, device):
        stored = Path(__file__).parents[1] / "stored" / "format_1_constants.pickle"
        fill, out = pickle.loads(stored.read_bytes()).fill, np.zeros(1, np.int32)
        assert fill.ptx.startswith("// ferrokern-ptx 1\n")
        fill(out, R=4, NEGATE=True, device=device)
        assert out.item() == -4
        with refused(TypeError, "fill", "NEGATE"):
            fill(out, R=4)


class TestNames:
    def test_arguments_go_by_name_in_any_order(self, kernels, device):
        first, second = zeros(6), zeros(6)
        kernels.shift(ramp(6), R=4, out=first, device=device)
        kernels.shift(out=second, R=4, x=ramp(6), device=device)
        assert first.tolist() == second.tolist() == [5, 6, 1, 2, 3, 4]

    def test_one_that_is_given_twice(self, kernels):
        with refused(TypeError, "shift", "x", "by position and by name"):
            kernels.shift(ramp(6), x=ramp(6), out=zeros(6), R=1)

    def test_those_that_are_missing_are_named(self, kernels):
        with pytest.raises(TypeError, match=r"`affine`.*got 2, and none for `scale`, `bias`$"):
            kernels.affine(ramp(6), out=zeros(6))

    def test_a_launch_keyword_is_never_an_argument(self, kernels, device):
        image, out = np.zeros((8, 3), np.uint8), np.zeros(1, np.uint64)
        kernels.count_pixels(2, image=image, out=out, block=32, device=device)
        assert out.item() == 4
        with refused(TypeError, "count_pixels", "block", "goes by position"):
            kernels.count_pixels(block=2, image=image, out=out)
        assert str(inspect.signature(kernels.count_pixels)).startswith("(block_: usize, /, image:")

    def test_the_race_check_copies_an_output_that_goes_by_name(self, kernels):
        out = zeros(6)
        fk.testing.assert_race_free(kernels.shift, ramp(6), out=out, R=1)
        assert not out.any()

    def test_errors_have_types_as_they_were_written(self, kernels):
        image, out = np.zeros((8, 3), np.uint8), np.zeros(1, np.uint64)
        with pytest.raises(TypeError, match=r"`image` is `&\[Pixel\]`, .* uint8 .* \(3,\)"):
            kernels.count_pixels(1, ramp(8, 3), out)
        with pytest.raises(TypeError, match="`block` is `usize`, but got str"):
            kernels.count_pixels("1", image, out)
        with pytest.raises(OverflowError, match="`block` is `usize`"):
            kernels.count_pixels(-1, image, out)


class TestOptions:
    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    @pytest.mark.parametrize("has_scale", [False, True])
    @pytest.mark.parametrize("has_bias", [False, True])
    def test_an_array_or_none(self, kernels, device, dtype, has_scale, has_bias):
        x, out = ramp(5).astype(dtype), np.zeros(5, dtype)
        scale = fk.asarray(x, device=device)[::-1] if has_scale else None
        kernels.affine(x, scale, bias=10 * x if has_bias else None, out=out, device=device)
        assert out.tolist() == (x * (x[::-1] if has_scale else 1) + 10 * x * has_bias).tolist()

    def test_an_empty_array_is_not_none(self, kernels, device):
        out = zeros(1, 3)
        kernels.survey(None, None, None, None, out, device=device)
        assert out.tolist() == [[-1, -1, -1]]
        kernels.survey(zeros(0, 2), zeros(0, 0, 2), np.zeros(0, bool), None, out, device=device)
        assert out.tolist() == [[0, 0, 0]]

    def test_structs_bools_and_atomics(self, kernels, device):
        points, mask = [{"y": 2, "x": 1}, {"y": 4, "x": 3}], np.uint8([255, 0, 2]).view(bool)
        launches, out = np.zeros(1, np.uint32), zeros(1, 3)
        kernels.survey(points, [points], mask, launches, out, device=device)
        assert (out.tolist(), launches.item()) == ([[4, 2, 2]], 1)

    def test_none_in_a_graph(self, kernels, device):
        x, out = fk.asarray(ramp(3), device=device), fk.zeros(3, "float32", device=device)
        with fk.Graph() as graph:
            kernels.affine(x, None, x, out)
        graph.replay()
        assert out.numpy().tolist() == [2, 4, 6]

    def test_an_array_is_checked_like_any_other(self, kernels):
        out = zeros(1, 3)
        with pytest.raises(TypeError, match=r"`mask` is `Option<&\[bool\]>`, .* bool, or None"):
            kernels.survey(None, None, ramp(3), None, out)
        with refused(ValueError, "out", "overlap", "bias"):
            kernels.affine(ramp(3), None, out, out)

    def test_none_does_not_settle_a_type(self, kernels, device):
        out = np.zeros(1, np.uint64)
        with refused(TypeError, "count_bytes", "x", "T", "None"):
            kernels.count_bytes(None, out, device=device)
        for x, size in ([1.0], 4), (np.ones(1, np.float32), 4), (np.ones(1), 8):
            kernels.count_bytes(x, out, device=device)
            assert out.item() == size

    def test_none_is_refused_for_other_arrays(self, kernels):
        with refused(TypeError, "affine", "x", "None"):
            kernels.affine(None, None, None, zeros(3))


class TestStatedLaunch:
    @pytest.mark.parametrize("dtype", [np.uint8, np.float64])
    @pytest.mark.parametrize("run", [4, 96])
    def test_each_instance_has_its_block_and_memory(self, kernels, device, dtype, run):
        x, out = ramp(192).astype(dtype), np.zeros(192, dtype)
        kernels.reverse_runs(x, out, N=run, device=device)
        assert out.tolist() == x.reshape(-1, run)[:, ::-1].ravel().tolist()

    @pytest.mark.parametrize(
        "launch", [{}, {"grid": 1}, {"block": (8, 3), "shared_bytes": 60 << 10}], ids=str
    )
    def test_the_kernel_gets_what_it_states(self, kernels, device, launch):
        out = np.zeros((7, 19, 4), np.uint32)
        kernels.describe_launch(out, device=device, **launch)
        assert (out == [8, 3, 1, 60 << 10]).all()

    def test_a_graph_keeps_them(self, kernels, device):
        out = fk.zeros((2, 2, 4), "uint32", device=device)
        with fk.Graph() as graph:
            kernels.describe_launch(out)
        graph.replay()
        assert (out.numpy() == [8, 3, 1, 60 << 10]).all()

    @pytest.mark.parametrize(
        ("option", "value", "stated"),
        [("block", 24, "8, 3, 1"), ("shared_bytes", 0, "61440"), ("shared_bytes", 61441, "61440")],
    )
    def test_another_value_is_refused(self, kernels, device, option, value, stated):
        out = np.zeros((2, 2, 4), np.uint32)
        with refused(ValueError, "describe_launch", option, stated):
            kernels.describe_launch(out, device=device, **{option: value})
        assert not out.any()

    def test_help_has_them(self, kernels):
        assert "with block=(8, 3, 1) and shared_bytes=61440." in kernels.describe_launch.__doc__
        assert (
            "block=(96, 1, 1) and shared_bytes=768 for T=f64, N=96." in kernels.reverse_runs.__doc__
        )

    @pytest.mark.parametrize(
        ("options", "bound"),
        [
            ("block = (32, 8)", []),
            ("block = (32, 9)", [".reqntid 32, 9, 1", ".minnctapersm 1"]),
            ("block = 64, min_blocks = 3", [".reqntid 64, 1, 1", ".minnctapersm 3"]),
        ],
    )
    def test_the_block_bounds_registers_only_where_it_must(self, options, bound):
        source = f"use ferrokern_std::prelude::*; #[kernel({options})] pub fn idle() {{}}"
        ptx = fk.load(source=source).idle.ptx
        assert re.findall(r"\.(?:reqntid|maxntid|minnctapersm) .*", ptx) == bound

    def test_a_small_block_is_a_bound_where_warpgroups_trade_registers(self):
        source = """
            use ferrokern_std::{hopper::warpgroup, prelude::*};

            #[kernel(block = 256)]
            pub unsafe fn trade() { unsafe { warpgroup::release_registers::<40>() } }
        """
        assert ".reqntid 256, 1, 1" in fk.load(source=source).trade.ptx
