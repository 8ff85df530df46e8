"""Block-wide operations under branches that can differ between threads."""

import re
import warnings

import pytest

import ferrokern as fk
from support.kernels import KERNELS

BARRIERS = KERNELS / "divergent_barriers.rs"


def marked(path, comment):
    """The line of each operation with this comment, and that of the branch that is to blame."""
    pairs, branch = [], None
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if line.endswith("// diverges"):
            branch = number + 1
        if line.endswith(f"// {comment}"):
            pairs.append((number, branch))
    assert pairs
    return pairs


def named(path, text):
    """The same, as the messages in `text` have them."""
    place = rf"{re.escape(path.name)}:(\d+)"
    found = re.findall(rf"{place}: .* the branch at {place} ", text)
    return sorted((int(operation), int(branch)) for operation, branch in found)


@pytest.fixture(autouse=True)
def _generate_at_once(monkeypatch):
    monkeypatch.setenv("FERROKERN_DEVICE", "cpu")


def test_a_barrier_that_may_hang_gets_a_warning_with_both_lines():
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.simplefilter("ignore", fk.SlowKernelWarning)
        fk.load(BARRIERS)
    assert {(it.category, it.filename) for it in caught} == {(RuntimeWarning, __file__)}
    text = "\n".join(str(it.message) for it in caught)
    assert named(BARRIERS, text) == marked(BARRIERS, "hangs")
    assert len(caught) == len(marked(BARRIERS, "hangs"))
    assert re.search("`guarded` may hang: .* the thread's position .* a neutral value", text)


def test_the_report_lists_it(capsys):
    with warnings.catch_warnings(action="ignore"):
        kernels = fk.load(BARRIERS)
    kernels.early_returns.report()
    assert "may hang" not in capsys.readouterr().out
    kernels.guarded.report()
    operation, _ = marked(BARRIERS, "hangs")[0]
    assert f"Barriers that may hang\n  {BARRIERS.name}:{operation} " in capsys.readouterr().out
