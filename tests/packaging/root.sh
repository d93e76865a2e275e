# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# Clean Debian roots, under build-packaging/. The functions act on $root, the latest.

# shellcheck source=tests/packaging/mirror.sh
. tests/packaging/mirror.sh
((EUID == 0)) || fail "making a Debian root takes root"
readonly work=$PWD/build-packaging

# As in a container, and unlike after chroot, its programs may make user namespaces.
# shellcheck disable=SC2016 # for the inner shell
readonly ENTER='
	mount --bind "$0" "$0" && cd "$0"
	mount -t proc proc proc && mount -t sysfs -o ro sysfs sys
	mount -t tmpfs shm dev/shm && mount -t devpts devpts dev/pts
	pivot_root . mnt && umount --lazy /mnt
	exec env -i PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive "$@"'

as_root() {
	unshare --mount --pid --kill-child sh -ec "$ENTER" "$root" "$@"
}

# as_user SCRIPT: in a login shell, with loopback for its only network.
as_user() {
	unshare --net sh -ec 'ip link set lo up && exec "$@"' sh \
		unshare --mount --pid --kill-child sh -ec "$ENTER" "$root" \
		runuser --login user --command "set -e; $1"
}

apt_in_root() {
	as_root apt-get --yes --quiet=2 --no-install-recommends -o Dpkg::Use-Pty=0 "$@" >/dev/null
}

bootstrap() {
	root=$work/partial
	rm -rf "$root"
	mkdir -p "$work"
	debootstrap --variant=minbase "$release" "$root" "$mirror" >"$work/debootstrap.log" ||
		fail "debootstrap failed; see $work/debootstrap.log"
	# However this machine reaches the mirror.
	cp /etc/hosts "$root/etc"
	apt-config dump | sed -En '/^Acquire::(Check-|https?::Proxy)/p' >"$root/etc/apt/apt.conf.d/host"
	echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/disposable"
	as_root useradd --create-home --shell /bin/bash user
	mv "$root" "$work/$release"
}

# new_root NAME [PACKAGE]...
new_root() {
	[[ -d $work/$release ]] || bootstrap
	root=$work/$1
	echo "--- a new root for $1"
	rm -rf "$root"
	cp -a "$work/$release" "$root"
	apt_in_root update
	apt_in_root install "${@:2}"
}

# give_user FILE...
give_user() {
	cp -r "$@" "$root/home/user"
	as_root chown -R user: /home/user
}

# Leaves the last commit in the user's arbel/.
give_user_the_source() {
	git archive --prefix=arbel/ HEAD | tar -x -C "$root/home/user"
	as_root chown -R user: /home/user
}
