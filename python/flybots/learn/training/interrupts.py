"""Lets a run save its work when it is told to stop."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator

_USUAL_HANDLERS = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
    signal.SIGHUP: signal.SIG_DFL,
}
SECONDS_TO_SAVE = 2.0
"""Further signals are ignored for this long: `timeout` and many schedulers send each one twice."""


@contextlib.contextmanager
def signals_as_exceptions() -> Iterator[None]:
    """SIGTERM and SIGHUP raise SystemExit, with the status that a shell would show.

    A signal that the program handles or ignores is left alone.
    """
    deaf_until = -math.inf

    def stop(number: int, _: object) -> None:
        nonlocal deaf_until
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + SECONDS_TO_SAVE
            raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number, usual in _USUAL_HANDLERS.items():
                if signal.getsignal(number) == usual:
                    stack.callback(signal.signal, number, usual)
                    signal.signal(number, stop)
        yield
