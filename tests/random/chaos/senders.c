// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Clients send numbered messages to one UD QP, or to one XRC SRQ, where even the responder
 * is shared. It always has a receive for each, so every message arrives once and in order.
 */
#include <inttypes.h>

#include "tests/random/chaos/supervisor.h"
#include "tests/support/chance.h"
#include "tests/support/xrc.h"

#define BURST 8
#define LONGEST_DATAGRAM KIB
#define SLOT (3 * PAGE)
#define BURSTS_PER_TARGET 8

static const struct service {
	const char *name;
	bool is_xrc;
} services[] = { { "ud", false }, { "xrc", true } };

/* The start of a message. The rest follows from it. */
union label {
	struct {
		uint32_t number, incarnation;
	};
	uint64_t whole;
};

static struct {
	struct address address;
	struct inbox_address inbox;
	_Atomic uint64_t next[RANKS]; /* the label that the server expects */
	_Atomic uint64_t messages;
} * shared;

static bool is_xrc;
static int domain;

static uint32_t length_of(union label label)
{
	size_t longest = is_xrc && label.number % 2 ? SLOT : LONGEST_DATAGRAM;

	return sizeof(label) + scramble(label.whole) % (longest - sizeof(label));
}

static void check_message(const uint8_t *message, uint32_t length)
{
	union label label, next;

	memcpy(&label, message, sizeof(label));
	assert_int_equal(length, length_of(label));
	assert_memory_equal(message + sizeof(label), noise_at(label.whole), length - sizeof(label));
	next.whole = shared->next[label.incarnation % RANKS];
	/* The agent may come to a dead sender's last message after its successor's first. */
	if (label.incarnation < next.incarnation && was_killed(label.incarnation))
		return;
	assert_int_equal(label.number, label.incarnation == next.incarnation ? next.number : 0);
	label.number++;
	shared->next[label.incarnation % RANKS] = label.whole;
	shared->messages++;
}

static void offer(struct endpoint *ep, struct inbox *inbox, uint64_t slot)
{
	if (inbox)
		inbox_post(inbox, slot, slot * SLOT, SLOT);
	else
		post_recv(ep, .id = slot, .offset = slot * SLOT, .length = SLOT);
}

static void serve(struct rank *place)
{
	struct endpoint *ep = endpoint_open(
		OPTIONS(.type = IBV_QPT_UD, .size = DEFAULT_DEPTH * SLOT, .channel = true));
	struct inbox *inbox = is_xrc ? inbox_create(ep, open_domain(ep->context, domain)) : NULL;
	uint32_t header = is_xrc ? 0 : GRH_SIZE;
	struct ibv_wc wc;
	int count;

	endpoint_advance(ep, IBV_QPS_RTS);
	for (uint64_t slot = 0; slot < DEFAULT_DEPTH; slot++)
		offer(ep, inbox, slot);
	shared->address = ep->local;
	if (inbox)
		shared->inbox = inbox->address;
	assert_ok(ibv_req_notify_cq(ep->cq, false));
	place->ready = true;
	while (!place->retire) {
		if (!readable_within(ep->cq->channel->fd, QUIET_MS))
			continue;
		expect_cq_event(ep->cq);
		assert_ok(ibv_req_notify_cq(ep->cq, false));
		while ((count = ibv_poll_cq(ep->cq, 1, &wc)) == 1) {
			assert_int_equal(wc.status, IBV_WC_SUCCESS);
			check_message(ep->buffer + wc.wr_id * SLOT + header, wc.byte_len - header);
			offer(ep, inbox, wc.wr_id);
			place->cycles++;
		}
		assert_ok(count);
	}
	expect_no_event(ep->context);
}

static void send_burst(struct endpoint *ep, union label *label)
{
	for (uint64_t i = 0; i < BURST; i++, label->number++) {
		struct request request = { .opcode = IBV_WR_SEND,
					   .id = i,
					   .offset = i * SLOT,
					   .length = length_of(*label) };
		uint8_t *message = ep->buffer + request.offset;

		memcpy(message, label, sizeof(*label));
		memcpy(message + sizeof(*label), noise_at(label->whole),
		       request.length - sizeof(*label));
		if (is_xrc)
			xrc_post_request(ep, shared->inbox, &request);
		else
			assert_ok(post_request(ep, &request));
	}
	expect_wcs(ep->cq, 0, BURST, IBV_WC_SUCCESS);
	wait_until(shared->next[label->incarnation % RANKS] == label->whole);
}

static struct endpoint *open_datagram_sender(void)
{
	struct endpoint *ep = endpoint_open(OPTIONS(.type = IBV_QPT_UD, .size = BURST * SLOT));

	endpoint_aim(ep, &shared->address);
	endpoint_connect(ep);
	return ep;
}

static void send_all(struct rank *place)
{
	struct endpoint *ep = is_xrc ? sender_open(BURST * SLOT) : open_datagram_sender();
	struct ibv_xrcd *xrcd = is_xrc ? open_domain(ep->context, domain) : NULL;
	struct ibv_qp *target = is_xrc ? xrc_link(ep, xrcd) : NULL;
	union label label = { .incarnation = place->incarnation };

	place->ready = true;
	while (!place->retire) {
		send_burst(ep, &label);
		place->cycles++;
		if (target && one_in(BURSTS_PER_TARGET)) {
			assert_ok(release(target));
			target = xrc_link(ep, xrcd);
		}
	}
}

static void run(int rank)
{
	(rank == SERVER ? serve : send_all)(&job->ranks[rank]);
}

TEST_EACH(every_message_arrives_whatever_befalls_the_other_senders, services)
{
	shared = shared_zeroed(sizeof(*shared));
	is_xrc = row->is_xrc;
	domain = domain_file();
	supervise(&(struct scenario){ .first_stopped = FIRST_CLIENT,
				      .first_killed = FIRST_VICTIM,
				      .kills = 30,
				      .stops = 30,
				      .run = run });
	print_message("%" PRIu64 " messages\n", shared->messages);
}
