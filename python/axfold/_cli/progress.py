"""One line of progress on standard error, if that is a terminal."""

import os
import sys
import threading
import time

from axfold._cli.text import plain, width

_REDRAW_SECONDS = 0.25
_ERASE_LINE = "\r\x1b[K"


class Progress:
    """A thread redraws the line, so that the clock runs during a long reduction."""

    def __init__(self, arrays: int, nbytes: int) -> None:
        self._arrays, self._nbytes = arrays, nbytes
        self._begun_arrays = self._begun_bytes = 0
        self._status = ""
        self._start = time.monotonic()
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._draw_until_finished, daemon=True)
        self._shown = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"

    def begin(self, name: str, nbytes: int) -> None:
        self._begun_arrays += 1
        self._status = (
            f"{self._begun_bytes / 1e6:,.0f} of {self._nbytes / 1e6:,.0f} MB done"
            f"  array {self._begun_arrays} of {self._arrays}: {plain(name)}"
        )
        self._begun_bytes += nbytes
        if self._shown and self._begun_arrays == 1:
            self._thread.start()

    def close(self) -> None:
        self._finished.set()
        if self._thread.is_alive():
            self._thread.join()

    def _draw_until_finished(self) -> None:
        while True:
            # A line that wrapped could not be erased.
            room = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
            line = f"{time.monotonic() - self._start:.0f} s  {self._status}"[:room]
            while width(line) > room:
                line = line[:-1]
            print(_ERASE_LINE + line, end="", file=sys.stderr, flush=True)
            if self._finished.wait(_REDRAW_SECONDS):
                break
        print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
