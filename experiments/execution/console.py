"""Printing the project's log messages."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

tqdm.set_lock(threading.RLock())  # its default, a semaphore, would outlive a killed worker


class _ConsoleHandler(logging.Handler):
    """Writes to stderr, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        tqdm.write(prefix + self.format(record), file=sys.stderr)


@contextmanager
def log_to_console(quiet: bool = False) -> Iterator[None]:
    logger = logging.getLogger("sd_repro")
    previous = logger.handlers, logger.propagate, logger.level
    logger.handlers, logger.propagate = [_ConsoleHandler()], False
    logger.setLevel(logging.WARNING if quiet else logger.level or logging.INFO)
    try:
        yield
    finally:
        logger.handlers, logger.propagate, level = previous
        logger.setLevel(level)
