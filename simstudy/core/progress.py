"""Progress and notices, on standard error."""

import sys
from typing import NoReturn

from tqdm import tqdm


def create_progress_bar(total: int, unit: str) -> tqdm[NoReturn]:
    """A bar with the time left. A log file gets a line now and then, not ten a second."""
    interval = 0.1 if sys.stderr.isatty() else 2
    return tqdm(total=total, unit=f" {unit}", file=sys.stderr, mininterval=interval, smoothing=0.1, disable=not total)


def print_notice(message: str) -> None:
    tqdm.write(message, file=sys.stderr)
