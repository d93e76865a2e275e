// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Many requests of one QP are in the ring at once, and behave as if they went one by one. */
#include "tests/ring/common.h"

#define COUNT 24
#define RECEIVES 3
#define MESSAGES 60
#define LONG (600 * KIB) /* more than the ring holds */

static const struct size {
	const char *name;
	uint32_t length;
} sizes[] = {
	{ "in_slot", 16 },
	{ "one_fragment", 3000 },
	{ "three_fragments", 70 * KIB },
};

/* Each message is followed by a write of its number to the first word. */
static void send_numbered(struct endpoint *ep, uint32_t length)
{
	for (uint64_t i = 0; i < MESSAGES; i++) {
		*word_at(ep, i * WORD) = i + 1;
		post(ep, IBV_WR_SEND, .id = 2 * i, .offset = PAGE + i, .length = length);
		post(ep, IBV_WR_RDMA_WRITE, .id = 2 * i + 1, .offset = i * WORD, .length = WORD);
	}
}

static void receive_slowly(struct endpoint *ep, uint32_t length, const uint8_t *sent)
{
	for (uint64_t first = 0; first < MESSAGES; first += RECEIVES) {
		poll_briefly();
		assert_in_range(load_relaxed(word_at(ep, 0)), 0, first);
		for (uint64_t i = 0; i < RECEIVES; i++)
			post_recv(ep, .id = first + i, .offset = PAGE + i * length,
				  .length = length);
		for (uint64_t i = 0; i < RECEIVES; i++) {
			assert_int_equal(expect_wc(ep->cq, first + i, IBV_WC_SUCCESS).byte_len,
					 length);
			assert_ok(memcmp(ep->buffer + PAGE + i * length, sent + first + i, length));
		}
	}
}

TEST_EACH(stream_waits_for_each_receive_and_nothing_overtakes, sizes)
{
	struct endpoint *ep = ring_fork(OPTIONS(.size = 2 * PAGE + RECEIVES * row->length,
						.cap = { 2 * MESSAGES, RECEIVES }));
	uint8_t *sent = in_parent() ? ep->buffer + PAGE : own_zeroed(row->length + MESSAGES);
	struct tally tally = {};

	ep->attr.min_rnr_timer = 1;
	ring_connect(ep);
	fill_pattern(sent, row->length + MESSAGES, 1);
	do {
		*word_at(ep, 0) = 0;
		start_polling(ep);
		sync_polling(ep);
		if (in_parent()) {
			tally = tally_start();
			send_numbered(ep, row->length);
			for (uint64_t id = 0; id < 2 * MESSAGES; id++, tally_update(&tally))
				expect_wc(ep->cq, id, IBV_WC_SUCCESS);
		} else {
			receive_slowly(ep, row->length, sent);
		}
		sync_polling(ep);
		if (in_child())
			assert_int_equal(*word_at(ep, 0), MESSAGES);
	} while (!was_seen(ep, tally.not_ready && tally.ignored));
}

/* Each block in the child's first half goes to its second, through one block of the parent's. */
TEST_EACH(write_sends_what_the_read_before_it_has_brought, sizes)
{
	const size_t half = COUNT * row->length;
	struct endpoint *ep = ring_pair(OPTIONS(.size = 2 * half));
	struct tally tally = tally_start();

	if (in_child())
		fill_pattern(ep->buffer, half, 1);
	do {
		memset(ep->buffer + half, BLANK, half);
		start_polling(ep);
		for (uint64_t i = 0; in_parent() && i < COUNT; i++) {
			post(ep, IBV_WR_RDMA_READ, .id = 2 * i, .length = row->length,
			     .remote_offset = i * row->length);
			/* On one host, the device fences every request. */
			post(ep, IBV_WR_RDMA_WRITE, .id = 2 * i + 1, .length = row->length,
			     .remote_offset = half + i * row->length,
			     .flags = i % 2 ? IBV_SEND_FENCE : 0);
		}
		if (in_parent())
			expect_wcs(ep->cq, 0, 2 * COUNT, IBV_WC_SUCCESS);
		sync_polling(ep);
		if (in_child())
			assert_ok(memcmp(ep->buffer + half, ep->buffer, half));
	} while (!was_seen(ep, tally_update(&tally)->done >= 2 * COUNT));
}

static const struct drain {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length;
	uint64_t count, begun; /* of the requests that precede the change of state */
} drains[] = {
	{ "adds", IBV_WR_ATOMIC_FETCH_AND_ADD, WORD, COUNT, COUNT },
	{ "writes", IBV_WR_RDMA_WRITE, 3000, COUNT, COUNT },
	{ "write_longer_than_the_ring", IBV_WR_RDMA_WRITE, LONG, 2, 1 },
};

/* Each turns a block of the owner's from zeros to ones. */
static void post_block(struct endpoint *ep, const struct drain *drain, uint64_t id)
{
	post(ep, drain->opcode, .id = id, .length = drain->length,
	     .remote_offset = id * drain->length, .compare_add = UINT64_MAX / UINT8_MAX);
}

/* Returns how many requests have completed. One that was taken back counts as not begun. */
static uint64_t drain_while_stopped(struct endpoint *ep, const struct drain *drain)
{
	uint64_t done = 0;
	struct ibv_wc wc;

	for (uint64_t id = 0; id < drain->count; id++)
		post_block(ep, drain, id);
	ep->attr.en_sqd_async_notify = true;
	assert_ok(endpoint_modify(ep, IBV_QPS_SQD, IBV_QP_EN_SQD_ASYNC_NOTIFY));
	post_block(ep, drain, drain->count);
	if (ring_is_forced()) {
		assert_true(ring_backlog() >= drain->begun);
		expect_no_event(ep->context);
	}
	peer_continue(ep->peer);
	expect_event(ep->qp, IBV_EVENT_SQ_DRAINED);
	while (ibv_poll_cq(ep->cq, 1, &wc)) {
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.wr_id, done++);
	}
	expect_no_wc(ep->cq);
	assert_in_range(done, 0, drain->count);
	if (ring_is_forced())
		assert_int_equal(done, drain->begun);
	return done;
}

TEST_EACH(draining_queue_ends_what_is_in_flight_and_begins_no_more, drains)
{
	struct endpoint *ep = ring_pair(OPTIONS(.size = (row->count + 1) * row->length));
	uint64_t done = 0, landed;

	memset(ep->buffer, in_parent(), ep->size);
	stop_between_polls(ep);
	if (in_parent())
		done = drain_while_stopped(ep, row);
	landed = peer_swap(ep->peer, done) * row->length;
	if (in_child()) {
		assert_filled(ep->buffer, landed, 1);
		assert_filled(ep->buffer + landed, ep->size - landed, 0);
	}
	sync_polling(ep);
	if (in_parent()) {
		assert_ok(endpoint_modify(ep, IBV_QPS_RTS, 0));
		expect_wcs(ep->cq, done, row->count + 1 - done, IBV_WC_SUCCESS);
	}
	sync_polling(ep);
	if (in_child())
		assert_filled(ep->buffer, ep->size, 1);
}

static const struct absence {
	const char *name;
	enum {
		ARMS_FIRST,
		ARMS_LAST,
		NEVER_CALLS
	} client;
	bool owner_polls;
} absences[] = {
	{ "arms_first", ARMS_FIRST, true },
	{ "arms_last", ARMS_LAST, true },
	{ "never_calls", NEVER_CALLS, true },
	{ "arms_first_and_owner_blocks", ARMS_FIRST, false },
	{ "arms_last_and_owner_blocks", ARMS_LAST, false },
	{ "never_calls_and_owner_blocks", NEVER_CALLS, false },
};

static bool starts_to_poll(void)
{
	poll_briefly();
	return ring_client_polls();
}

/* The first block goes out, and comes back as the second. An atomic's result follows them. */
static void post_and_leave(struct endpoint *ep, const struct absence *absence)
{
	uint64_t *flag = word_at(ep, 2 * LONG), blank = *flag;

	if (absence->client == ARMS_FIRST)
		assert_ok(ibv_req_notify_cq(ep->cq, false));
	post(ep, IBV_WR_RDMA_WRITE, .length = LONG, .unsignalled = true);
	post(ep, IBV_WR_RDMA_READ, .offset = LONG, .length = LONG, .unsignalled = true);
	post(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = 2 * LONG, .length = WORD);
	if (absence->client == ARMS_LAST)
		assert_ok(ibv_req_notify_cq(ep->cq, false));
	if (absence->client == NEVER_CALLS)
		wait_until(load_acquire(flag) != blank);
	else
		expect_cq_event(ep->cq);
	assert_ok(memcmp(ep->buffer + LONG, ep->buffer, LONG));
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
}

/* Each end has told the other that it polls, and so needs no waking. That is no longer so. */
TEST_EACH(requests_complete_though_the_polling_ends, absences)
{
	struct endpoint *ep = ring_pair(OPTIONS(.size = 2 * LONG + WORD, .channel = true));
	struct tally tally = {};
	uint8_t round = 0;

	do {
		if (in_parent()) {
			memset(ep->buffer, round++ % BLANK, LONG);
			memset(ep->buffer + LONG, BLANK, LONG + WORD);
		}
		start_polling(ep);
		if (in_parent())
			wait_until(starts_to_poll());
		sync_polling(ep);
		if (in_parent()) {
			tally = tally_start();
			post_and_leave(ep, row);
		}
		if (row->owner_polls)
			sync_polling(ep);
		else
			peer_sync(ep->peer);
	} while (!was_seen(ep, tally_update(&tally)->done + tally.withdrawn > 1));
}
