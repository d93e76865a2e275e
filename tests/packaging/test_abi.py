# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The build keeps the recorded ABI, and abi.py would notice if it did not."""

import os
import re
import shutil
import sys
from pathlib import Path

import abi
from support import BUILD_DIR, LauncherTest, Result

SOURCE_DIR = Path(__file__).resolve().parents[2]
DV, SYNC = "include/infiniband/arbeldv.h", "include/rdma/rdma_sync.h"


class Abi(LauncherTest):
    def setUp(self) -> None:
        super().setUp()
        self.environment = dict(os.environ)
        self.copy = self.directory / "build"
        shutil.copytree(BUILD_DIR / "include", self.copy / "include")
        (self.copy / "lib").mkdir()
        for library in BUILD_DIR.glob("lib/lib*.so"):
            (self.copy / "lib" / library.name).symlink_to(library)
        self.tool = shutil.copy(abi.__file__, self.directory)
        shutil.copy(abi.RECORD, self.directory)

    def check(self, *options: str) -> Result:
        return self.execute(sys.executable, self.tool, self.copy, *options)

    def edit(self, header: str, old: str, new: str) -> None:
        text = (self.copy / header).read_text()
        self.assertIn(old, text)
        (self.copy / header).write_text(text.replace(old, new, 1))

    def export(self, versions: dict[str, list[str]]) -> None:
        """Replaces libarbel with a library of empty functions."""
        library, source, script = self.copy / "lib/libarbel.so", "stub.c", "stub.map"
        library.unlink()
        with open(self.directory / source, "w") as code, open(self.directory / script, "w") as map:
            for version, names in versions.items():
                code.writelines(f"void {name}(void) {{}}\n" for name in names)
                map.write(f"{version} {{ {'; '.join(names)}; }};\n")
        link = f"-Wl,-soname,libarbel.so.1,--version-script={script}"
        self.assertEqual(self.execute("cc", "-shared", link, "-o", library, source).stderr, "")

    def exported(self) -> dict[str, list[str]]:
        versions: dict[str, list[str]] = {}
        for soname, name, version in abi.exports(BUILD_DIR / "lib"):
            if soname == "libarbel.so.1":
                versions.setdefault(version, []).append(name)
        return versions

    def assert_broken(self, *faults: str) -> None:
        for options in (), ("--record",):
            result = self.check(*options)
            self.assertEqual(result.returncode, 1)
            for fault in faults:
                self.assertIn(fault, result.stderr)

    def test_the_build_is_as_recorded(self) -> None:
        result = self.check()
        self.assertEqual(result.returncode, 0, "\n" + result.stderr)

    def test_debian_lists_the_same_symbols(self) -> None:
        listed = {
            (text.split()[0], name, version)
            for text in map(Path.read_text, SOURCE_DIR.glob("debian/*.symbols"))
            for name, version in re.findall(r"^ (\w+)@(\S+)", text, re.M)
        }
        self.assertEqual(listed, set(abi.exports(BUILD_DIR / "lib")))

    def test_each_kind_of_change_to_a_header_is_a_breach(self) -> None:
        self.edit(DV, "uint32_t eqn;", "uint32_t inserted, eqn;")
        self.edit(DV, "uint32_t max_sync_arms;", "int32_t max_sync_arms;")
        self.edit(DV, "\tARBELDV_EQ_FIRED,", "\tARBELDV_EQ_FIRED = 1,")
        self.edit(DV, "__be64 addr;", "__be64 addr, appended;")
        self.edit(SYNC, "RDMA_SYNC_BLOB_SIZE 48", "RDMA_SYNC_BLOB_SIZE 56")
        self.edit(SYNC, "rdma_sync_fd(rdma_sync_t event", "rdma_sync_fd(rdma_sync_t event, int")
        self.edit(SYNC, "uint64_t rdma_sync_export_t", "uint32_t rdma_sync_export_t")
        self.assert_broken(
            "member arbeldv_eq.eqn",
            "member arbeldv_device_attr.max_sync_arms",
            "constant ARBELDV_EQ_ARMED",
            "size arbeldv_sync_handle",
            "constant RDMA_SYNC_BLOB_SIZE",
            "call rdma_sync_fd",
            "typedef rdma_sync_export_t",
        )

    def test_a_symbol_may_not_leave_or_join_a_recorded_version(self) -> None:
        versions = self.exported()
        versions["ARBEL_1.0"].remove("arbeldv_arm_eq")
        versions["ARBEL_1.0"].append("arbeldv_new")
        self.export(versions)
        self.edit(DV, "bool arbeldv_is", "void arbeldv_new(void);\nbool arbeldv_is")
        self.assert_broken(
            "no longer holds: symbol libarbel.so.1 ARBEL_1.0: arbeldv_arm_eq",
            "needs a new version in the map file: symbol libarbel.so.1 ARBEL_1.0: arbeldv_new",
        )

    def test_growth_passes_once_it_is_recorded(self) -> None:
        self.export({**self.exported(), "ARBEL_9.9": ["arbeldv_new"]})
        self.edit(DV, "bool arbeldv_is", "void arbeldv_new(void);\nbool arbeldv_is")
        self.edit(DV, "uint64_t failed_faults;", "uint64_t failed_faults, appended;")
        self.assertRegex(self.check().stderr, r"\A(new; .*\n){3}\Z")
        self.assertEqual([self.check("--record").returncode, self.check().returncode], [0, 0])
