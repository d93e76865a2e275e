// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/sync/workers/group.h"

#define PARTIES 5
#define ROUNDS 300

/* The marks are plain memory, so a race detector checks the barrier too. */
ENTRY(march)
{
	int *marks = self->environment;

	for (int round = 1; round <= ROUNDS; round++) {
		marks[self->rank] = round;
		require_works(rdma_sync_group_barrier(self, PATIENCE_NS));
		for (int rank = 0; rank < self->group_size; rank++)
			require(marks[rank] == round);
		require_works(rdma_sync_group_barrier(self, PATIENCE_NS));
	}
	return RDMA_SYNC_FINISH;
}

TEST(nobody_passes_until_all_have_arrived)
{
	run_group(PARTIES, march, own_zeroed(PARTIES * sizeof(int)));
	run_group(1, march, own_zeroed(sizeof(int)));
}

/* The cause says how long to wait, and the owner hears the outcome. */
ENTRY(try_barrier)
{
	int error = rdma_sync_group_barrier(self, (int64_t)cause->user_data) ? errno : 0;

	require_works(send_number(self->group, RDMA_SYNC_OWNER, error));
	return RDMA_SYNC_RESCHEDULE;
}

TEST(a_caller_that_timed_out_has_not_arrived)
{
	rdma_sync_group_t group = new_group(2, try_barrier, NULL);

	for (int rank = 0; rank < 2; rank++) {
		assert_works(rdma_sync_activate(group, rank, QUIET_NS));
		assert_int_equal(receive_number(group, rank), ETIMEDOUT);
	}
	assert_works(rdma_sync_activate(group, RDMA_SYNC_ALL_RANKS, PATIENCE_NS));
	for (int rank = 0; rank < 2; rank++)
		assert_int_equal(receive_number(group, rank), 0);
}

TEST(a_barrier_fails_once_a_worker_has_stopped)
{
	rdma_sync_group_t group = new_group(3, try_barrier, NULL);

	assert_works(rdma_sync_activate(group, 0, RDMA_SYNC_FOREVER));
	expect_running(group, 0);
	assert_works(rdma_sync_cancel_worker(group, 2));
	assert_int_equal(receive_number(group, 0), ESRCH);
	assert_works(rdma_sync_activate(group, 1, RDMA_SYNC_FOREVER));
	assert_int_equal(receive_number(group, 1), ESRCH);
}

TEST(no_other_thread_may_act_as_a_worker)
{
	struct rdma_sync_worker worker = worker_of(new_group(1, try_barrier, NULL), 0);

	assert_fails(rdma_sync_group_barrier(&worker, 0), EPERM);
	assert_fails(rdma_sync_group_barrier(NULL, 0), EPERM);
	assert_fails(rdma_sync_start_read(&worker, 0, worker.event, 0, worker.buffer, 1, 0), EPERM);
	assert_fails(rdma_sync_wait_tags(&worker, 1, 0), EPERM);
}
