// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/wire/outbox.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "softhca/port/netdev.h"
#include "softhca/port/port.h"
#include "softhca/roce/capture.h"
#include "softhca/wire/socket.h"

#define OUTBOXES 4
/* Past this no datagram is begun: the receiver should be at work while we gather more. */
#define ENOUGH (48u << 10)

struct outbox {
	atomic_bool is_taken;
	bool can_segment;
	struct envelope envelope;
	unsigned int count;
	uint32_t used;
	uint32_t begun_size; /* of the packet at `used` */
	struct datagram datagrams[SOCKET_BATCH];
	uint8_t bytes[ENOUGH + DATAGRAM_MAX_SIZE];
};

static struct outbox *outboxes;

int outboxes_create(void)
{
	outboxes = calloc(OUTBOXES, sizeof(*outboxes));
	return outboxes ? 0 : ENOMEM;
}

void outboxes_destroy(void)
{
	free(outboxes);
	outboxes = NULL;
}

/* The kernel fills it in unseen, but a capture should show what was sent. */
static COLD void learn_hop_limit(struct envelope *envelope)
{
	if (!envelope_keeps_hop_limit(envelope))
		envelope->hop_limit = netdev_hop_limit(port_interface(), &envelope->destination);
}

struct outbox *outbox_open(const struct envelope *envelope)
{
	for (;; sched_yield()) {
		for (struct outbox *outbox = outboxes; outbox < outboxes + OUTBOXES; outbox++) {
			/* Pairs with the release in outbox_close(). */
			if (atomic_exchange_explicit(&outbox->is_taken, true, memory_order_acquire))
				continue;
			outbox->can_segment = socket_can_segment();
			outbox->envelope = *envelope;
			outbox->envelope.source_port = ROCE_PORT;
			if (unlikely(capture_is_on()))
				learn_hop_limit(&outbox->envelope);
			return outbox;
		}
	}
}

static void flush(struct outbox *outbox)
{
	/* A fault can take the port down while the interface is up. */
	if (outbox->count && !port_is_down(0))
		socket_send(&outbox->envelope, outbox->datagrams, outbox->count);
	outbox->count = outbox->used = 0;
}

void outbox_close(struct outbox *outbox)
{
	flush(outbox);
	atomic_store_explicit(&outbox->is_taken, false, memory_order_release);
}

/* The datagram that the begun packet may be added to, or NULL. */
static struct datagram *open_datagram(struct outbox *outbox)
{
	struct datagram *last;

	if (!outbox->count || !outbox->can_segment)
		return NULL;
	last = &outbox->datagrams[outbox->count - 1];
	if (outbox->begun_size > last->packet_size || last->size % last->packet_size ||
	    last->size + outbox->begun_size > DATAGRAM_MAX_SIZE ||
	    last->size == DATAGRAM_MAX_PACKETS * last->packet_size)
		return NULL;
	return last;
}

uint8_t *outbox_begin(struct outbox *outbox, const struct packet *packet)
{
	outbox->begun_size = packet_size(packet);
	if ((outbox->count == SOCKET_BATCH || outbox->used > ENOUGH) && !open_datagram(outbox))
		flush(outbox);
	return packet_encode(packet, outbox->bytes + outbox->used);
}

void outbox_commit(struct outbox *outbox)
{
	struct datagram *datagram = open_datagram(outbox);
	uint8_t *bytes = outbox->bytes + outbox->used;
	uint32_t size = outbox->begun_size;
	uint16_t id;

	if (!datagram) {
		datagram = &outbox->datagrams[outbox->count++];
		*datagram = (struct datagram){ .bytes = bytes, .packet_size = size };
	}
	id = datagram->size / datagram->packet_size;
	icrc_seal(&outbox->envelope, id, bytes, size);
	if (unlikely(capture_is_on()))
		capture_packet(&outbox->envelope, id, bytes, size);
	datagram->size += size;
	outbox->used += size;
}

void outbox_add(struct outbox *outbox, const struct packet *packet)
{
	uint8_t *payload = outbox_begin(outbox, packet);

	if (packet->payload_size)
		memcpy(payload, packet->payload, packet->payload_size);
	outbox_commit(outbox);
}
