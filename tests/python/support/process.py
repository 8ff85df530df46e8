"""Runs code in a new interpreter."""

import multiprocessing
import os
import subprocess
import sys
import textwrap
import traceback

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


class Child:
    """An interpreter with more environment variables, which runs one test after another."""

    def __init__(self, env):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, env), daemon=True)
        self._process.start()
        theirs.close()

    def call(self, function, arguments):
        """The traceback as text if the call fails, or else `None`."""
        self._pipe.send((function, arguments))
        if not self._pipe.poll(TIMEOUT_SECONDS):
            self.stop()
            return f"the child process took more than {TIMEOUT_SECONDS} seconds"
        try:
            return self._pipe.recv()
        except EOFError:
            self._process.join()
            return f"the child process ended with status {self._process.exitcode}"

    def is_alive(self):
        return self._process.is_alive()

    def stop(self):
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _serve(pipe, env):
    os.environ.update({name: str(value) for name, value in env.items()})
    while True:
        function, arguments = pipe.recv()
        try:
            function(**arguments)
        except BaseException:  # What `pytest.raises` raises is no `Exception`.
            pipe.send(traceback.format_exc())
        else:
            pipe.send(None)
