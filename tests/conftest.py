import signal

import pytest


@pytest.fixture
def ctrl_c():
    """Make SIGINT raise KeyboardInterrupt even in a shell's background job, which ignores it."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)
