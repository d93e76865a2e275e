# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Containers and other confined places. Nobody chooses the way to memory."""

import os
import shutil
import unittest
from pathlib import Path

from pair import PairTest
from support import needs_root

UNKNOWN_UID = 54321
READ_ONLY = """
mount --bind fabric fabric
for point in $(findmnt --raw --noheadings --output TARGET); do
    case $point in
    /proc*|*/fabric) ;;
    *) mount -o remount,bind,ro "$point" ;;
    esac
done
if touch file 2>/dev/null; then exit 1; fi
"""


class Places(PairTest):
    def as_unknown_user(self) -> list[str]:
        """Root could read the memory of any process."""
        if os.geteuid():
            return []
        self.program = Path(shutil.copy(self.program, self.directory))
        self.relocate("public")
        os.chown(self.directory, UNKNOWN_UID, UNKNOWN_UID)
        return ["setpriv", f"--reuid={UNKNOWN_UID}", f"--regid={UNKNOWN_UID}", "--clear-groups"]

    def container(self, name: str) -> list[str]:
        """It has the fabric under a path of its own, and shares no other writable directory."""
        (self.directory / name).mkdir()
        setup = f"mount --bind fabric {name}; mount -t tmpfs none fabric"
        setup += "; mount -t tmpfs -o size=64m none /dev/shm"
        kinds = ["--net", "--ipc", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        return [*self.in_namespace("mount", setup, kinds), "env", f"ARBEL_FABRIC={name}"]

    def test_seccomp_on_one_side_or_both(self) -> None:
        self.converse(self.side("filtered"), self.side("plain"))
        self.both("filtered")

    def test_a_peer_that_is_not_dumpable(self) -> None:
        user = self.as_unknown_user()
        self.converse(self.side("not_dumpable", user), self.side("plain", user))
        self.both("not_dumpable", user)

    def test_two_containers_whose_processes_have_the_same_id(self) -> None:
        self.fabric.mkdir(0o700)
        self.converse(*(self.side("plain", self.container(name)) for name in ("a", "b")))

    def test_a_container_and_its_host(self) -> None:
        self.fabric.mkdir(0o700)
        self.converse(self.side("plain", self.container("a")), self.side("plain"))

    def test_a_read_only_root(self) -> None:
        self.fabric.mkdir(0o700)
        self.both("plain", self.in_namespace("mount", READ_ONLY))

    @needs_root
    def test_an_unknown_user_with_no_home(self) -> None:
        self.assertNotIn("HOME", self.environment)
        self.both("plain", self.as_unknown_user())

    def test_a_message_larger_than_dev_shm(self) -> None:
        del self.environment["ARBEL_FABRIC"]
        container = self.in_namespace("mount", "mount -t tmpfs -o size=64m none /dev/shm")
        self.converse(self.side("large", container))

    def test_few_descriptors(self) -> None:
        self.both("plain", ("prlimit", "--nofile=64"))

    def test_little_memory(self) -> None:
        """At 32 KiB of lockable memory or less, libibverbs prints a warning to all but root."""
        lockable = 33 << 10 if os.geteuid() else 0
        self.both("plain", ("prlimit", f"--memlock={lockable}", "--stack=1048576"))

    @unittest.skipIf(os.environ["SANITIZED"] == "1", "the sanitizer reserves terabytes")
    def test_little_address_space(self) -> None:
        """Each process maps 128 MiB, mostly holes, for itself and for each peer."""
        self.both("plain", ("prlimit", f"--as={512 << 20}"))

    @unittest.skipIf(os.environ["SANITIZED"] == "1", "the sanitizer reserves terabytes")
    def test_too_little_address_space_is_named(self) -> None:
        result = self.launch(self.program, "threads", under=("prlimit", f"--as={48 << 20}"))
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, "(?m)^arbel: .*Cannot allocate memory$")

    def test_too_few_descriptors_is_an_error_and_no_hang(self) -> None:
        statuses = {
            self.launch(self.program, "threads", under=("prlimit", f"--nofile={limit}")).returncode
            for limit in range(5, 24)
        }
        self.assertEqual(statuses, {0, 1})

    def test_a_disk_that_is_full_at_any_stage_is_named(self) -> None:
        """The device takes what it needs when it is opened, so it then works or says why not."""
        outcomes = set()
        self.fabric.mkdir(0o700)
        for kib in range(300, 2800, 250):
            disk = self.in_namespace("mount", f"mount -t tmpfs -o size={kib}k,mode=700 none fabric")
            result = self.launch(self.program, "threads", under=disk)
            if result.returncode:
                self.assertRegex(result.stderr, "(?m)^arbel: .*No space left on device$")
            outcomes.add(result.returncode)
        self.assertEqual(outcomes, {0, 1})

    def test_jobs_on_different_fabrics_never_meet(self) -> None:
        self.converse(*(self.side("stranger", inside=["--fabric", name]) for name in ("a", "b")))
