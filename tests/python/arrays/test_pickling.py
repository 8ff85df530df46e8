"""A pickle holds values, and opens anywhere and in every later release."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ferrokern as fk
from support import run_python, strategies
from support.compare import assert_same, full_name

# Format 1, as people have it on disk. These bytes must never be changed.
STORED_INT16 = (
    b"\x80\x02cferrokern._pickling\nrestore_array\nq\x00(K\x01X\x05\x00\x00\x00int16q\x01K\x02K\x03"
    b"\x86q\x02c_codecs\nencode\nq\x03X\x0e\x00\x00\x00\x01\x00\xc3\xbe\xc3\xbf\x02\x01\x04\x00\x05"
    b"\x00\x06\x00q\x04X\x06\x00\x00\x00latin1q\x05\x86q\x06Rq\x07X\x03\x00\x00\x00cpuq\x08tq\tRq\n."
)
STORED_BFLOAT16 = (
    b"\x80\x05\x95L\x00\x00\x00\x00\x00\x00\x00\x8c\x13ferrokern._pickling\x94\x8c\rrestore_array"
    b"\x94\x93\x94(K\x01\x8c\x08bfloat16\x94K\x02\x85\x94C\x04\xc0?\x00\xc0\x94\x8c\x03sim\x94t\x94R"
    b"\x94."
)


def edited(old, new):
    assert STORED_INT16.count(old) == 1
    return STORED_INT16.replace(old, new)


@given(
    st.data(),
    strategies.shapes(),
    strategies.dtypes,
    strategies.device_layouts,
    st.integers(0, pickle.HIGHEST_PROTOCOL),
)
def test_round_trip(device, data, shape, dtype, layout, protocol):
    values = data.draw(strategies.values(shape, dtype))
    x = layout(values, device)

    restored = pickle.loads(pickle.dumps(x, protocol))

    assert restored.device == x.device
    assert_same(restored, values)
    restored[...] = 0
    assert_same(x, values)


def test_a_view_takes_only_its_own_elements(device):
    assert len(pickle.dumps(fk.zeros(100_000, device=device)[::50_000])) < 200


def test_stored_pickles_open():
    integers, floats = pickle.loads(STORED_INT16), pickle.loads(STORED_BFLOAT16)
    assert_same(integers, np.int16([[1, -2, 258], [4, 5, 6]]))
    assert_same(floats, np.array([1.5, -2], "bfloat16"))
    assert (integers.device, floats.device) == ("cpu", "sim")


def test_stored_structs_complex_numbers_and_a_closures_dtypes_open():
    stored = Path(__file__).parents[1] / "stored/format_1_standard.pickle"
    structs, numbers, closure = pickle.loads(stored.read_bytes())
    assert (structs["position"].tolist(), structs["tag"].tolist()) == ([[1, 2]], [-3])
    assert (numbers.dtype, numbers.tolist()) == (np.complex64, [1 + 2j, -3j])
    assert repr(closure).endswith("dtype=(None, 'bool'))")


def test_a_device_that_is_not_there_becomes_the_default(device, monkeypatch):
    monkeypatch.setenv("FERROKERN_DEVICE", device)
    x = pickle.loads(edited(b"\x03\x00\x00\x00cpu", b"\x07\x00\x00\x00cuda:99"))
    assert x.device == full_name(device)
    assert x.tolist() == [[1, -2, 258], [4, 5, 6]]


def test_a_new_process_without_a_gpu_opens_it(device):
    stored = pickle.dumps(fk.asarray([[1.5, 2], [3, 4]], "bfloat16", device=device).T)
    result = run_python(
        f"""
        import pickle

        x = pickle.loads({stored!r})
        print(x.device, (x + x).tolist())
        """,
        CUDA_VISIBLE_DEVICES="",
        FERROKERN_DEVICE=None,
    )
    assert result.stdout == f"{'sim' if device == 'sim' else 'cpu'} [[3.0, 6.0], [4.0, 8.0]]\n"


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(pickle.UnpicklingError, match=r"format 200.*upgrade"):
        pickle.loads(edited(b"(K\x01", b"(K\xc8"))


def test_bytes_that_do_not_fill_the_shape_are_refused():
    with pytest.raises(ValueError, match=r"12 bytes.*\(2, 9\)"):
        pickle.loads(edited(b"K\x02K\x03", b"K\x02K\x09"))
