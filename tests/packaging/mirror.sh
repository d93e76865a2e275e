# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# Sets mirror and release to the Debian that this machine's apt installs from.

# shellcheck disable=SC2016,SC2034 # apt's variables, and the caller's
read -r mirror release < <(apt-get indextargets --format '$(REPO_URI) $(CODENAME)' \
	'Created-By: Packages' 'Label: Debian' 'Component: main' | grep -v -e '-[a-z-]*$') ||
	fail "apt knows no Debian mirror; on Debian, run apt-get update"
