// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/environments/exchange.h"

#define SMALL 64
#define LARGE (20 * KIB)

enum offset {
	AT_COUNTER = 0,
	AT_OLD_COUNT = 8,
	AT_SMALL_SEND = 64,
	AT_SOURCE = AT_SMALL_SEND + SMALL,
	AT_LARGE_SEND = AT_SOURCE + LARGE,
	AT_WRITE = AT_LARGE_SEND + LARGE,
	AT_READ = AT_WRITE + LARGE,
	AT_UNSET = AT_READ + LARGE,
};

void exchange(struct endpoint *ep, uint32_t seed)
{
	uint64_t *counter = (uint64_t *)ep->buffer;

	*counter = seed;
	fill_pattern(ep->buffer + AT_SOURCE, LARGE, seed);
	post_recv(ep, .offset = AT_SMALL_SEND, .length = SMALL);
	post_recv(ep, .offset = AT_LARGE_SEND, .length = LARGE);
	if (ep->cq->channel)
		assert_ok(ibv_req_notify_cq(ep->cq, false));
	peer_sync(ep->peer);

	/* Programs move padding that they never set. It must not taint what follows. */
	for (int i = 0; i < 2; i++) {
		post(ep, IBV_WR_RDMA_READ, .offset = AT_READ, .length = LARGE / 2,
		     .remote_offset = AT_UNSET, .unsignalled = true);
		post(ep, IBV_WR_RDMA_WRITE, .offset = AT_UNSET, .length = LARGE / 2,
		     .remote_offset = AT_UNSET + LARGE / 2, .unsignalled = true);
	}
	post(ep, IBV_WR_RDMA_READ, .offset = AT_READ, .length = LARGE, .remote_offset = AT_SOURCE);
	post(ep, IBV_WR_RDMA_WRITE, .offset = AT_SOURCE, .length = LARGE,
	     .remote_offset = AT_WRITE);
	post(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = AT_OLD_COUNT, .length = 8,
	     .compare_add = 1);
	post(ep, IBV_WR_SEND, .offset = AT_SOURCE, .length = SMALL);
	post(ep, IBV_WR_SEND, .offset = AT_SOURCE, .length = LARGE);
	if (ep->cq->channel)
		expect_cq_event(ep->cq);
	for (int i = 0; i < 7; i++)
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);

	assert_pattern(ep->buffer + AT_SMALL_SEND, SMALL, seed);
	assert_pattern(ep->buffer + AT_LARGE_SEND, LARGE, seed);
	assert_pattern(ep->buffer + AT_WRITE, LARGE, seed);
	assert_pattern(ep->buffer + AT_READ, LARGE, seed);
	assert_true(counter[0] == seed + 1 && counter[1] == seed);
	peer_sync(ep->peer);
}
