# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Checkers, debuggers, allocators and languages. None may report anything because of us."""

from pathlib import Path

from pair import PROGRAMS, PairTest

WAYS = ("--memory=auto", "--memory=cma", "--memory=agent", "--profile=mt25218")
# libibverbs holds its devices by inner pointers, which count as possible leaks.
DEFINITE = ("--show-leak-kinds=definite", "--errors-for-leak-kinds=definite")
VALGRIND = ("valgrind", "--quiet", "--error-exitcode=9", "--leak-check=full", *DEFINITE)
SYSTEM_PYTHON = "/usr/bin/python3"  # the one that the distribution's pyverbs is for


class Tools(PairTest):
    def test_address_sanitizer(self) -> None:
        self.program = PROGRAMS / "user-asan"
        for way in WAYS:
            with self.subTest(way):
                self.both("plain", inside=(way, "env", "ASAN_OPTIONS=detect_leaks=1"))

    def test_thread_sanitizer(self) -> None:
        self.program = PROGRAMS / "user-tsan"
        for way in WAYS:
            with self.subTest(way):
                self.both("plain", inside=(way, "env", "TSAN_OPTIONS=halt_on_error=1"))
                self.converse(self.side("threads", inside=(way,)))

    def test_thread_sanitizer_still_finds_the_programs_race(self) -> None:
        self.assertIn("data race", self.launch(PROGRAMS / "user-tsan", "own_race").stderr)

    def test_valgrind(self) -> None:
        self.need("valgrind")
        self.converse(self.side("plain", inside=VALGRIND), self.side("plain"))
        self.both("plain", inside=("--profile=mt25218", *VALGRIND))

    def test_valgrind_still_finds_the_programs_fault(self) -> None:
        self.need("valgrind")
        result = self.launch(*VALGRIND, self.program, "own_uninitialised_read")
        self.assertEqual(result.stderr.count("depends on uninitialised value"), 1, result.stderr)

    def test_gdb(self) -> None:
        self.need("gdb")
        self.environment["HOME"] = str(self.directory)
        commands = ("break exchange", "run", "thread apply all backtrace", "delete", "continue")
        gdb = ["gdb", "-nx", "-batch", "-return-child-result"]
        gdb += [word for command in commands for word in ("-ex", command)]
        self.converse(self.side("plain", inside=(*gdb, "--args")), self.side("plain"))

    def test_jemalloc(self) -> None:
        self.environment["LD_PRELOAD"] = "libjemalloc.so.2"
        if self.execute("true").stderr:
            self.skipTest("needs jemalloc")
        self.environment["MALLOC_CONF"] = "dirty_decay_ms:0,muzzy_decay_ms:0,background_thread:true"
        for case in "plain", "recycling":
            self.both(case)

    def test_python(self) -> None:
        if self.execute("env", SYSTEM_PYTHON, "-c", "import pyverbs").returncode:
            self.skipTest("needs pyverbs")
        script = Path(__file__).with_name("pyverbs_user.py")
        self.assertEqual(self.output("--require-traffic", SYSTEM_PYTHON, script), "hello 0 hello 1")
