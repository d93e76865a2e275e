// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/wire/wire.h"

#include <errno.h>
#include <string.h>

#include "softhca/base/config.h"
#include "softhca/fabric/fabric.h"
#include "softhca/fabric/multicast.h"
#include "softhca/roce/capture.h"
#include "softhca/wire/congestion.h"
#include "softhca/wire/intake.h"
#include "softhca/wire/outbox.h"
#include "softhca/wire/receiver.h"
#include "softhca/wire/relay.h"
#include "softhca/wire/socket.h"
#include "softhca/wire/station.h"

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
	error = port_interface() ? outboxes_create() : ENODEV;
	device_lock();
	error = error ?: station_open(port_interface()) ?: intake_open();
	device_unlock();
	if (!error && capture_is_on())
		socket_want_whole_envelopes();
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
	intake_close();
	station_close();
	outboxes_destroy();
}

void wire_send(const struct envelope *envelope, const struct packet *packet)
{
	struct outbox *outbox = outbox_open(envelope);

	outbox_add(outbox, packet);
	outbox_close(outbox);
}

static bool has_our_qp(const uint8_t gid[16])
{
	for (uint32_t position = 0, qpn, index; (qpn = multicast_next(gid, &position)); position++)
		if (fabric_find_number(NUMBERS_QP, qpn, &index) == member_self)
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
