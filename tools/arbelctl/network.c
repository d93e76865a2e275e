// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What --netdev needs of the host. Without an interface, nothing here counts as broken. */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "softhca/base/config.h"
#include "softhca/layout/request.h"
#include "softhca/port/netdev.h"
#include "tools/arbelctl/doctor.h"

#define AMPLE_BUFFER (4 << 20)

/* The most that a socket may ask for; the kernel doubles it for its own overhead. */
static int buffer_limit(int option)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), size = INT32_MAX;
	socklen_t length = sizeof(size);

	if (fd < 0)
		return 0;
	if (setsockopt(fd, SOL_SOCKET, option, &size, length) ||
	    getsockopt(fd, SOL_SOCKET, option, &size, &length))
		size = 0;
	close(fd);
	return size / 2;
}

static void examine_buffers(void)
{
	int in = buffer_limit(SO_RCVBUF), out = buffer_limit(SO_SNDBUF);
	bool are_ample = in >= AMPLE_BUFFER && out >= AMPLE_BUFFER;
	bool is_slow = !are_ample && config_get()->netdev;

	finding(is_slow ? VERDICT_SLOW : VERDICT_OK, "sockets",
		is_slow ? "Raise net.core.rmem_max and net.core.wmem_max to 4194304." : NULL,
		"buffers of %d KiB in and %d KiB out%s", in >> 10, out >> 10,
		are_ample ? "" : "; under --netdev, bursts from other hosts overflow them");
}

static void examine_mtu(const struct netdev *netdev)
{
	uint32_t mtu = mtu_bytes(netdev_path_mtu(netdev));

	finding(mtu < MAX_MTU_BYTES ? VERDICT_SLOW : VERDICT_OK, "MTU",
		mtu < MAX_MTU_BYTES ? "If the whole network can take it, raise the MTU to 4200." :
				      NULL,
		"%u, which carries %u bytes in a packet", netdev->mtu, mtu);
}

static void examine_interface(const char *name)
{
	struct netdev netdev;

	if (netdev_check() || netdev_read(&netdev)) {
		finding(VERDICT_BROKEN, "interface", "Choose another; 'ip link' lists them.",
			"it cannot be used, as the message above says");
		return;
	}
	if (!netdev.is_running)
		finding(VERDICT_BROKEN, "interface", "Bring it up, and connect it.",
			"%s has no carrier, so the port is down", name);
	else if (!netdev.address_count)
		finding(VERDICT_BROKEN, "interface", "Give it an IP address.",
			"%s has no address, so the port has no GID", name);
	else
		finding(VERDICT_OK, "interface", NULL, "%s is up, and has an address", name);
	examine_mtu(&netdev);
}

void network_examine(void)
{
	if (config_get()->netdev)
		examine_interface(config_get()->netdev);
	examine_buffers();
}
