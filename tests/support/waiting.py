import time


def until(condition, timeout_s=30):
    """Wait for a state that another process reaches by itself, and return it."""
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.02)
    return found
