// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/wire/wire.h"

#include <errno.h>
#include <string.h>

#include "softhca/base/config.h"
#include "softhca/fabric/fabric.h"
#include "softhca/fabric/multicast.h"
#include "softhca/roce/capture.h"
#include "softhca/wire/congestion.h"
#include "softhca/wire/receiver.h"
#include "softhca/wire/relay.h"
#include "softhca/wire/rx.h"
#include "softhca/wire/socket.h"
#include "softhca/wire/steering.h"
#include "softhca/wire/tx-batch.h"

static const char *cause_of(int error)
{
	switch (error) {
	case EADDRINUSE:
		return "it is taken, by rxe, by a process of another fabric or by another program";
	case EAFNOSUPPORT:
		return "the kernel has no IPv6 sockets, which carry IPv4 too";
	case EBUSY:
		return "a stopped process holds the fabric's lock";
	default:
		return strerror(error);
	}
}

int wire_open(void)
{
	int error;

	if (!config_get()->netdev)
		return 0;
	/* An index of 0 would listen on every interface. */
	error = port_interface() ? tx_batches_create() : ENODEV;
	device_lock();
	error = error ?: steering_open(port_interface()) ?: rx_open();
	device_unlock();
	if (!error && capture_is_on())
		socket_want_whole_ip_info();
	if (error)
		report("cannot use UDP port %u on %s: %s", ROCE_PORT, config_get()->netdev,
		       cause_of(error));
	return error;
}

void wire_close(void)
{
	receiver_forget();
	congestion_forget();
	relays_close();
	rx_close();
	steering_close();
	tx_batches_destroy();
}

void wire_send(const struct ip_info *ip_info, const struct packet *packet)
{
	struct tx_batch *batch = tx_batch_open(ip_info);

	tx_batch_add(batch, packet);
	tx_batch_close(batch);
}

static bool has_our_qp(const uint8_t gid[16])
{
	for (uint32_t position = 0, qpn; (qpn = multicast_next(gid, &position)); position++)
		if (fabric_own_index(NUMBERS_QP, qpn) != NO_INDEX)
			return true;
	return false;
}

int wire_follow_group(const uint8_t gid[16])
{
	struct in6_addr group;
	int error;

	if (!config_get()->netdev)
		return 0;
	memcpy(&group, gid, sizeof(group));
	error = socket_set_membership(&group, has_our_qp(gid));
	return error == EADDRINUSE ? 0 : error;
}
