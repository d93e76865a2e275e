// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Workers, and the events of another process. */
#include "tests/sync/workers/transfers.h"

#define HANDOVERS 100

static rdma_sync_t publish(rdma_sync_t event, const char *name)
{
	assert_works(rdma_sync_publish(event, test_path(name), NULL, 0, NULL));
	return event;
}

/* The child owns it, and the parent imports it. */
static rdma_sync_t share_window(const struct peer *peer, uint8_t *window)
{
	return is_new_child(peer) ? publish(new_window(window, WINDOW_SIZE), "window") :
				    look_up("window");
}

ISOLATED_TEST(transfers_move_data_to_and_from_a_remote_window)
{
	uint8_t *window = own_zeroed(WINDOW_SIZE);
	struct peer *peer = fork_owner();
	rdma_sync_t event;

	fill_pattern(window, WINDOW_SIZE, 1);
	event = share_window(peer, window);
	if (!is_new_child(peer))
		invert_window(event);
	else
		expect_inverted(event, window, 1);
	peer_sync(peer);
}

ISOLATED_TEST(a_remote_failure_stays_with_its_tag)
{
	struct peer *peer = fork_owner();
	rdma_sync_t event = share_window(peer, own_zeroed(WINDOW_SIZE));

	if (!is_new_child(peer))
		overrun_window(event);
	peer_sync(peer);
}

static int await_change(const struct rdma_sync_worker *worker, rdma_sync_t event, uint64_t from)
{
	struct rdma_sync_request request = { .user_data = event,
					     .when = when(event, RDMA_SYNC_NE, from) };

	return rdma_sync_post(worker->async, &request, sizeof(request), NULL);
}

/* Answers each odd count by doubling the number in its buffer. */
ENTRY(double_number)
{
	require(!cause->status && cause->value % 2);
	*(uint64_t *)self->buffer *= 2;
	require_works(rdma_sync_add(self->event, 1, NULL));
	if (cause->value + 1 == 2 * HANDOVERS)
		return RDMA_SYNC_FINISH;
	require_works(await_change(self, self->event, cause->value + 1));
	return RDMA_SYNC_RESCHEDULE;
}

ISOLATED_TEST(a_remote_write_activates_the_worker_whose_buffer_it_fills)
{
	struct peer *peer = peer_fork();

	if (!is_new_child(peer)) {
		struct rdma_sync_worker worker = worker_of(new_group(1, double_number, NULL), 0);

		assert_works(await_change(&worker, worker.event, 0));
		publish(worker.event, "worker");
		expect_returns(worker.group);
	} else {
		rdma_sync_t event = look_up("worker");

		for (uint64_t i = 1, answer; i <= HANDOVERS; i++) {
			assert_works(rdma_sync_write(event, 0, &i, sizeof(i), 1));
			assert_works(wait_for_count(event, 2 * i));
			assert_works(rdma_sync_read(event, 0, &answer, sizeof(answer), 0));
			assert_int_equal(answer, 2 * i);
		}
	}
	peer_sync(peer);
}

/* Activated by a wait that the owner's death has failed. */
ENTRY(read_from_the_dead)
{
	require(cause->status);
	if (rdma_sync_start_read(self, 0, cause->user_data, 0, self->store, 1, 0))
		return -1;
	return RDMA_SYNC_FINISH;
}

ISOLATED_TEST(a_dead_owner_activates_the_worker_and_fails_its_transfer)
{
	struct peer *peer = fork_owner();
	rdma_sync_t event = share_window(peer, own_zeroed(WINDOW_SIZE));
	struct rdma_sync_worker worker;

	if (is_new_child(peer))
		return;
	worker = worker_of(new_group(1, read_from_the_dead, NULL), 0);
	assert_works(await_change(&worker, event, 0));
	expect_running(worker.group, 0);
	peer_kill(peer);
	expect_stop(worker.group, 0, RDMA_SYNC_FAILED, EOWNERDEAD);
}

ENTRY(write_for_ever)
{
	for (unsigned int i = 0;; i++)
		if (rdma_sync_wait_tags(self, BIT(i % RDMA_SYNC_TAGS), RDMA_SYNC_FOREVER) ||
		    rdma_sync_start_write(self, i % RDMA_SYNC_TAGS, cause->user_data, 0,
					  self->store, STORE_SIZE, 1))
			return -1;
}

ISOLATED_TEST(a_cancelled_worker_leaves_nothing_in_flight)
{
	struct peer *peer = fork_owner();
	rdma_sync_t event = share_window(peer, own_zeroed(WINDOW_SIZE));
	rdma_sync_group_t group;
	uint64_t count;

	if (is_new_child(peer))
		return;
	group = new_group(1, write_for_ever, NULL);
	assert_works(rdma_sync_activate(group, 0, event));
	assert_works(wait_for_count(event, 2 * RDMA_SYNC_TAGS));
	assert_works(rdma_sync_cancel_worker(group, 0));
	expect_stop(group, 0, RDMA_SYNC_CANCELLED, ECANCELED);
	count = value_of(event);
	assert_works(rdma_sync_destroy_group(group));
	assert_works(rdma_sync_flush(event));
	assert_int_equal(value_of(event), count);
}
