"""`fk.testing.time`, and what a kernel says of itself."""

import time

import pytest
import torch

import ferrokern as fk
from support.kernels import KERNELS

TILE = """
use core::mem::MaybeUninit;
use ferrokern_std::prelude::*;

#[kernel]
pub unsafe fn reverse(x: *mut u32) {
    #[address_space(shared)]
    static mut TILE: [MaybeUninit<u32>; 256] = [MaybeUninit::uninit(); 256];
    let t = thread::thread_idx_x() as usize;
    TILE[t].write(*x.add(t));
    thread::sync_threads();
    *x.add(t) = TILE[255 - t].assume_init();
}
"""


class TestTime:
    def test_it_is_the_median_in_seconds_and_leaves_out_the_warm_up(self, device):
        naps = [0, 0, 0, 0, 0.02, 0, 0.02]
        call = lambda: time.sleep(naps.pop(0))  # noqa: E731
        assert fk.testing.time(call, warmup=4, repeat=3, device=device) >= 0.019
        assert naps == []

    @pytest.mark.gpu
    @pytest.mark.parametrize("is_default", [True, False])
    def test_it_waits_for_the_work_on_pytorchs_stream(self, is_default):
        # No GPU's clock reaches 5 GHz.
        with torch.cuda.stream(None if is_default else torch.cuda.Stream()):
            assert fk.testing.time(lambda: torch.cuda._sleep(10**7), device="cuda") > 10**7 / 5e9

    @pytest.mark.gpu
    def test_it_waits_for_the_work_on_ours(self):
        x = fk.ones(2**27, "float32", device="cuda")
        # No GPU's memory reaches 50 TB/s.
        with fk.Stream("cuda"):
            assert fk.testing.time(lambda: fk.add(x, x, out=x)) > 2 * x.nbytes / 50e12

    def test_a_panic_is_raised(self, device):
        saxpy = fk.load(KERNELS / "saxpy.rs").saxpy
        x, out = (fk.ones(length, "float32", device=device) for length in (3, 4))
        with pytest.raises(fk.KernelPanic):
            fk.testing.time(lambda: saxpy(2.0, x, x, out), device=device)

    def test_nothing_runs_in_a_graph_so_nothing_is_timed(self, device):
        with pytest.raises(ValueError, match="graph"), fk.Graph():
            fk.testing.time(lambda: None, device=device)

    @pytest.mark.parametrize(
        ("keywords", "error"),
        [
            ({"fn": 3}, TypeError),
            ({"warmup": -1}, ValueError),
            ({"repeat": 0}, ValueError),
            ({"repeat": 2.0}, TypeError),
        ],
        ids=str,
    )
    def test_a_bad_argument_is_named(self, keywords, error):
        with pytest.raises(error, match=f"`{next(iter(keywords))}`"):
            fk.testing.time(**{"fn": pytest.fail, **keywords})


def test_a_kernels_ptx_and_resources(device, monkeypatch):
    monkeypatch.setenv("FERROKERN_DEVICE", device)
    reverse = fk.load(source=TILE).reverse
    assert ".entry reverse(" in reverse.ptx
    if device == "cuda":
        assert 0 < reverse.registers <= 32
        assert reverse.shared_bytes == 1024
    else:
        assert (reverse.registers, reverse.shared_bytes) == (None, None)
