// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/sync/workers/group.h"

#define STREAM_LENGTH (5 * RDMA_SYNC_QUEUE_DEPTH)
#define LONG_MESSAGE 1000003

ENTRY(pass_on)
{
	bool is_last = self->rank == self->group_size - 1;
	uint64_t number =
		receive_number(self->group, self->rank ? self->rank - 1 : RDMA_SYNC_OWNER);

	require(number != UINT64_MAX);
	require_works(send_number(self->group, is_last ? RDMA_SYNC_OWNER : self->rank + 1,
				  number + self->rank));
	return RDMA_SYNC_FINISH;
}

TEST(a_message_goes_round_the_largest_group)
{
	const int size = RDMA_SYNC_GROUP_MAX;
	rdma_sync_group_t group = start_group(size, pass_on, NULL);

	assert_works(send_number(group, 0, 5));
	assert_int_equal(receive_number(group, size - 1), 5 + size * (size - 1) / 2);
	expect_returns(group);
}

ENTRY(stream)
{
	for (uint64_t i = 0; i < STREAM_LENGTH; i++)
		require_works(send_number(self->group, RDMA_SYNC_OWNER, i * 10 + self->rank));
	return RDMA_SYNC_FINISH;
}

TEST(each_senders_messages_keep_their_order)
{
	rdma_sync_group_t group = start_group(4, stream, NULL);
	uint64_t received[3] = { 0 }, number;
	int sender;

	/* The others' full queues do not hold this one up. */
	for (uint64_t i = 0; i < STREAM_LENGTH; i++)
		assert_int_equal(receive_number(group, 3), i * 10 + 3);
	for (int i = 0; i < 3 * STREAM_LENGTH; i++) {
		assert_works(rdma_sync_receive(group, RDMA_SYNC_ANY_RANK, &number, sizeof(number),
					       PATIENCE_NS, &sender, NULL));
		assert_in_range(sender, 0, 2);
		assert_int_equal(number, received[sender]++ * 10 + sender);
	}
	assert_int_equal(receive_number(group, RDMA_SYNC_ANY_RANK), UINT64_MAX);
	assert_int_equal(errno, ESRCH);
	expect_returns(group);
}

ENTRY(echo)
{
	size_t length;

	require_works(rdma_sync_receive(self->group, RDMA_SYNC_OWNER, self->environment,
					LONG_MESSAGE, 0, NULL, &length));
	require_works(rdma_sync_send(self->group, RDMA_SYNC_OWNER, self->environment, length, 0));
	return RDMA_SYNC_RESCHEDULE;
}

static rdma_sync_group_t new_echoes(int size)
{
	return new_group(size, echo, own_zeroed(LONG_MESSAGE));
}

TEST(a_full_queue_holds_its_sender_back)
{
	rdma_sync_group_t group = new_echoes(1);

	for (uint64_t i = 0; i < RDMA_SYNC_QUEUE_DEPTH; i++)
		assert_works(send_number(group, 0, i));
	assert_fails(rdma_sync_send(group, 0, NULL, 0, 0), ETIMEDOUT);
	assert_fails(rdma_sync_send(group, 0, NULL, 0, QUIET_NS), ETIMEDOUT);
	assert_works(rdma_sync_activate(group, 0, 0));
	assert_works(send_number(group, 0, RDMA_SYNC_QUEUE_DEPTH));
	assert_int_equal(receive_number(group, 0), 0);
}

TEST(a_message_that_does_not_fit_stays_queued)
{
	rdma_sync_group_t group = new_echoes(1);
	uint8_t *data = own_zeroed(LONG_MESSAGE);
	size_t length;

	fill_pattern(data, LONG_MESSAGE, 1);
	assert_works(rdma_sync_send(group, 0, data, LONG_MESSAGE, 0));
	fill_pattern(data, LONG_MESSAGE, 2);
	assert_works(rdma_sync_activate(group, 0, 0));

	assert_fails(
		rdma_sync_receive(group, 0, data, LONG_MESSAGE - 1, PATIENCE_NS, NULL, &length),
		EMSGSIZE);
	assert_int_equal(length, LONG_MESSAGE);
	assert_pattern(data, LONG_MESSAGE, 2);
	assert_works(rdma_sync_receive(group, 0, data, LONG_MESSAGE, 0, NULL, NULL));
	assert_pattern(data, LONG_MESSAGE, 1);
}

TEST(a_message_may_be_empty)
{
	rdma_sync_group_t group = new_echoes(2);
	size_t length = 1;
	int sender;

	assert_works(rdma_sync_send(group, 1, NULL, 0, 0));
	assert_works(rdma_sync_activate(group, 1, 0));
	assert_works(rdma_sync_receive(group, RDMA_SYNC_ANY_RANK, NULL, 0, PATIENCE_NS, &sender,
				       &length));
	assert_int_equal(sender, 1);
	assert_int_equal(length, 0);
}

/* Rank 0 leaves a message for rank 1 and stops, while 1 waits for more and 2 for room. */
ENTRY(outlive_rank_0)
{
	if (self->rank == 0) {
		require_works(send_number(self->group, 1, 7));
		require_works(wait_for_count(self->event, 1));
	} else if (self->rank == 1) {
		require(receive_number(self->group, 0) == 7);
		require(receive_number(self->group, 0) == UINT64_MAX && errno == ESRCH);
	} else {
		while (!rdma_sync_send(self->group, 0, NULL, 0, RDMA_SYNC_FOREVER))
			;
		require(errno == ESRCH);
	}
	return RDMA_SYNC_FINISH;
}

TEST(nobody_waits_for_a_rank_that_has_stopped)
{
	rdma_sync_group_t group = start_group(3, outlive_rank_0, NULL);

	expect_running(group, 1);
	expect_running(group, 2);
	assert_works(rdma_sync_add(worker_of(group, 0).event, 1, NULL));
	expect_returns(group);
	assert_fails(send_number(group, 0, 0), ESRCH);
}

TEST(bad_messages_are_refused)
{
	rdma_sync_group_t group = new_echoes(1);

	assert_fails(rdma_sync_send(group, 0, NULL, 1, 0), EINVAL);
	assert_fails(rdma_sync_send(group, RDMA_SYNC_ALL_RANKS, "", 1, 0), EINVAL);
	assert_fails(rdma_sync_send(group, 0, "", SIZE_MAX, 0), ENOMEM);
	assert_fails(rdma_sync_receive(group, 0, NULL, 1, 0, NULL, NULL), EINVAL);
	assert_fails(rdma_sync_receive(group, 1, NULL, 0, 0, NULL, NULL), EINVAL);
	assert_fails(rdma_sync_receive(group, RDMA_SYNC_OWNER, NULL, 0, 0, NULL, NULL), EINVAL);
}
