#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Usage: in-fabric.sh SECONDS ARBEL-RUN [OPTION]... PROGRAM [ARG]...
#
# Runs a program on a fabric, and with a TMPDIR, that are its own and are then
# removed. The time limit is kept here because ctest's would kill the clean-up.
set -eu

seconds=$1
launcher=$2
shift 2

TMPDIR=$(mktemp -d --tmpdir arbel-test.XXXXXX)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT
trap 'exit 1' HUP INT TERM

timeout --foreground --verbose --kill-after=5 "$seconds" \
	"$launcher" --fabric "$TMPDIR/fabric" "$@"
