#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Holds a build's public ABI against abi.txt, which may only grow.

The ABI is a set of facts, one a line: each exported symbol with its version and type, each
structure's members, and each constant. They are read from the libraries, and from the debugging
information of a file that includes the headers.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

RECORD = Path(__file__).with_name("abi.txt")
OURS = re.compile(r"arbeldv_|rdma_sync_", re.IGNORECASE)
PROBE = "abi_probe_"


@dataclass
class Entry:
    """One of DWARF's, with the DW_ prefixes dropped."""

    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Entry"] = field(default_factory=list)
    type: "Entry | None" = None

    @property
    def name(self) -> str:
        return self.attributes.get("name", "")

    def number(self, attribute: str) -> int:
        return int(self.attributes.get(attribute, "0"), 0)


def output(*command: str | Path, text: str = "") -> str:
    environment = {**os.environ, "LC_ALL": "C"}
    return subprocess.check_output(command, input=text, text=True, env=environment)


def exports(libraries: Path) -> Iterator[tuple[str, str, str]]:
    """The soname, name and version of each symbol."""
    for library in sorted(libraries.glob("lib*.so")):
        [soname] = re.findall(r"soname: \[(.*)\]", output("readelf", "--dynamic", library))
        for line in output("nm", "--dynamic", "--defined-only", library).splitlines():
            _, kind, symbol = line.split()
            name, _, version = symbol.replace("@@", "@").partition("@")
            if kind != "A":  # a version's own name
                yield soname, name, version


def read_entries(file: Path) -> list[Entry]:
    entries: dict[int, Entry] = {}
    path: list[Entry] = []
    for line in output("readelf", "--debug-dump=info", file).splitlines():
        if match := re.match(r" <(\d+)><(\w+)>.*\(DW_TAG_(\w+)\)", line):
            path[int(match[1]) :] = [entries.setdefault(int(match[2], 16), Entry(match[3]))]
            if len(path) > 1:
                path[-2].children.append(path[-1])
        elif match := re.match(r" +<\w+> +DW_AT_(\w+) *: (?:\(.*\): )?(.*)", line):
            path[-1].attributes[match[1]] = match[2].strip()
    for entry in entries.values():
        if "type" in entry.attributes:
            entry.type = entries[int(entry.attributes["type"].strip("<>"), 16)]
    return list(entries.values())


def compile_probe(headers: Path, symbols: set[str]) -> list[Entry]:
    flags = shlex.split(output("pkg-config", "--cflags", "libibverbs"))
    compiler: list[str | Path] = [os.environ.get("CC", "cc"), "-I", headers, *flags, "-xc", "-"]
    text = "".join(f"#include <{path.relative_to(headers)}>\n" for path in headers.rglob("*.h"))
    for name in re.findall(r"^#define (\w+) +\S", output(*compiler, "-E", "-dM", text=text), re.M):
        if OURS.match(name):
            text += f"enum {{ {PROBE}{name} = {name} }};\n"
    text += "".join(f"__typeof__({name}) *{PROBE}{name};\n" for name in symbols)
    with tempfile.TemporaryDirectory() as directory:
        probe = Path(directory, "probe.o")
        debugging = ("-gdwarf-4", "-fno-eliminate-unused-debug-types")
        output(*compiler, *debugging, "-c", "-o", probe, text=text)
        return read_entries(probe)


def spell(entry: Entry | None) -> str:
    """A type, read from right to left."""
    if not entry:
        return "void"
    if entry.tag in ("base_type", "typedef"):
        return entry.name
    if entry.tag == "pointer_type":
        return f"{spell(entry.type)} *"
    if entry.tag in ("const_type", "volatile_type"):
        return f"{spell(entry.type)} {entry.tag.removesuffix('_type')}"
    if entry.tag == "subroutine_type":
        return f"{spell(entry.type)} ({', '.join(spell(one.type) for one in entry.children)})"
    if entry.tag == "array_type":
        bounds = (one.number("count") or one.number("upper_bound") + 1 for one in entry.children)
        return spell(entry.type) + "".join(f"[{bound}]" for bound in bounds)
    keyword = {"structure_type": "struct", "union_type": "union", "enumeration_type": "enum"}
    return f"{keyword[entry.tag]} {entry.name}".strip()


def members(path: str, record: Entry, base: int = 0) -> Iterator[str]:
    for member in record.children:
        offset = base + member.number("data_member_location")
        if member.tag != "member" or member.name.startswith("reserved"):
            continue
        if member.type and spell(member.type) in ("struct", "union"):
            yield from members(f"{path}.{member.name}".rstrip("."), member.type, offset)
        else:
            yield f"member {path}.{member.name}: at {offset}, {spell(member.type)}"


def facts_of(entry: Entry) -> Iterator[str]:
    name = entry.name.removeprefix(PROBE)
    if not OURS.match(name):
        return
    if entry.tag == "enumerator":
        yield f"constant {name}: {entry.number('const_value')}"
    elif entry.tag == "typedef":
        yield f"typedef {name}: {spell(entry.type)}"
    elif entry.tag == "variable" and entry.type:
        yield f"call {name}: {spell(entry.type.type)}"
    elif entry.tag in ("structure_type", "union_type") and entry.children:
        yield from members(name, entry)
        # One that leads with comp_mask is passed with its size, and may grow.
        if entry.children[0].name != "comp_mask":
            yield f"size {name}: {entry.number('byte_size')}"


def facts(build: Path) -> set[str]:
    symbols = list(exports(build / "lib"))
    entries = compile_probe(build / "include", {name for _, name, _ in symbols})
    return {f"symbol {soname} {version}: {name}" for soname, name, version in symbols} | {
        fact for entry in entries for fact in facts_of(entry)
    }


def breaches(recorded: set[str], found: set[str]) -> list[str]:
    versions = {fact.partition(":")[0] for fact in recorded if fact.startswith("symbol")}
    late = (fact for fact in found - recorded if fact.partition(":")[0] in versions)
    return sorted(f"no longer holds: {fact}" for fact in recorded - found) + sorted(
        f"needs a new version in the map file: {fact}" for fact in late
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build directory")
    parser.add_argument("--record", action="store_true", help="add what is new to abi.txt")
    arguments = parser.parse_args()

    recorded, found = set(RECORD.read_text().splitlines()), facts(arguments.build)
    faults = breaches(recorded, found)
    if not faults and arguments.record:
        RECORD.write_text("".join(f"{fact}\n" for fact in sorted(found)))
    elif not faults:
        faults = sorted(f"new; add it with --record: {fact}" for fact in found - recorded)
    for fault in faults:
        print(fault, file=sys.stderr)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
