# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The fabric directory: where it is, when it is made, and when it is refused."""

import os

from support import DEVICE, NOBODY, LauncherTest, needs_root


class Fabric(LauncherTest):
    def assert_both_refuse(self, cause: str) -> None:
        """The model must check too: the directory can change after the launch."""
        self.assert_refused(self.launch("true"), cause)
        words = ("env", f"ARBEL_FABRIC={self.fabric}", "test", "-e", DEVICE)
        result = self.launch("--fabric=elsewhere", *words)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"\Aarbel: [^\n]*\n\Z")
        self.assertIn(cause, result.stderr)

    def test_default(self) -> None:
        private_shm = self.in_namespace("mount", "mount -t tmpfs none /dev/shm")
        path = self.output("printenv", "ARBEL_FABRIC", env={"ARBEL_FABRIC": ""}, under=private_shm)
        self.assertEqual(path, "/dev/shm/arbel-0")

    def test_path_is_made_absolute(self) -> None:
        path = self.output("--fabric", "my fabric//", "printenv", "ARBEL_FABRIC")
        self.assertEqual(path, f"{self.directory}/my fabric")

    def test_is_made_only_when_the_device_is_looked_for(self) -> None:
        self.output("ls", "/dev", "/sys/class")
        self.assertFalse(self.fabric.exists())
        self.output("test", "-e", DEVICE)
        self.assertEqual(self.fabric.stat().st_mode & 0o777, 0o700)

    def test_may_be_our_own_link(self) -> None:
        (self.directory / "real").mkdir(0o700)
        self.fabric.symlink_to("real")
        self.assertRegex(self.output("realpath", DEVICE), "^/sys/devices/")

    def test_wrong_mode(self) -> None:
        self.fabric.mkdir()
        self.fabric.chmod(0o750)
        self.assert_both_refuse(f"{self.fabric}: its mode is 0750 and must be 0700")

    def test_not_a_directory(self) -> None:
        self.fabric.touch()
        self.assert_both_refuse(f"{self.fabric}: not a directory")

    def test_missing_parent(self) -> None:
        self.fabric /= "below"
        self.environment["ARBEL_FABRIC"] = str(self.fabric)
        self.assert_both_refuse(f"{self.fabric}: cannot make it: No such file")

    def test_dangling_link(self) -> None:
        self.fabric.symlink_to("nowhere")
        self.assert_both_refuse(f"{self.fabric}: cannot open it: No such file")

    def test_overlong_path(self) -> None:
        self.assert_refused(self.launch("--fabric", "x/" * 3000, "true"), "path is longer than")

    def test_read_only_filesystem(self) -> None:
        self.fabric.mkdir()
        read_only = self.in_namespace("mount", "mount -t tmpfs -o ro,mode=700 none fabric")
        self.assert_refused(self.launch("true", under=read_only), "Read-only file system")

    def test_full_filesystem(self) -> None:
        self.fabric.mkdir()
        tiny = self.in_namespace("mount", "mount -t tmpfs -o size=16k,mode=700 none fabric")
        result = self.launch("sh", "-c", f"test -e {DEVICE} || ls fabric/sysfs", under=tiny)
        self.assertRegex(result.stderr, r"\Aarbel: [^\n]*No space left on device\n\Z")
        self.assertEqual((result.returncode, result.stdout), (0, ""))

    @needs_root
    def test_wrong_owner(self) -> None:
        self.fabric.mkdir(0o700)
        os.chown(self.fabric, NOBODY, NOBODY)
        self.assert_both_refuse(f"{self.fabric}: its owner is user {NOBODY}, not user 0")

    @needs_root
    def test_another_users_link(self) -> None:
        (self.directory / "real").mkdir(0o700)
        self.fabric.symlink_to("real")
        os.lchown(self.fabric, NOBODY, NOBODY)
        self.assert_both_refuse(f"its owner is user {NOBODY}")

    @needs_root
    def test_ordinary_user(self) -> None:
        self.assertIn("arbel0", self.output("ibv_devices", under=self.as_nobody()))
        self.assertEqual(self.fabric.stat().st_uid, NOBODY)
