"""What the tests share."""

from support.process import run_python

__all__ = ["run_python"]
