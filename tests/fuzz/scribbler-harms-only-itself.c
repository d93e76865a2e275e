// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A child fills a ring or the doorbell records of one connection with noise, again and
 * again, while its parent sends to it. Each of the parent's requests must complete,
 * and a second connection between the two must lose nothing.
 */
#include <string.h>

#include "providers/arbel/cq.h"
#include "providers/arbel/qp.h"
#include "providers/arbel/srq.h"
#include "tests/support/chance.h"
#include "tests/support/harness.h"

#define ROUNDS 6
#define DEPTH 16
#define MESSAGES 8
#define LENGTH 64

enum queue {
	OF_QP,
	OF_SRQ,
	OF_CQ,
};

static const struct {
	const char *name;
	enum queue queue;
	bool records;
} victims[] = {
	{ "qp-ring", OF_QP, false },   { "qp-records", OF_QP, true },
	{ "srq-ring", OF_SRQ, false }, { "srq-record", OF_SRQ, true },
	{ "cq-ring", OF_CQ, false },   { "cq-records", OF_CQ, true },
};

/* Light noise leaves much that still makes sense, which gets further. */
static void scribble(void *data, size_t size, unsigned int odds)
{
	for (size_t i = 0; data && i < size; i++)
		if (one_in(odds))
			((volatile uint8_t *)data)[i] = one_in(2) ? pick(4) : pick(256);
}

/*
 * A wide entry's payload fields are spared. They are a pointer and a lock of the
 * program's own, so noise there can crash or hang it, as noise in its heap would.
 */
static void scribble_on_entries(struct arbel_cq *cq, unsigned int odds)
{
	bool wide = !arbel_ring_is_own(&cq->ring);

	for (uint32_t index = 0; index <= cq->mask; index++)
		scribble(arbel_cq_entry(cq, index, wide),
			 wide ? offsetof(struct arbel_wide_cqe, payload_length) :
				sizeof(struct arbel_cqe),
			 odds);
}

static void scribble_on(struct endpoint *ep, enum queue queue, bool records, unsigned int odds)
{
	struct arbel_ring *ring = &to_arbel_qp(ep->qp)->ring;
	const struct arbel_queue *last = &to_arbel_qp(ep->qp)->sq;

	if (queue == OF_SRQ) {
		ring = &to_arbel_srq(ep->qp->srq)->ring;
		last = &to_arbel_srq(ep->qp->srq)->queue;
	} else if (queue == OF_CQ) {
		ring = &to_arbel_cq(ep->cq)->ring;
	}
	if (!records && queue == OF_CQ)
		scribble_on_entries(to_arbel_cq(ep->cq), odds);
	else if (!records)
		scribble(ring->buffer, arbel_queue_end(&last->geometry), odds);
	for (int group = 0; records && group < ARBEL_GROUP_COUNT; group++)
		scribble(ring->record[group], sizeof(union arbel_doorbell), min_u64(odds, 4));
}

/* The parent's receives are all that the child may write to. */
static struct endpoint *connect_victim(struct endpoint *sound, enum queue queue)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = DEPTH, .max_sge = 1 } };
	struct ibv_srq *srq = queue == OF_SRQ ? own(ibv_create_srq(sound->pd, &init)) : NULL;
	struct endpoint *ep = endpoint_open(
		OPTIONS(.pd = sound->pd, .srq = srq, .size = 8 * KIB, .cap = { DEPTH, DEPTH }));

	endpoint_meet(ep, sound->peer);
	ep->attr.timeout = 8;
	ep->attr.retry_cnt = ep->attr.rnr_retry = ep->attr.min_rnr_timer = 1;
	if (in_parent())
		ep->attr.qp_access_flags = 0;
	endpoint_connect(ep);
	post_recvs(ep, MESSAGES, LENGTH);
	peer_sync(ep->peer);
	return ep;
}

static void send_to_scribbler(struct endpoint *ep)
{
	for (uint64_t id = 100; id < 100 + MESSAGES; id++) {
		struct ibv_wc wc;

		post(ep, id % 2 ? IBV_WR_SEND : IBV_WR_RDMA_WRITE_WITH_IMM, .id = id,
		     .length = LENGTH, .offset = 4 * KIB);
		do
			wc = next_wc(ep->cq);
		while (wc.wr_id < MESSAGES);
		assert_int_equal(wc.wr_id, id);
	}
}

static void exchange(struct endpoint *ep, uint32_t seed)
{
	post_recv(ep, .id = 1, .offset = KIB, .length = KIB);
	fill_pattern(ep->buffer, KIB, seed + in_child());
	post(ep, IBV_WR_SEND, .id = 2, .length = KIB);
	expect_wc(ep->cq, 2, IBV_WC_SUCCESS);
	expect_wc(ep->recv_cq, 1, IBV_WC_SUCCESS);
	assert_pattern(ep->buffer + KIB, KIB, seed + in_parent());
}

TEST_EACH(peer_and_other_qps_go_on, victims)
{
	struct peer *peer = peer_fork();
	struct ibv_pd *pd = open_pd();
	struct ibv_cq *recv_cq = own(ibv_create_cq(pd->context, 1, NULL, NULL, 0));
	struct endpoint *sound = endpoint_to(peer, OPTIONS(.pd = pd, .recv_cq = recv_cq));

	chance_seed(row - victims);
	for (unsigned int round = 0; round < ROUNDS; round++) {
		struct endpoint *ep = connect_victim(sound, row->queue);

		for (int i = 0; in_child() && i < MESSAGES; i++) {
			scribble_on(ep, row->queue, row->records, 1u << 2 * (round % 4));
			try_post(ep, IBV_WR_SEND, .length = LENGTH);
			if (!i)
				peer_sync(peer);
		}
		if (in_parent()) {
			peer_sync(peer);
			send_to_scribbler(ep);
		}
		exchange(sound, 2 * round);
		if (in_parent())
			assert_blank(ep->buffer + MESSAGES * LENGTH, ep->size - MESSAGES * LENGTH);
		assert_ok(release(ep->qp));
	}
}
