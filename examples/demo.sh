#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Shows stock verbs programs, then a sync event, on the software Arbel.
set -euo pipefail

readonly TIME_LIMIT=60
server=

fail() {
	echo "${0##*/}: $*" >&2
	exit 1
}

clean_up() {
	if [[ -n $server ]]; then
		kill "$server" 2>/dev/null || true
		wait
		printf 'The ib_write_lat server printed:\n%s\n' "$(<"$scratch/server.log")" >&2
	fi
	rm -rf "$scratch"
}

# port_has_state PORT PATTERN; a trial connection would use up the server's only accept().
port_has_state() {
	grep -Eqs "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ $2 " /proc/net/tcp{,6}
}

unused_port() {
	local port=$((20000 + $$ % 10000))

	while port_has_state "$port" ..; do
		port=$((port + 1))
	done
	echo "$port"
}

show_latency() {
	local port
	port=$(unused_port)

	printf '\n$ arbel-run ib_write_lat -F -p %s &' "$port"
	"${launch[@]}" ib_write_lat -F -p "$port" >"$scratch/server.log" 2>&1 &
	server=$!
	until port_has_state "$port" 0A; do
		kill -0 "$server" 2>/dev/null || fail "the ib_write_lat server ended before it listened"
		sleep 0.02
	done

	show ib_write_lat -F -p "$port" 127.0.0.1
	wait "$server" || fail "the ib_write_lat server failed with status $?"
	server=
}

show() {
	printf '\n$ arbel-run %s\n' "$*"
	"${launch[@]}" "$@" || fail "$1 failed with status $?"
}

[[ $# -eq 1 ]] || fail "usage: $0 BUILD_DIRECTORY"
for program in "$1/bin/arbel-run" "$1/bin/sync-wakeup"; do
	[[ -x $program ]] || fail "$program is missing; run ./build.sh"
done
bin=$(realpath -- "$1/bin")

scratch=$(mktemp -d)
trap clean_up EXIT
launch=(timeout --foreground "$TIME_LIMIT" "$bin/arbel-run" --fabric "$scratch/fabric" --)

show ibv_devinfo
show_latency
show "$bin/sync-wakeup"
