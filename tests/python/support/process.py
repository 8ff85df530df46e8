"""Runs code in a new interpreter."""

import os
import subprocess
import sys
import textwrap

TIMEOUT_SECONDS = 240


def run_python(code, **env):
    """Runs `code`, which may be indented, and asserts that it exits with status 0.

    Each keyword sets an environment variable, or removes it if `None`. The result has `stdout` and
    `stderr` as text.
    """
    variables = {
        name: str(value) for name, value in (os.environ | env).items() if value is not None
    }
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=variables,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    assert result.returncode == 0, f"status {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result
