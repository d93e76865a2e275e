// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* In a forked child, the calls that send the device no command fail as its commands do. */
#include "tests/support/dv.h"
#include "tests/support/window.h"

TEST(sync_event_is_neither_updated_nor_armed)
{
	struct endpoint *ep = endpoint_open(NULL);
	struct arbeldv_sync *sync = make_sync(ep->pd, .cq = ep->cq);
	struct peer *peer = peer_fork();

	if (in_child()) {
		assert_int_equal(arbeldv_sync_add(sync, 1, NULL), EIO);
		assert_int_equal(arbeldv_sync_set(sync, 1), EIO);
		assert_int_equal(arbeldv_sync_arm(sync, ALL_BITS, ARBELDV_SYNC_GE, 0, 1), EIO);
		assert_int_equal(arbeldv_sync_disarm(sync, 1), EIO);
	}
	peer_sync(peer);
	assert_int_equal(arbeldv_sync_get(sync), 0);
}

TEST(eq_keeps_its_events_for_the_parent)
{
	struct ibv_pd *pd = open_pd();
	struct arbeldv_eq *eq = make_eq(pd->context, .entries = 16, .flags = ARBELDV_EQ_INTERRUPT);
	struct ibv_cq *cq = make_ready_cq(pd, eq);
	struct arbeldv_eq_map map;
	struct peer *peer;

	assert_ok(ibv_req_notify_cq(cq, 0));
	peer = peer_fork();
	if (in_child()) {
		assert_int_equal(arbeldv_poll_eq(eq, 1, &(struct arbeldv_event){}), -EIO);
		assert_int_equal(arbeldv_wait_eq(eq, -1), EIO);
		assert_int_equal(arbeldv_arm_eq(eq), EIO);
		assert_int_equal(arbeldv_map_eq(eq, &map, sizeof(map)), EIO);
		assert_int_equal(arbeldv_unbind_cq(cq), EIO);
		assert_int_equal(arbeldv_destroy_eq(eq), EIO);
	}
	peer_sync(peer);
	if (in_parent())
		expect_eq_event(eq, ARBELDV_EVENT_COMPLETION, cq);
}

TEST(window_is_not_bound_nor_extended_cq_polled)
{
	struct endpoint *a, *b;
	struct ibv_cq_ex *cq;
	struct ibv_mw *mw;

	endpoint_loopback(NULL, &a, &b);
	mw = make_window(a->pd, IBV_MW_TYPE_1);
	cq = own(ibv_create_cq_ex(a->context, &(struct ibv_cq_init_attr_ex){ .cqe = 1 }));
	peer_fork();
	if (in_child()) {
		assert_int_equal(post_bind(a, mw, VIEW(a->mr, a->buffer, 8, 0)), EIO);
		assert_int_equal(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}), EIO);
	}
}

static int free_dm(void *dm)
{
	return ibv_free_dm(dm);
}

TEST(device_memory_is_not_copied)
{
	struct ibv_alloc_dm_attr attr = { .length = 8 };
	struct ibv_dm *dm = own_with(ibv_alloc_dm(open_device(), &attr), free_dm);
	uint64_t word = 0;

	peer_fork();
	if (in_child()) {
		assert_int_equal(ibv_memcpy_to_dm(dm, 0, &word, sizeof(word)), EIO);
		assert_int_equal(ibv_memcpy_from_dm(&word, dm, 0, sizeof(word)), EIO);
	}
}
