"""What the tests of `ferrokern bench` and of benches/ share."""

import pytest

import ferrokern as fk
from ferrokern._bench.comparison import Bench
from ferrokern._bench.peers import Peer, PyTorch

each_peer = pytest.mark.parametrize("peer", ["NumPy", "PyTorch"])


def measure(row, *peers, device="cpu"):
    """Runs one row at its quick schedule. A peer is an instance, or else its name."""
    make = {"NumPy": Peer, "PyTorch": lambda: PyTorch(device)}
    peers = [make[peer]() if isinstance(peer, str) else peer for peer in peers]
    return Bench(device, peers, quick=True).measure(row)


def damage(monkeypatch, function, change):
    """Makes `fk.<function>` apply `change` to the last element of its result."""
    real = getattr(fk, function)

    def damaged(*operands, **options):
        result = real(*operands, **options)
        last = (-1,) * result.ndim
        result[last] = change(result[last].item())
        return result

    monkeypatch.setattr(fk, function, damaged)
