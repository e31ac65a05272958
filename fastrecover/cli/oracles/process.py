"""The oracle's process. It runs in a process group of its own, which ends with `close`."""

import os
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from fastrecover.cli.report import OracleError

GRACE = 5  # Seconds to exit in, once its input has ended.
MAX_LINE = 2**24  # Bytes. Room for a batch of 100,000 labels of 150 characters.


class LineProcess:
    """A shell command that reads and writes lines. Threads serve it: pipes have no timeout."""

    def __init__(self, command: str) -> None:
        self._process = subprocess.Popen(
            command,
            shell=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._lines: queue.Queue[bytes] = queue.Queue(1)
        self._closed = False
        for serve in (self._write, self._read):
            threading.Thread(target=serve, daemon=True).start()

    def send(self, line: bytes) -> None:
        """An empty line ends the command's input."""
        self._requests.put(line)

    def receive(self, timeout: float | None) -> bytes | None:
        """The next line that is not blank: empty if the output has ended, None if time has."""
        try:
            line = self._lines.get(timeout=timeout)
        except queue.Empty:
            return None
        if len(line) > MAX_LINE:
            raise OracleError(f"the command wrote a line of over {MAX_LINE >> 20} MiB, the limit")
        if not line:
            self._lines.put(line)
        return line

    def exit_code(self, timeout: float = GRACE) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        return self._process.returncode

    def close(self) -> None:
        self._closed = True
        self.send(b"")
        if sys.platform == "win32":
            subprocess.run(
                ["taskkill", "/F", "/T", "/PID", str(self._process.pid)], capture_output=True
            )
        else:
            with suppress(ProcessLookupError, PermissionError):  # It has ended already.
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        with suppress(queue.Empty):
            self._lines.get_nowait()  # Frees the thread that reads.

    def _write(self) -> None:
        pipe = self._process.stdin
        assert pipe is not None
        with suppress(OSError), pipe:
            for line in iter(self._requests.get, b""):
                pipe.write(line)
                pipe.flush()

    def _read(self) -> None:
        pipe = self._process.stdout
        assert pipe is not None
        with pipe:
            while not self._closed:
                line = pipe.readline(MAX_LINE + 1)
                if not line.isspace():
                    self._lines.put(line)
                if not line:
                    return
