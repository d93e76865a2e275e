// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Sync events that another process updates with ordinary work requests. */
#include "tests/support/dv.h"

static const struct place {
	const char *name;
	bool callers;
	bool registered; /* in the endpoint's buffer, whose pages peers may map */
} places[] = {
	{ "devices", false, false },
	{ "registered_pages", true, true },
	{ "small_malloc", true, false },
};

/* Each side gets an event with a CQ of its own, and aims its requests at the other's. */
static struct arbeldv_sync *share_sync(struct endpoint *ep, const struct place *place,
				       uint32_t access)
{
	struct ibv_comp_channel *channel = own(ibv_create_comp_channel(ep->context));
	struct ibv_cq *cq = own(ibv_create_cq(ep->context, 8, NULL, channel, 0));
	struct arbeldv_sync_handle handle;
	struct arbeldv_sync *sync;
	void *counter = NULL;

	if (place->registered)
		counter = memset(ep->buffer + ep->size / 2, 0, sizeof(uint64_t));
	else if (place->callers)
		counter = buffer_alloc(BUFFER_MALLOC, sizeof(uint64_t));
	sync = make_sync(ep->pd, .cq = cq, .counter = counter, .access = access);

	assert_ok(arbeldv_sync_export(sync, &handle));
	peer_send(ep->peer, &handle, sizeof(handle));
	peer_receive(ep->peer, &handle, sizeof(handle));
	assert_ok(arbeldv_sync_import(&handle, &ep->remote.buffer, &ep->remote.rkey));
	return sync;
}

/* Each returns what the request left in the first word of the buffer. */
static uint64_t run(struct endpoint *ep, struct request request)
{
	request.length = sizeof(uint64_t);
	complete_at(HERE, ep, &request);
	return *(uint64_t *)ep->buffer;
}

static uint64_t remote_add(struct endpoint *ep, uint64_t amount)
{
	return run(ep, (struct request){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
					 .compare_add = amount });
}

static uint64_t remote_swap(struct endpoint *ep, uint64_t expected, uint64_t value)
{
	return run(ep, (struct request){ .opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
					 .compare_add = expected,
					 .swap = value });
}

static void remote_write(struct endpoint *ep, uint64_t value, unsigned int flags)
{
	*(uint64_t *)ep->buffer = value;
	run(ep, (struct request){ .opcode = IBV_WR_RDMA_WRITE, .flags = flags });
}

TEST_EACH(add_swap_and_write_each_fire_their_arm, places)
{
	const uint64_t values[] = { 5, 60, UINT64_C(0x700000000007), 8000 };
	struct endpoint *ep = endpoint_pair(NULL);
	struct arbeldv_sync *sync = share_sync(ep, row, ACCESS_REMOTE);

	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		assert_ok(arbeldv_sync_arm(sync, ALL_BITS, ARBELDV_SYNC_EQ, values[i], i));
	peer_sync(ep->peer);
	if (in_parent()) {
		assert_int_equal(remote_add(ep, values[0]), 0);
		assert_int_equal(remote_swap(ep, values[0], values[1]), values[0]);
		remote_write(ep, values[2], 0);
		remote_write(ep, values[3], IBV_SEND_INLINE);
		remote_write(ep, 1, 0);
	}
	peer_sync(ep->peer);
	for (size_t i = 0; in_child() && i < ARRAY_SIZE(values); i++)
		expect_met(sync->cq, i, values[i]);
	assert_int_equal(arbeldv_sync_get(sync), in_child());
}

TEST_EACH(request_that_changes_nothing_fires_nothing, places)
{
	struct endpoint *ep = endpoint_pair(NULL);
	struct arbeldv_sync *sync = share_sync(ep, row, ACCESS_REMOTE);

	assert_ok(arbeldv_sync_set(sync, 7));
	assert_ok(arbeldv_sync_arm(sync, ALL_BITS, ARBELDV_SYNC_CHANGED, 0, 0));
	peer_sync(ep->peer);
	assert_int_equal(run(ep, (struct request){ .opcode = IBV_WR_RDMA_READ }), 7);
	assert_int_equal(remote_add(ep, 0), 7);
	assert_int_equal(remote_swap(ep, 6, 9), 7);
	remote_write(ep, 7, 0);
	peer_sync(ep->peer);
	expect_no_wc(sync->cq);
}

TEST_EACH(write_of_one_byte_fires_with_the_whole_value, places)
{
	struct endpoint *ep = endpoint_pair(NULL);
	struct arbeldv_sync *sync = share_sync(ep, row, ACCESS_REMOTE);
	uint64_t expected = UINT64_C(0x0102030405060708);

	assert_ok(arbeldv_sync_set(sync, expected));
	assert_ok(arbeldv_sync_arm(sync, ALL_BITS, ARBELDV_SYNC_CHANGED, 0, 1));
	peer_sync(ep->peer);
	complete(ep, IBV_WR_RDMA_WRITE, .length = 1, .remote_offset = 3);
	((uint8_t *)&expected)[3] = BLANK;
	expect_met(sync->cq, 1, expected);
	peer_sync(ep->peer);
}

static const struct {
	const char *name;
	uint32_t access;
	bool destroyed;
	struct request request;
} refusals[] = {
	{ "atomic_without_right",
	  IBV_ACCESS_REMOTE_WRITE,
	  false,
	  { .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .compare_add = 1 } },
	{ "write_without_right",
	  IBV_ACCESS_REMOTE_ATOMIC,
	  false,
	  { .opcode = IBV_WR_RDMA_WRITE, .length = 8 } },
	{ "read_without_right",
	  IBV_ACCESS_REMOTE_ATOMIC,
	  false,
	  { .opcode = IBV_WR_RDMA_READ, .length = 8 } },
	{ "write_past_the_end",
	  ACCESS_REMOTE,
	  false,
	  { .opcode = IBV_WR_RDMA_WRITE, .length = 9 } },
	{ "after_destroy", ACCESS_REMOTE, true, { .opcode = IBV_WR_RDMA_WRITE, .length = 8 } },
};

TEST_EACH(refused_request_leaves_the_counter_alone, refusals)
{
	struct endpoint *ep = endpoint_pair(NULL);
	struct arbeldv_sync *sync = share_sync(ep, &places[1], row->access);
	const uint64_t *counter = sync->counter;

	if (row->destroyed)
		assert_ok(release(sync));
	peer_sync(ep->peer);
	if (in_parent()) {
		assert_ok(post_request(ep, &row->request));
		expect_wc(ep->cq, 0, IBV_WC_REM_ACCESS_ERR);
	}
	peer_sync(ep->peer);
	assert_int_equal(*counter, 0);
}

static void sleep_until_at_least(struct arbeldv_sync *sync, uint64_t value)
{
	assert_ok(arbeldv_sync_arm(sync, ALL_BITS, ARBELDV_SYNC_GE, value, value));
	assert_ok(ibv_req_notify_cq(sync->cq, 0));
	expect_cq_event(sync->cq);
	expect_met(sync->cq, value, value);
}

TEST_EACH(remote_add_wakes_a_sleeping_process, places)
{
	struct endpoint *ep = endpoint_pair(NULL);
	struct arbeldv_sync *sync = share_sync(ep, row, IBV_ACCESS_REMOTE_ATOMIC);

	if (in_child()) {
		sleep_until_at_least(sync, 3);
		return;
	}
	for (int i = 0; i < 3; i++) {
		sleep_ms(QUIET_MS);
		remote_add(ep, 1);
	}
}

/* Each side sleeps for every update, which races with its arming; one lost stops the game. */
TEST_EACH(no_wake_up_is_lost_in_a_ping_pong, places)
{
	struct endpoint *ep = endpoint_pair(NULL);
	struct arbeldv_sync *sync = share_sync(ep, row, ACCESS_REMOTE);
	unsigned int seed = in_parent() ? 5 : 6;

	for (uint64_t round = 1; round <= 1500; round++) {
		if (in_child())
			sleep_until_at_least(sync, round);
		jitter(&seed);
		if (round % 3 == 0)
			remote_add(ep, 1);
		else if (round % 3 == 1)
			remote_swap(ep, round - 1, round);
		else
			remote_write(ep, round, 0);
		jitter(&seed);
		if (in_parent())
			sleep_until_at_least(sync, round);
	}
	peer_sync(ep->peer);
}

TEST_EACH(local_and_remote_adds_are_atomic_with_each_other, places)
{
	const uint64_t adds = 2000, local_step = UINT64_C(1) << 32;
	struct endpoint *ep = endpoint_pair(NULL);
	struct arbeldv_sync *sync = share_sync(ep, row, ACCESS_REMOTE);
	uint64_t total = adds * (local_step + 1);

	assert_ok(arbeldv_sync_arm(sync, ALL_BITS, ARBELDV_SYNC_EQ, total, 1));
	for (uint64_t i = 0; i < adds; i++) {
		assert_ok(arbeldv_sync_add(sync, local_step, NULL));
		remote_add(ep, 1);
	}
	expect_met(sync->cq, 1, total);
	peer_sync(ep->peer);
}
