# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Starts two copies of user.c, each in its own way, and has them talk."""

import shutil
import socket
import subprocess
from collections.abc import Sequence

from support import BUILD_DIR, LauncherTest, Word

PROGRAMS = BUILD_DIR / "tests/bin"

Words = Sequence[Word]


class PairTest(LauncherTest):
    def setUp(self) -> None:
        super().setUp()
        self.program = PROGRAMS / "user"

    def need(self, tool: str) -> None:
        if not shutil.which(tool, path=self.environment["PATH"]):
            self.skipTest(f"needs {tool}")

    def side(self, case: str, under: Words = (), inside: Words = ()) -> Words:
        """A command with a prefix before arbel-run, and words between that and the program."""
        return [*under, self.launcher, *inside, self.program, case]

    def converse(self, *sides: Words) -> None:
        """Each must pass its one case, and neither Arbel nor a tool may have anything to say."""
        runs = []
        first, second = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with first, second:
            for words, end in zip(sides, (first, second)):
                run = subprocess.Popen(
                    words,
                    env=self.environment,
                    cwd=self.directory,
                    stdin=end.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    text=True,
                )
                self.addCleanup(run.kill)
                runs.append(run)
        logs = [run.communicate(timeout=90)[1] for run in runs]
        for run, log in zip(runs, logs):
            self.assertTrue(
                (run.returncode, log) == (0, "[  PASSED  ] 1 test(s).\n"), "\n----\n".join(logs)
            )

    def both(self, case: str, under: Words = (), inside: Words = ()) -> None:
        self.converse(*[self.side(case, under, inside)] * 2)
