"""Starts the `hodr` command of a wheel. It is outside the package, so that starting does not wait for NumPy."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and the command would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "hodr", "bin", "hodr"), sys.argv)
