"""Fails once for each writer that waits at the FIFO $SIGNALS/flake, which is how a case makes a test flaky on cue."""

import os
import sys

path = os.environ["SIGNALS"] + "/flake"
if os.path.exists(path):
    flake = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(flake, True)
    sys.exit(len(os.read(flake, 1)))
