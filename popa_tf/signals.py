"""Signal handling: exit with clean-up, or defer a signal until the state is consistent."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

_TERMINATION_SIGNALS = [getattr(signal, name) for name in ("SIGHUP", "SIGTERM") if hasattr(signal, name)]


def exit_on_signals() -> AbstractContextManager[None]:
    """Make SIGHUP and SIGTERM raise SystemExit in the block, so that its `finally` clauses run.

    A signal that is ignored, as under `nohup`, or that already has a handler, is left unchanged.
    """
    unhandled = [number for number in _TERMINATION_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]

    def raise_system_exit(received_number: int, frame: object) -> None:
        # A closing terminal sends SIGHUP twice, and the second must not interrupt the clean-up.
        for number in unhandled:
            signal.signal(number, signal.SIG_IGN)
        sys.exit(128 + received_number)

    return _install_handler(raise_system_exit, unhandled)


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Yield a list that collects SIGINT and SIGTERM, which then do not interrupt the block.

    A SIGINT that follows an earlier signal raises KeyboardInterrupt at once.
    """
    received: list[int] = []

    def record_signal(number: int, frame: object) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)

    with _install_handler(record_signal, (signal.SIGINT, signal.SIGTERM)):
        yield received


@contextmanager
def _install_handler(handler: Callable[[int, object], None], numbers: Sequence[int]) -> Iterator[None]:
    """Handle the signals `numbers` in the block. Outside the main thread, Python allows no handler."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in numbers if is_main_thread}
    try:
        yield
    finally:
        for number, previous_handler in previous.items():
            signal.signal(number, previous_handler)
