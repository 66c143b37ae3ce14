"""Runs a program until standard input closes. It is a script, and imports nothing of specdec.

The benchmark holds the other end of that pipe, so the program ends even if the benchmark is killed.
"""

import os
import signal
import subprocess
import sys
import threading


def keep(command: list[str]) -> int:
    program = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: program.kill())

    def watch() -> None:
        os.read(0, 1)
        program.kill()

    threading.Thread(target=watch, daemon=True).start()
    if (status := program.wait()) < 0:
        print(f"\nerror: {signal.strsignal(-status)}")
    return status if status >= 0 else 128 - status  # A shell reports a signal in the same way.


if __name__ == "__main__":
    sys.exit(keep(sys.argv[1:]))
