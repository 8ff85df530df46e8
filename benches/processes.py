"""Runs code in a new interpreter, which has nothing loaded, compiled or cached."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

TIMEOUT_SECONDS = 600
CALL_FROM_STDIN = (
    "import pickle, sys; sys.stdout.buffer.write(pickle.dumps(pickle.load(sys.stdin.buffer)()))"
)


def run_source(source: str, stdin: bytes = b"", **environment: str) -> bytes:
    """Returns what `source` prints. It finds the same packages as this process does."""
    child = subprocess.run(
        [sys.executable, "-P", "-c", source],
        input=stdin,
        capture_output=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **environment},
        timeout=TIMEOUT_SECONDS,
    )
    if child.returncode != 0:
        last_line = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RuntimeError(f"a new process ended with status {child.returncode}: {last_line}")
    return child.stdout


def call_in_new_process(function: Callable[[], T], **environment: str) -> T:
    result: T = pickle.loads(run_source(CALL_FROM_STDIN, pickle.dumps(function), **environment))
    return result
