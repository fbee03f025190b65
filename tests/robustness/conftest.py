import signal
from contextlib import contextmanager

import pytest


@pytest.fixture
def within():
    """Fail, rather than hang, when a block takes too many seconds."""

    @contextmanager
    def limit(seconds):
        usual = signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"no answer within {seconds} s"))
        signal.alarm(seconds)
        try:
            yield
        finally:
            signal.alarm(0)
            signal.signal(signal.SIGALRM, usual)

    return limit
