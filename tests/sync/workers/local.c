// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Transfers within the process. */
#include "tests/sync/workers/transfers.h"

TEST(transfers_move_data_to_and_from_a_local_window)
{
	uint8_t *window = own_zeroed(WINDOW_SIZE);
	rdma_sync_t event = new_window(window, WINDOW_SIZE);

	fill_pattern(window, WINDOW_SIZE, 1);
	invert_window(event);
	expect_inverted(event, window, 1);
}

TEST(a_local_failure_stays_with_its_tag)
{
	overrun_window(new_window(own_zeroed(WINDOW_SIZE), WINDOW_SIZE));
}

ENTRY(write_to_neighbour)
{
	int size = self->group_size;
	struct rdma_sync_worker next;

	require_works(
		rdma_sync_query_worker(self->group, (self->rank + 1) % size, &next, sizeof(next)));
	memset(self->store, next.rank + 1, BUFFER_SIZE);
	require_works(rdma_sync_start_write(self, 0, next.event, 0, self->store, BUFFER_SIZE, 1));
	require_works(wait_for_count(self->event, 1));
	for (size_t i = 0; i < BUFFER_SIZE; i++)
		require(((char *)self->buffer)[i] == self->rank + 1);
	return RDMA_SYNC_FINISH;
}

TEST(a_workers_buffer_is_the_window_of_its_event)
{
	run_group(4, write_to_neighbour, NULL);
}

ENTRY(overrun_and_finish)
{
	require_works(rdma_sync_start_read(self, 0, self->event, BUFFER_SIZE, self->store, 1, 0));
	return RDMA_SYNC_FINISH;
}

TEST(a_failure_that_nobody_waited_for_fails_the_worker)
{
	expect_stop(start_group(1, overrun_and_finish, NULL), 0, RDMA_SYNC_FAILED, ERANGE);
}

ENTRY(start_bad_transfers)
{
	char *store = self->store, elsewhere;

	require_fails(rdma_sync_start_read(self, RDMA_SYNC_TAGS, self->event, 0, store, 1, 1),
		      EINVAL);
	require_fails(rdma_sync_start_read(self, 0, self->event, 0, &elsewhere, 1, 1), EFAULT);
	require_fails(rdma_sync_start_write(self, 0, self->event, 0, store + STORE_SIZE - 1, 2, 1),
		      EFAULT);
	require_fails(rdma_sync_start_write(self, 0, self->event, 0, store + 1, SIZE_MAX, 1),
		      EFAULT);
	require_fails(rdma_sync_start_write(self, 0, self->group, 0, store, 1, 1), EBADF);
	require(self->status[0] == 0);
	return RDMA_SYNC_FINISH;
}

TEST(bad_transfers_are_refused)
{
	assert_int_equal(value_of(worker_of(run_group(1, start_bad_transfers, NULL), 0).event), 0);
}
