# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The installed man pages cover the installed calls and tools, and agree with them."""

import re
import shutil
import unittest
from pathlib import Path

import abi
from installation import InstallationTest

OURS = r"(?:arbeldv|rdma_sync)\w*"


def without_spaces(text: str) -> str:
    return re.sub(r"\s", "", text)


@unittest.skipUnless(shutil.which("pandoc"), "needs pandoc, which builds the pages")
class Manual(InstallationTest):
    def pages(self, section: str) -> dict[str, Path]:
        return {page.stem: page for page in self.prefix.glob(f"share/man/man{section}/*")}

    def text_of(self, page: Path) -> str:
        return re.sub(r"\\f\[\w*\]|\\&|\\(?=-)", "", page.read_text())

    def section(self, page: Path, title: str) -> str:
        [text] = re.findall(rf"^\.SH {title}\n(.*?)^\.SH", self.text_of(page), re.M | re.S)
        return str(text)

    def prototypes(self) -> dict[str, str]:
        text = "".join(header.read_text() for header in self.headers)
        pattern = rf"^(?:static inline )?(\w[\w *]*[ *]\s*({OURS})\([^;{{]*\))\s*[;{{]"
        return {name: prototype for prototype, name in re.findall(pattern, text, re.M)}

    def test_there_is_a_page_for_each_call_and_no_other(self) -> None:
        exported = {name for _, name, _ in abi.exports(self.libraries)}
        self.assertTrue(exported)
        self.assertLessEqual(exported, set(self.prototypes()))
        self.assertEqual(set(self.pages("3")), set(self.prototypes()))

    def test_there_is_a_page_for_each_tool_and_no_other(self) -> None:
        self.assertEqual(set(self.pages("1")), {tool.name for tool in self.tools})

    def test_a_page_has_each_name_that_leads_to_it(self) -> None:
        for name, page in self.pages("?").items():
            self.assertIn(name, re.findall(r"[\w-]+", self.section(page, "NAME")))

    def test_a_synopsis_has_the_headers_prototype(self) -> None:
        for name, prototype in self.prototypes().items():
            with self.subTest(name):
                synopsis = self.section(self.pages("3")[name], "SYNOPSIS")
                self.assertIn(without_spaces(prototype), without_spaces(synopsis))

    def test_a_tools_page_has_each_option_of_its_help(self) -> None:
        for tool in self.tools:
            options = set(re.findall(r"--\w[\w-]*", self.help_of(tool)))
            documented = set(re.findall(r"--\w[\w-]*", self.text_of(self.pages("1")[tool.name])))
            self.assertEqual(options - documented, set(), tool.name)

    def test_references_to_our_pages_lead_somewhere(self) -> None:
        for page in self.pages("?").values():
            for name, section in re.findall(rf"({OURS}|arbel[\w-]+)\((\d)\)", self.text_of(page)):
                self.assertIn(name, list(self.pages(section)), page.name)
