// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The other end of a ring stops, dies or scribbles. */
#include <signal.h>

#include "tests/ring/common.h"
#include "tests/support/process.h"
#include "tests/support/verbs.h"

#define COUNT 16
#define BLOCK (2 * KIB)
#define LONGEST_LIFE_US 3000
#define ROUNDS 100

/* Where cma is allowed, only an atomic has to wait for the owner. */
static void post_for_owner(struct endpoint *ep, uint64_t id)
{
	post(ep, ring_is_the_only_way() ? IBV_WR_RDMA_WRITE : IBV_WR_ATOMIC_FETCH_AND_ADD, .id = id,
	     .length = ring_is_the_only_way() ? BLOCK : WORD, .offset = id % COUNT * BLOCK,
	     .remote_offset = id % COUNT * BLOCK, .compare_add = 1);
}

static void leave_in_ring(struct endpoint *ep)
{
	memset(ep->buffer, 0, ep->size);
	for (uint64_t id = 0; id < COUNT; id++)
		post_for_owner(ep, id);
	/* Those that are taken back go in again one at a time. */
	wait_until(ring_backlog() >= (ring_is_forced() ? COUNT : 1));
}

static const struct {
	const char *name;
	bool sleeps;
} clients[] = {
	{ "client_polls", false },
	{ "client_sleeps", true },
};

TEST_EACH(writes_to_a_stopped_owner_wait_only_if_there_is_no_other_way, clients)
{
	struct endpoint *ep = ring_pair(OPTIONS(.size = COUNT * BLOCK, .channel = true));
	struct tally tally = {};
	uint32_t seed = 0;

	do {
		seed++;
		stop_between_polls(ep);
		if (in_parent()) {
			tally = tally_start();
			fill_pattern(ep->buffer, ep->size, seed);
			for (uint64_t id = 0; id < COUNT; id++)
				post(ep, IBV_WR_RDMA_WRITE, .offset = id * BLOCK,
				     .remote_offset = id * BLOCK, .length = BLOCK,
				     .unsignalled = id < COUNT - 1);
			if (ring_is_the_only_way()) {
				expect_no_wc(ep->cq);
				peer_continue(ep->peer);
			}
			if (row->sleeps) {
				assert_ok(ibv_req_notify_cq(ep->cq, false));
				expect_cq_event(ep->cq);
			}
			expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
			/* The slots that were taken back still hold the old bytes. */
			memset(ep->buffer, 0, BLOCK);
			complete(ep, IBV_WR_RDMA_WRITE, .length = BLOCK);
			peer_continue(ep->peer);
			use_ring(ep);
		}
		sync_polling(ep);
		if (in_child()) {
			assert_filled(ep->buffer, BLOCK, 0);
			fill_pattern(ep->buffer, BLOCK, seed);
			assert_pattern(ep->buffer, ep->size, seed);
		}
	} while (!was_seen(ep, ring_is_the_only_way() ? tally_update(&tally)->done > COUNT :
							tally_update(&tally)->withdrawn > 1));
}

static const struct {
	const char *name;
	bool fails_first;
} resets[] = {
	{ "reset", false },
	{ "error_then_reset", true },
};

/* The new connection starts at the PSN of the first old request, which the owner still expects. */
TEST_EACH(requests_left_in_the_ring_do_not_land_after_a_reset, resets)
{
	struct endpoint *ep = ring_pair(OPTIONS(.size = COUNT * BLOCK));

	stop_between_polls(ep);
	if (in_parent()) {
		struct ibv_qp_init_attr init;
		struct ibv_qp_attr attr;

		assert_ok(ibv_query_qp(ep->qp, &attr, IBV_QP_SQ_PSN, &init));
		leave_in_ring(ep);
		if (row->fails_first) {
			assert_ok(endpoint_modify(ep, IBV_QPS_ERR, 0));
			expect_wcs(ep->cq, 0, COUNT, IBV_WC_WR_FLUSH_ERR);
		}
		assert_ok(endpoint_modify(ep, IBV_QPS_RESET, 0));
		ep->attr.sq_psn = attr.sq_psn;
		endpoint_advance(ep, IBV_QPS_RTS);
		assert_true(ring_backlog() == COUNT || !ring_is_forced());
		peer_continue(ep->peer);
		use_ring(ep);
		expect_no_wc(ep->cq);
		assert_filled(ep->buffer, ep->size, 0);
	}
	sync_polling(ep);
	if (in_child())
		assert_blank(ep->buffer, ep->size);
	assert_connection_works(ep);
}

TEST(client_falls_asleep_once_its_qp_to_a_stopped_owner_is_gone)
{
	struct endpoint *ep = ring_pair(OPTIONS(.size = COUNT * BLOCK));

	stop_between_polls(ep);
	if (in_child())
		return;
	leave_in_ring(ep);
	assert_ok(release(ep->qp));
	wait_until(others_stay_asleep(IDLE_MS));
}

static struct endpoint *impatient_pair(void)
{
	struct endpoint *ep = ring_fork(OPTIONS(.size = COUNT * BLOCK));

	ep->attr.timeout = 8; /* 1 ms */
	ring_connect(ep);
	return ep;
}

TEST(requests_that_a_killed_owner_never_saw_time_out_and_flush)
{
	struct endpoint *ep = impatient_pair();

	stop_between_polls(ep);
	leave_in_ring(ep);
	peer_kill(ep->peer);
	expect_wc(ep->cq, 0, IBV_WC_RETRY_EXC_ERR);
	expect_wcs(ep->cq, 1, COUNT - 1, IBV_WC_WR_FLUSH_ERR);
	expect_no_wc(ep->cq);
}

TEST(stream_to_an_owner_that_is_killed_times_out_and_flushes)
{
	struct endpoint *ep = impatient_pair();
	uint64_t posted = 0, next = 0;
	struct tally tally;
	struct ibv_wc wc;

	start_polling(ep);
	while (in_child())
		poll_briefly();
	chance_seed(1);
	tally = tally_start();
	do {
		while (posted < next + COUNT)
			post_for_owner(ep, posted++);
		if (next == COUNT) {
			assert_true(tally_update(&tally)->done >= COUNT);
			signal_after(ep->peer, SIGKILL, pick(LONGEST_LIFE_US));
		}
		wc = next_wc(ep->cq);
		assert_int_equal(wc.wr_id, next++);
	} while (wc.status == IBV_WC_SUCCESS);
	assert_true(next > COUNT && signal_was_sent());
	assert_int_equal(wc.status, IBV_WC_RETRY_EXC_ERR);
	expect_wcs(ep->cq, next, posted - next, IBV_WC_WR_FLUSH_ERR);
	peer_kill(ep->peer);
}

/* Its own requests may end in any way. The owner is kept busy with a ring that is always full. */
static void scribble_until_told(struct endpoint *ep)
{
	struct tally tally;
	struct ibv_wc wc;

	/* So that the slots hold requests that make some sense. */
	for (size_t i = 0; i < ring_slots; i++) {
		post_for_owner(ep, i);
		if (i % COUNT == COUNT - 1)
			expect_wcs(ep->cq, i + 1 - COUNT, COUNT, IBV_WC_SUCCESS);
	}
	ring_attach();
	tally = tally_start();
	ring_flood();
	wait_until(tally_update(&tally)->ignored);
	peer_sync(ep->peer);
	chance_seed(1);
	while (!readable_within(ep->peer->socket, 0)) {
		ring_scribble(64u << pick(8));
		try_post(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = WORD);
		ibv_poll_cq(ep->cq, 1, &wc);
		ring_flood();
		usleep(10);
	}
}

static void stream_checked(struct endpoint *ep)
{
	const size_t half = ep->size / 2;
	struct tally tally;

	complete(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = WORD);
	ring_attach();
	tally = tally_start();
	for (uint32_t round = 0; round < ROUNDS; round++) {
		fill_pattern(ep->buffer, half, round);
		post(ep, IBV_WR_RDMA_WRITE, .id = 0, .length = half);
		post(ep, IBV_WR_RDMA_READ, .id = 1, .offset = half, .length = half);
		post(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = 2, .length = WORD,
		     .remote_offset = half, .compare_add = 1);
		expect_wcs(ep->cq, 0, 3, IBV_WC_SUCCESS);
		assert_pattern(ep->buffer + half, half, round);
		assert_int_equal(*word_at(ep, 0), round);
		tally_update(&tally);
	}
	assert_true(tally.done >= ROUNDS);
}

static void poll_until_message(struct endpoint *ep)
{
	struct ibv_wc wc;

	while (!readable_within(ep->peer->socket, 0)) {
		for (int i = 0; i < COUNT; i++)
			assert_int_equal(ibv_poll_cq(ep->cq, 1, &wc), 0);
		usleep(10);
	}
}

/* Here the parent is the owner. Each of its two connections has a PD of its own. */
TEST(client_that_scribbles_on_its_ring_harms_no_other_client)
{
	struct peer *children[2] = {}, *parent = fork_children(children, 2);
	const struct endpoint_options *options = OPTIONS(.size = COUNT * BLOCK);
	struct endpoint *scribbler, *sound;

	if (in_child() && children[1]) {
		sound = endpoint_to(parent, options);
		peer_sync(parent);
		stream_checked(sound);
		peer_sync(parent);
		return;
	}
	scribbler = endpoint_to(parent ?: children[0], options);
	if (in_child()) {
		scribble_until_told(scribbler);
		peer_sync(parent);
		return;
	}
	sound = endpoint_to(children[1], options);
	*word_at(sound, sound->size / 2) = 0;
	poll_until_message(scribbler);
	peer_sync(scribbler->peer);
	peer_sync(sound->peer);
	poll_until_message(sound);
	peer_sync(sound->peer);
	peer_sync(scribbler->peer);
	assert_pattern(sound->buffer, sound->size / 2, ROUNDS - 1);
	assert_blank(sound->buffer + sound->size / 2 + WORD, sound->size / 2 - WORD);
	assert_int_equal(qp_state(sound->qp), IBV_QPS_RTS);
	expect_no_event(sound->context);
}
