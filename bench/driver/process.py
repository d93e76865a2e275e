# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs commands, and makes an error that shows their output of anything but success."""

import os
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

TIME_LIMIT_S = 120
TCP_LISTEN = "0A"

Command = Sequence[str]


class MeasurementError(Exception):
    """There is no figure. The text gives the cause and what the programs printed."""


class Process:
    """A command in a process group of its own. Its output goes to a file, so it never blocks."""

    def __init__(self, command: Command) -> None:
        self._command = command
        self._log = tempfile.TemporaryFile("a+", errors="replace")
        try:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise MeasurementError(f"cannot run {command[0]}: {error.strerror}") from error

    def status(self) -> int | None:
        return self._child.poll()

    def is_listening(self, port: int) -> bool:
        """Looks, because a trial connection would use up the server's only accept()."""
        try:
            table = Path(f"/proc/{self._child.pid}/net/tcp").read_text()
        except OSError:
            return False  # it has ended
        sockets = map(str.split, table.splitlines())
        return any(row[1].endswith(f":{port:04X}") and row[3] == TCP_LISTEN for row in sockets)

    def output(self) -> str:
        self._log.seek(0)
        return self._log.read()

    def transcript(self) -> str:
        status = self.status()
        if status is None:
            state = "still running"
        elif status < 0:
            state = signal.strsignal(-status) or f"signal {-status}"
        else:
            state = f"exit status {status}"
        return f"$ {shlex.join(self._command)}\n{self.output()}[{state}]"

    def close(self) -> None:
        if self.status() is None:
            os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()
        self._log.close()


@contextmanager
def _started(command: Command) -> Iterator[Process]:
    process = Process(command)
    try:
        yield process
    finally:
        process.close()


def _failure(cause: str, *processes: Process) -> MeasurementError:
    return MeasurementError("\n".join([cause, *(process.transcript() for process in processes)]))


def _watch(*processes: Process, period_s: float, limit_s: int) -> Iterator[None]:
    """Yields periodically; raises once a process has failed or the time is up."""
    deadline = time.monotonic() + limit_s
    while time.monotonic() < deadline:
        if any(process.status() for process in processes):
            raise _failure("a program failed", *processes)
        yield
        time.sleep(period_s)
    raise _failure(f"no result after {limit_s} s", *processes)


def _finish(*processes: Process, limit_s: int) -> None:
    # Rarely, as each look may take a CPU from the programs being measured.
    for _ in _watch(*processes, period_s=0.05, limit_s=limit_s):
        if all(process.status() == 0 for process in processes):
            return


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def run(command: Command, limit_s: int = TIME_LIMIT_S) -> str:
    with _started(command) as process:
        _finish(process, limit_s=limit_s)
        return process.output()


def run_pair(
    server_command: Command,
    client_command: Command,
    port: int | None = None,
    limit_s: int = TIME_LIMIT_S,
) -> str:
    """Starts the client once the server listens on the port, if any. Returns the client's output."""
    with _started(server_command) as server:
        for _ in _watch(server, period_s=0.005, limit_s=limit_s):
            if port is None or server.is_listening(port):
                break
        with _started(client_command) as client:
            _finish(server, client, limit_s=limit_s)
            return client.output()
