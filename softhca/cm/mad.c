// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/cm/mad.h"

#include "softhca/cm/mad-format.h"
#include "softhca/counters.h"

void mad_receive(const struct envelope *envelope, const struct packet *packet, bool relayed)
{
	struct cm_message message;

	(void)envelope;
	if (!relayed && !mad_decode(packet->payload, packet->payload_size, &message))
		counters_error(0, PORT_RCV_ERRORS);
}
