"""Turns the signals that stop the command into an exception, so that temporary files are removed on the way out."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from types import FrameType

_STOPPING = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_RESEND_SECONDS = 0.01  # long enough for a finalizer to return


class Stopped(KeyboardInterrupt):
    """A signal arrived. Libraries let a `KeyboardInterrupt` through, so this is one whichever signal it was."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.signal = number


@contextlib.contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """A context in which Ctrl-C, SIGTERM and SIGHUP raise `Stopped`, unless they are ignored, as under `nohup`."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    resends: list[threading.Timer] = []
    previous_hook = sys.unraisablehook

    def stop(number: int, _: FrameType | None) -> None:
        received.append(number)
        raise Stopped(number)

    def resend(dropped: "sys.UnraisableHookArgs") -> None:
        """Send the signal again if Python dropped its `Stopped`.

        That happens to what is raised in a finalizer or in a callback from C, and Numba's compiler runs many of those.
        """
        if isinstance(dropped.exc_value, Stopped):
            resends.append(threading.Timer(_RESEND_SECONDS, signal.raise_signal, [dropped.exc_value.signal]))
            resends[-1].start()
        else:
            previous_hook(dropped)

    handled = [number for number in _STOPPING if signal.getsignal(number) != signal.SIG_IGN]
    previous_handlers = {number: signal.signal(number, stop) for number in handled}
    sys.unraisablehook = resend
    try:
        yield
    finally:
        for timer in resends:
            timer.cancel()
        sys.unraisablehook = previous_hook
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        if received:  # even if a library caught the exception, or turned it into another
            raise Stopped(received[0])
