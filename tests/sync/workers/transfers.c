// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/sync/workers/transfers.h"

#define PIECE (STORE_SIZE / RDMA_SYNC_TAGS)

static void invert(uint8_t *data, size_t length)
{
	for (size_t i = 0; i < length; i++)
		data[i] = ~data[i];
}

/* It finishes without waiting for its writes. */
ENTRY(invert_share)
{
	rdma_sync_t event = cause->user_data;
	size_t share = self->rank * STORE_SIZE;
	uint8_t *store = self->store;

	for (unsigned int tag = 0; tag < RDMA_SYNC_TAGS; tag++) {
		require_works(rdma_sync_start_read(self, tag, event, share + tag * PIECE,
						   store + tag * PIECE, PIECE, 0));
		require(self->status[tag] == EINPROGRESS);
	}
	for (unsigned int tag = RDMA_SYNC_TAGS; tag--;) {
		/* Some by waiting, and some by testing alone. */
		while (rdma_sync_wait_tags(self, BIT(tag), self->rank ? PATIENCE_NS : 0))
			require(errno == ETIMEDOUT && self->status[tag] == EINPROGRESS);
		require(self->status[tag] == 0);
		invert(store + tag * PIECE, PIECE);
		require_works(rdma_sync_start_write(self, tag, event, share + tag * PIECE,
						    store + tag * PIECE, PIECE, 1));
	}
	return RDMA_SYNC_FINISH;
}

static void run_on(rdma_sync_t event, int size, entry_function *entry)
{
	rdma_sync_group_t group = new_group(size, entry, NULL);

	assert_works(rdma_sync_activate(group, RDMA_SYNC_ALL_RANKS, event));
	expect_returns(group);
}

void invert_window(rdma_sync_t event)
{
	run_on(event, MOVERS, invert_share);
	assert_int_equal(value_of(event), MOVERS * RDMA_SYNC_TAGS);
}

void expect_inverted(rdma_sync_t event, uint8_t *window, uint32_t seed)
{
	assert_works(wait_for_count(event, MOVERS * RDMA_SYNC_TAGS));
	invert(window, WINDOW_SIZE);
	assert_pattern(window, WINDOW_SIZE, seed);
}

ENTRY(overrun)
{
	rdma_sync_t event = cause->user_data;

	require_works(rdma_sync_start_write(self, 3, event, WINDOW_SIZE - 1, self->store, 2, 100));
	require_works(rdma_sync_start_read(self, 3, event, 0, self->store, 2, 1));
	require_works(rdma_sync_start_read(self, 4, event, 0, self->buffer, 2, 1));
	require_works(rdma_sync_wait_tags(self, BIT(4), PATIENCE_NS));
	require_fails(rdma_sync_wait_tags(self, UINT32_MAX, PATIENCE_NS), ERANGE);
	require(self->status[3] == ERANGE && self->status[4] == 0);

	/* Once it has been reported, the tag is as good as new. */
	require_works(rdma_sync_start_read(self, 3, event, 0, self->store, 2, 1));
	require_works(rdma_sync_wait_tags(self, UINT32_MAX, PATIENCE_NS));
	require(self->status[3] == 0);
	return RDMA_SYNC_FINISH;
}

void overrun_window(rdma_sync_t event)
{
	run_on(event, 1, overrun);
	assert_int_equal(value_of(event), 3);
}
