"""The threads behind `--jobs`. Compiled code runs without the interpreter's lock."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor


@functools.cache
def pool(jobs: int) -> ThreadPoolExecutor:
    """Kept, so that each thread keeps its memory."""
    return ThreadPoolExecutor(jobs, thread_name_prefix="fencepost")


class Brake(threading.Event):
    """Passes Ctrl-C on to other threads, as their progress callback."""

    def __call__(self, done: int, total: int) -> None:
        if self.is_set():
            raise KeyboardInterrupt
