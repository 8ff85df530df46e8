"""Choosing a device, the environment variables, and a driver that is missing."""

import ctypes

import numpy as np
import pytest

import ferrokern as fk
from support.compare import full_name
from support.driver import lines_of, searching, why_cuda_is_refused


def other_than(device):
    return "sim" if device == "cpu" else "cpu"


class TestChoice:
    def test_the_list_has_the_gpus_and_then_the_rest(self):
        *gpus, cpu, sim = fk.devices()
        assert (cpu, sim) == ("cpu", "sim")
        assert all(fk.empty(0, device=gpu).device == gpu for gpu in gpus)

    def test_results_stay_on_their_operands_device(self, device, monkeypatch):
        x = fk.ones((2, 2), device=device)
        monkeypatch.setenv("FERROKERN_DEVICE", other_than(device))
        results = [x + np.ones(2), x @ x, fk.sum(x), x.T, x.copy(), x.astype(int), fk.asarray(x)]
        assert {result.device for result in results} == {full_name(device)}
        assert full_name(device) in fk.devices()

    def test_the_variable_is_read_each_time(self, device, monkeypatch):
        for name in device, other_than(device):
            monkeypatch.setenv("FERROKERN_DEVICE", name)
            assert fk.default_device() == fk.ones(1).device == full_name(name)

    def test_an_empty_variable_counts_as_unset(self, monkeypatch):
        monkeypatch.setenv("FERROKERN_DEVICE", "")
        assert fk.default_device() == fk.devices()[0]

    @pytest.mark.parametrize("target", ["cpu", "sim"])
    def test_asarray_moves_an_array_both_ways(self, device, target):
        x = fk.asarray([[1, 2], [3, 4]], device=device).T[::-1]
        there = fk.asarray(x, device=target)
        back = fk.asarray(there, device=device)
        assert (there.device, back.device) == (target, full_name(device))
        assert there.tolist() == back.tolist() == [[2, 4], [1, 3]]

    @pytest.mark.parametrize(
        "mix",
        [
            fk.add,
            fk.matmul,
            lambda x, y: x * y,
            lambda x, y: y.__iadd__(x),
            lambda x, y: fk.add(x, y[0, 0]),
            lambda x, y: fk.add(x[:0], y[:0]),
            lambda x, y: fk.negative(x, out=y),
            lambda x, y: fk.sum(x, axis=0, out=y[0]),
            lambda x, y: fk.sum(x, device=y.device),
            lambda x, y: y.__setitem__(..., x),
        ],
        ids=[
            "add",
            "matmul",
            "operator",
            "in-place",
            "0-d",
            "empty",
            "out",
            "reduction",
            "device",
            "assignment",
        ],
    )
    def test_mixing_devices_names_both(self, device, mix):
        x, y = fk.ones((2, 2), device=device), fk.zeros((2, 2), device=other_than(device))
        with pytest.raises(ValueError, match=rf"{x.device}.*{y.device}|{y.device}.*{x.device}"):
            mix(x, y)
        assert not y.numpy().any()

    @pytest.mark.parametrize("name", ["gpu", "", "CPU", "cuda:", "cuda:-1", "cuda:x", "cpu:0"])
    def test_an_unknown_name(self, name):
        for use in fk.Stream, fk.synchronize, fk.memory_info, fk.empty_cache:
            with pytest.raises(ValueError, match=f"'{name}'"):
                use(name)
        with pytest.raises(ValueError, match=f"'{name}'"):
            fk.add(1, 2, device=name)

    def test_a_name_that_is_no_string(self):
        with pytest.raises((TypeError, ValueError), match="device"):
            fk.ones(1, device=0)

    @pytest.mark.parametrize("name", ["cuda:200", "cuda:70000"])
    def test_a_gpu_that_is_not_there(self, name):
        with pytest.raises(fk.CudaError, match="not available"):
            fk.ones(1, device=name)


class TestBadVariables:
    def test_the_device(self, monkeypatch):
        monkeypatch.setenv("FERROKERN_DEVICE", "tpu")
        with pytest.raises(ValueError, match=r"FERROKERN_DEVICE.*'tpu'"):
            fk.add(np.ones(2), 1)
        assert fk.ones(1, device="cpu").tolist() == [1]

    @pytest.mark.parametrize(
        ("name", "values"),
        [
            ("FERROKERN_MEMORY_LIMIT", ["1GB", "-1", "1e9", "9" * 30]),
            ("FERROKERN_ARCH", ["hopper", "90", "sm_", "sm_60"]),
        ],
    )
    def test_the_others_are_named_with_their_value_until_corrected(self, name, values):
        *errors, last = lines_of(
            f"""
            for value in [*{values}, ""]:
                os.environ["{name}"] = value
                report(lambda: fk.ones(1, device="sim").tolist())
            """
        )
        for error, value in zip(errors, values, strict=True):
            assert error.startswith(f"ValueError {name}")
            assert f"`{value}`" in error
        assert last == "returned [1.0]"


class TestWithoutAGpu:
    def test_cuda_error_is_an_ordinary_exception(self):
        assert issubclass(fk.CudaError, RuntimeError)

    def test_this_machine_with_its_gpus_hidden(self):
        reason = why_cuda_is_refused(CUDA_VISIBLE_DEVICES="")
        try:
            ctypes.CDLL("libcuda.so.1")
        except OSError:
            assert "no NVIDIA driver was found (libcuda.so.1" in reason
        else:
            assert "starting the NVIDIA driver failed" in reason

    def test_a_driver_that_cannot_be_loaded(self, tmp_path):
        (tmp_path / "libcuda.so.1").write_text("half an installation")
        reason = why_cuda_is_refused(LD_LIBRARY_PATH=searching(tmp_path))
        assert str(tmp_path / "libcuda.so.1") in reason
