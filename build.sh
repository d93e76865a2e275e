#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
set -eu

usage() {
	cat <<-END
		Usage: $0 [demo | test [CTEST OPTION]... | bench [OPTION]...]
		Install any missing Debian packages and build Arbel in build/. Then:

		  demo    run stock verbs programs and a sync event on the software device
		  test    run the tests
		  bench   measure speed and scale
	END
}

root=$(dirname "$(readlink -f "$0")")
build=$root/build
# shellcheck source=cmake/debian-packages.sh
. "$root/cmake/debian-packages.sh"

action=${1-build}
[ $# -eq 0 ] || shift
packages=
case $action in
build | demo) [ $# -eq 0 ] || fail "$action takes no arguments, but got '$1'" ;;
test) packages=$TEST_PACKAGES ;;
bench) packages=$BENCH_PACKAGES ;;
-h | --help)
	usage
	exit
	;;
*) fail "unknown action '$action'; use demo, test or bench" ;;
esac

# shellcheck disable=SC2086 # a list of names
install_packages $packages

# A build directory that exists keeps its own generator.
CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} cmake -S "$root" -B "$build"
cmake --build "$build" --parallel "$(nproc)"

case $action in
demo) exec "$root/examples/demo.sh" "$build" ;;
test) cd "$build" && exec ctest --parallel "$(nproc)" --output-on-failure --no-tests=error "$@" ;;
bench) exec "$root/tools/bench/run" "$build" "$@" ;;
esac
