"""Tests of WebRTC and Ray run only where nothing outside can be reached."""

import socket
import time


def is_private():
    """Whether this is the network that `.ci/private-network` makes."""
    return {name for _, name in socket.if_nameindex()} == {"lo", "private0", "private1"}


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.02)
    return found
