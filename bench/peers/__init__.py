"""The purchasing job in other tools. Each module runs as `python -m peers.NAME STATE JOB FILE`."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

KEY = ["doc", "item"]
MEASURES = ["quantity", "amount"]
DIMENSIONS = ["country", "plant", "currency", "month"]


def main(load: Callable[[Path, str, Path], None]) -> None:
    """Prints the seconds of one job, without Python's start and imports. JOB is first, snapshot or corrections."""
    state, job, file = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
    state.mkdir(exist_ok=True)
    started = time.perf_counter()
    load(state, job, file)
    print(time.perf_counter() - started)
