// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A request fails while later ones of its QP are already in the ring. */
#include "tests/ring/common.h"
#include "tests/support/verbs.h"
#include "tests/support/window.h"

#define COUNT 12
#define GOOD 5

static const struct stream {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length;
} streams[] = {
	{ "short_writes", IBV_WR_RDMA_WRITE, 16 },
	{ "long_writes", IBV_WR_RDMA_WRITE, 40 * KIB },
	{ "short_reads", IBV_WR_RDMA_READ, 16 },
	{ "long_reads", IBV_WR_RDMA_READ, 40 * KIB },
	{ "swaps", IBV_WR_ATOMIC_CMP_AND_SWP, WORD },
};

static void expect_failure(struct endpoint *ep, enum ibv_wc_status status)
{
	expect_wcs(ep->cq, 0, GOOD, IBV_WC_SUCCESS);
	expect_wc(ep->cq, GOOD, status);
	expect_wcs(ep->cq, GOOD + 1, COUNT - GOOD - 1, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(qp_state(ep->qp), IBV_QPS_ERR);
}

/* Each side fills its buffer with a byte of its own, and a request brings it the other's. */
static uint8_t filler(bool of_child)
{
	return of_child ? 0x11 : 0x22;
}

static void post_with_one_bad_key(struct endpoint *ep, const struct stream *stream)
{
	const uint64_t every_byte = UINT64_MAX / UINT8_MAX;
	const uint32_t key = ep->remote.rkey;

	for (uint64_t id = 0; id < COUNT; id++) {
		ep->remote.rkey = id == GOOD ? BAD_KEY : key;
		post(ep, stream->opcode, .id = id, .offset = id * stream->length,
		     .remote_offset = id * stream->length, .length = stream->length,
		     .compare_add = filler(true) * every_byte, .swap = filler(false) * every_byte);
	}
}

TEST_EACH(requests_behind_a_refused_one_flush_and_change_nothing, streams)
{
	struct endpoint *ep = ring_pair(OPTIONS(.size = COUNT * row->length));
	bool is_target = row->opcode != (in_child() ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE);
	size_t changed = is_target ? GOOD * row->length : 0;
	struct tally tally = {};

	do {
		memset(ep->buffer, filler(in_child()), ep->size);
		start_polling(ep);
		if (in_parent()) {
			tally = tally_start();
			post_with_one_bad_key(ep, row);
			expect_failure(ep, IBV_WC_REM_ACCESS_ERR);
			tally_update(&tally);
		}
		sync_polling(ep);
		if (in_child())
			expect_event(ep->qp, IBV_EVENT_QP_ACCESS_ERR);
		assert_filled(ep->buffer, changed, filler(in_parent()));
		assert_filled(ep->buffer + changed, ep->size - changed, filler(in_child()));
		reconnect(ep);
	} while (!was_seen(ep, tally.refused && tally.ignored));
}

static const struct {
	const char *name;
	uint8_t rnr_retry;
	uint32_t length;
} retries[] = {
	{ "none", 0, KIB },
	{ "three", 3, KIB },
	{ "three_for_two_fragments", 3, 40 * KIB },
};

/* The owner's QP is still sound, so only the order of requests keeps the writes from landing. */
TEST_EACH(requests_behind_a_send_that_runs_out_of_rnr_retries_change_nothing, retries)
{
	struct endpoint *ep = ring_fork(OPTIONS(.size = COUNT * row->length));
	const size_t received = GOOD * row->length;
	struct tally tally = {};

	ep->attr.rnr_retry = row->rnr_retry;
	ep->attr.min_rnr_timer = 1;
	ring_connect(ep);
	do {
		memset(ep->buffer, BLANK, ep->size);
		if (in_parent())
			fill_pattern(ep->buffer, ep->size, 1);
		else
			post_recvs(ep, GOOD, row->length);
		start_polling(ep);
		if (in_parent()) {
			tally = tally_start();
			for (uint64_t id = 0; id < COUNT; id++)
				post(ep, id <= GOOD ? IBV_WR_SEND : IBV_WR_RDMA_WRITE, .id = id,
				     .offset = id * row->length, .remote_offset = id * row->length,
				     .length = row->length);
			expect_failure(ep, IBV_WC_RNR_RETRY_EXC_ERR);
			tally_update(&tally);
		}
		sync_polling(ep);
		if (in_child()) {
			expect_wcs(ep->cq, 0, GOOD, IBV_WC_SUCCESS);
			post_recv(ep, .offset = received, .length = row->length);
			expect_no_wc(ep->cq);
			assert_int_equal(qp_state(ep->qp), IBV_QPS_RTS);
			assert_pattern(ep->buffer, received, 1);
			assert_blank(ep->buffer + received, ep->size - received);
		}
		reconnect(ep);
	} while (!was_seen(ep, tally.not_ready && tally.ignored));
}

/* One ring serves all the QPs of a client, and the owner remembers the keys that it has checked. */
TEST(window_of_type_2_is_refused_on_another_qp_of_the_ring)
{
	struct endpoint *tied = ring_pair(NULL);
	struct endpoint *other = endpoint_to(tied->peer, OPTIONS(.pd = tied->pd));
	uint32_t key = 0;

	if (in_child()) {
		struct ibv_mr *mr = own(ibv_reg_mr(tied->pd, tied->buffer, PAGE, BINDABLE));
		struct ibv_mw *mw = make_window(tied->pd, IBV_MW_TYPE_2);

		bind_window(tied, mw, VIEW(mr, tied->buffer, PAGE, IBV_ACCESS_REMOTE_ATOMIC));
		key = mw->rkey;
	}
	tied->remote.rkey = other->remote.rkey = peer_swap(tied->peer, key);
	other->remote.buffer = tied->remote.buffer;
	for (int i = 0; in_parent() && i < GOOD; i++)
		complete(tied, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = WORD);
	if (in_parent()) {
		post(other, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = 1, .length = WORD, .compare_add = 1);
		expect_wc(other->cq, 1, IBV_WC_REM_ACCESS_ERR);
	}
	peer_sync(tied->peer);
	assert_blank(tied->buffer, WORD);
}
