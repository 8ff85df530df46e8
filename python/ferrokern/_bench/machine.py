"""What a run was measured on, so that its figures can be compared with another's."""

import platform
import re
import subprocess
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import ferrokern as fk
from ferrokern import _native
from ferrokern._bench.libraries import is_gpu
from ferrokern._bench.row import Bench


@dataclass(frozen=True)
class Machine:
    version: str
    commit: str | None
    python: str
    device: str
    description: str
    card: str | None
    driver: str | None  # The CUDA version that it supports, as in "CUDA 13.0".
    driver_version: str | None
    peers: dict[str, str]
    quick: bool


def describe_machine(bench: Bench) -> Machine:
    description = _native.describe(bench.device)
    on_gpu = is_gpu(bench.device)
    return Machine(
        version=fk.__version__,
        commit=checkout_commit(),
        python=platform.python_version(),
        device=bench.device,
        description=description,
        card=description.rsplit(" (", 1)[0] if on_gpu else None,
        driver=first_match(r"CUDA [\d.]+", description) if on_gpu else None,
        driver_version=driver_version() if on_gpu else None,
        peers={peer.name: str(peer.module.__version__) for peer in bench.peers},
        quick=bench.quick,
    )


def driver_version() -> str | None:
    with suppress(OSError):
        first_line = Path("/proc/driver/nvidia/version").read_text().partition("\n")[0]
        if version := first_match(r"\d{3,}(\.\d+)+", first_line):
            return version
    listed = output_of("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
    return first_match(r"\d+(\.\d+)+", listed or "")


def checkout_commit() -> str | None:
    """The current folder's commit, unless it is some other project's."""
    root = output_of("git", "rev-parse", "--show-toplevel")
    if root is None:
        return None
    try:
        project = tomllib.loads(Path(root, "pyproject.toml").read_text("utf-8"))["project"]["name"]
    except (OSError, ValueError, KeyError):
        return None
    return output_of("git", "rev-parse", "HEAD") if project == "ferrokern" else None


def first_match(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text)
    return match[0] if match else None


def output_of(*command: str) -> str | None:
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.strip()
