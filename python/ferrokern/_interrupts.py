"""Chooses the thread in which to raise a panic that another library's wait would hide."""

import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType

# A thread pool's idle worker has already delivered its result. An exception in its loop would only
# hang the pool.
_POOLS = ("concurrent.futures.thread", "multiprocessing.pool")


def raising(error: BaseException, on_raise: Callable[[], None]) -> type[BaseException]:
    """Returns an exception class whose constructor returns `error`.

    Python's asynchronous exceptions take only a class, and not an instance.
    """

    def new(*_: object) -> BaseException:
        on_raise()
        return error

    return type(type(error).__name__, (type(error),), {"__new__": new})


def choose_thread(native_ids: list[int]) -> tuple[int, int] | None:
    """The `ident` and `native_id` of the first of these threads that runs the user's code.

    The main thread is the last resort. A thread that Python has not started is passed over:
    autograd's workers launch the backward pass, but the thread that launched the forward pass on
    the same stream is the one that waits for it.
    """
    started = {
        thread.native_id: thread
        for thread in threading.enumerate()
        if type(thread).__name__ != "_DummyThread"
    }
    frames = sys._current_frames()
    for thread in [
        *(started[each] for each in native_ids if each in started),
        threading.main_thread(),
    ]:
        ident, native_id = thread.ident, thread.native_id
        if ident and native_id and thread.is_alive() and _can_raise_in(thread, frames.get(ident)):
            return ident, native_id
    return None


def is_between_cells() -> bool:
    """Whether IPython waits for input. An exception in its event loop would end a notebook."""
    ipython = sys.modules.get("IPython")
    if ipython is None or ipython.get_ipython() is None:
        return False
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    return ("IPython.core.interactiveshell", "run_code") not in _calls(frame)


def show(error: BaseException) -> None:
    traceback.print_exception(error)


def _can_raise_in(thread: threading.Thread, frame: FrameType | None) -> bool:
    if thread is threading.main_thread() and is_between_cells():
        return False
    calls = _calls(frame)
    if not calls:
        # At the interactive prompt, the next statement raises it. Otherwise the program has ended.
        return hasattr(sys, "ps1")
    # During shutdown, an exception would be ignored, and the exit status would be zero.
    return calls[0][0] not in _POOLS and ("threading", "_shutdown") not in calls


def _calls(frame: FrameType | None) -> list[tuple[str, str]]:
    """The module and function of each frame, the innermost first."""
    frames = traceback.walk_stack(frame) if frame else ()
    return [(each.f_globals.get("__name__", ""), each.f_code.co_name) for each, _ in frames]
