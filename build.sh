#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
set -eu

usage() {
	cat <<-END
		Usage: $0 [demo | test [CTEST OPTION]... | bench [OPTION]... | bundle [CMAKE OPTION]...]
		Install any missing Debian packages and build Arbel in build/. Then:

		  demo    run stock verbs programs and a sync event on the software device
		  test    run the tests
		  bench   measure speed and scale

		With bundle, build in build-bundle/ instead: one tarball for any rdma-core and glibc 2.28.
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
bundle) ;;
-h | --help)
	usage
	exit
	;;
*) fail "unknown action '$action'; use demo, test, bench or bundle" ;;
esac

# shellcheck disable=SC2086 # a list of names
install_packages $packages
[ "$action" != bundle ] || exec "$root/bundle/build" "$@"

# A build directory that exists keeps its own generator.
CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} cmake -S "$root" -B "$build"
cmake --build "$build" --parallel "$(nproc)"

case $action in
demo) exec "$root/examples/demo.sh" "$build" ;;
test)
	# Many tests wait out a timeout, or spin for a fixed time, so several share each CPU.
	cd "$build"
	exec ctest --parallel $((4 * $(nproc))) --output-on-failure --no-tests=error "$@"
	;;
bench) exec "$root/tools/bench/run" "$build" "$@" ;;
esac
