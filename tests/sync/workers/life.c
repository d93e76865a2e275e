// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Creating, activating and stopping workers. */
#include <pthread.h>
#include <sys/resource.h>

#include "tests/sync/workers/group.h"

#define LAST_ACTIVATION 99

ENTRY(finish)
{
	return RDMA_SYNC_FINISH;
}

/* Tells the owner each cause. */
ENTRY(report)
{
	require_works(
		rdma_sync_send(self->group, RDMA_SYNC_OWNER, cause, sizeof(*cause), PATIENCE_NS));
	return cause->user_data == LAST_ACTIVATION ? RDMA_SYNC_FINISH : RDMA_SYNC_RESCHEDULE;
}

static struct rdma_sync_completion next_report(rdma_sync_group_t group, int rank)
{
	struct rdma_sync_completion cause;

	assert_works(
		rdma_sync_receive(group, rank, &cause, sizeof(cause), PATIENCE_NS, NULL, NULL));
	return cause;
}

static void expect_no_report(rdma_sync_group_t group)
{
	assert_fails(rdma_sync_receive(group, RDMA_SYNC_ANY_RANK, NULL, 0, QUIET_NS, NULL, NULL),
		     ETIMEDOUT);
}

ENTRY(check_identity)
{
	struct rdma_sync_worker seen;

	require(self->group_size == 3);
	require(self->argument == (int *)self->environment + self->rank);
	require(self->store_size == 100u * self->rank && !self->store == !self->rank);
	require(self->buffer_size == 10u * self->rank && !self->buffer == !self->rank);
	for (size_t i = 0; i < self->store_size; i++)
		require(!((char *)self->store)[i]++);
	for (int rank = 0; rank < self->group_size; rank++) {
		require_works(rdma_sync_query_worker(self->group, rank, &seen, sizeof(seen)));
		require(seen.store == (rank == self->rank ? self->store : NULL));
	}
	*(int *)self->argument = self->rank + 1;
	return RDMA_SYNC_FINISH;
}

TEST(each_worker_has_its_own_attributes)
{
	struct rdma_sync_worker_attr attrs[3];
	int *marks = own_zeroed(3 * sizeof(*marks));
	rdma_sync_group_t group;

	for (int rank = 0; rank < 3; rank++)
		attrs[rank] = (struct rdma_sync_worker_attr){ .entry = check_identity,
							      .argument = &marks[rank],
							      .environment = marks,
							      .store_size = 100 * rank,
							      .buffer_size = 10 * rank };
	assert_works(rdma_sync_create_group(attrs, sizeof(*attrs), 3, &group));
	assert_works(rdma_sync_activate(own_group(group), RDMA_SYNC_ALL_RANKS, 0));
	expect_returns(group);
	for (int rank = 0; rank < 3; rank++) {
		assert_int_equal(marks[rank], rank + 1);
		assert_null(worker_of(group, rank).store);
		assert_int_equal(info_of(worker_of(group, rank).event).window_size, 10 * rank);
	}
}

TEST(each_activation_runs_the_entry_once_and_in_order)
{
	rdma_sync_group_t group = new_group(2, report, NULL);

	expect_no_report(group);
	for (uint64_t i = 0; i <= LAST_ACTIVATION; i++)
		assert_works(rdma_sync_activate(group, 1, i));
	for (uint64_t i = 0; i <= LAST_ACTIVATION; i++)
		assert_int_equal(next_report(group, 1).user_data, i);
	expect_stop(group, 1, RDMA_SYNC_RETURNED, 0);
	expect_no_report(group);
	assert_fails(rdma_sync_activate(group, 1, 0), ESRCH);

	assert_fails(rdma_sync_activate(group, RDMA_SYNC_ALL_RANKS, 7), ESRCH);
	assert_int_equal(next_report(group, 0).user_data, 7);
}

TEST(a_posted_wait_activates_the_worker)
{
	rdma_sync_group_t group = new_group(1, report, NULL);
	rdma_sync_t event = new_event();
	struct rdma_sync_completion cause;

	post_async(worker_of(group, 0).async, .user_data = 5,
		   .when = when(event, RDMA_SYNC_GT, 1000));
	set(event, 1000);
	expect_no_report(group);
	add(event, 3);
	cause = next_report(group, 0);
	assert_int_equal(cause.user_data, 5);
	assert_int_equal(cause.value, 1003);
	assert_int_equal(cause.status, 0);

	post_async(worker_of(group, 0).async, .when = when(event, RDMA_SYNC_GT, 2000));
	assert_works(rdma_sync_destroy(event));
	assert_int_equal(next_report(group, 0).status, EIDRM);
}

static long context_switches(void)
{
	struct rusage usage;

	assert_ok(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

/* A sanitizer's thread may wake meanwhile, but workers that polled would all have to. */
static bool stays_asleep(int workers)
{
	long before = context_switches();

	sleep_ms(QUIET_MS);
	return context_switches() - before < workers / 4;
}

TEST(idle_workers_sleep)
{
	rdma_sync_group_t group = start_group(32, report, NULL);
	struct timespec before, after;

	for (int rank = 0; rank < 32; rank++)
		next_report(group, rank);
	wait_until(stays_asleep(32));
	assert_ok(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &before));
	sleep_ms(5 * QUIET_MS);
	assert_ok(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &after));
	assert_in_range((after.tv_sec - before.tv_sec) * NSEC_PER_SEC + after.tv_nsec -
				before.tv_nsec,
			0, QUIET_NS);
}

static const struct ending {
	const char *name;
	int result, error;
	enum rdma_sync_stop_reason reason;
	int status;
} endings[] = {
	{ "finish", RDMA_SYNC_FINISH, EDOM, RDMA_SYNC_RETURNED, 0 },
	{ "failure", -1, EDOM, RDMA_SYNC_FAILED, EDOM },
	{ "failure without errno", -1, 0, RDMA_SYNC_FAILED, EINVAL },
	{ "unknown result", 7, EDOM, RDMA_SYNC_FAILED, EINVAL },
	{ "ECANCELED from elsewhere", -1, ECANCELED, RDMA_SYNC_FAILED, ECANCELED },
};

ENTRY(end_as_told)
{
	const struct ending *ending = self->environment;

	errno = ending->error;
	return ending->result;
}

TEST_EACH(the_owner_learns_why_a_worker_stopped, endings)
{
	rdma_sync_group_t group = start_group(1, end_as_told, (void *)row);

	assert_works(wait_for_count(worker_of(group, 0).stopped, 1));
	assert_works(rdma_sync_join(group, 0, 0, NULL, 0));
	expect_stop(group, 0, row->reason, row->status);
	assert_works(rdma_sync_cancel_worker(group, 0));
	expect_stop(group, 0, row->reason, row->status);
}

ENTRY(end_thread)
{
	pthread_exit(NULL);
}

TEST(a_worker_that_ends_its_thread_counts_as_cancelled)
{
	expect_stop(start_group(1, end_thread, NULL), 0, RDMA_SYNC_CANCELLED, ECANCELED);
}

TEST(stopping_withdraws_the_posted_waits)
{
	rdma_sync_group_t group = new_group(1, finish, NULL);
	rdma_sync_t event = new_event(), target = new_event();

	post_async(worker_of(group, 0).async, .when = when(event, RDMA_SYNC_NE, 0),
		   .action = RDMA_SYNC_ADD, .target = target, .value = 1);
	assert_works(rdma_sync_activate(group, 0, 0));
	expect_returns(group);
	add(event, 1);
	assert_int_equal(value_of(target), 0);
}

enum posture {
	IDLE,
	RECEIVING,
	SENDING,
	AT_BARRIER,
	JOINING,
	ON_ITS_EVENT,
	SLEEPERS
};

ENTRY(block)
{
	switch (self->rank) {
	case RECEIVING:
		return rdma_sync_receive(self->group, RDMA_SYNC_ANY_RANK, NULL, 0,
					 RDMA_SYNC_FOREVER, NULL, NULL);
	case SENDING:
		while (!rdma_sync_send(self->group, IDLE, NULL, 0, RDMA_SYNC_FOREVER))
			;
		return -1;
	case AT_BARRIER:
		return rdma_sync_group_barrier(self, RDMA_SYNC_FOREVER);
	case JOINING:
		return rdma_sync_join(self->group, IDLE, RDMA_SYNC_FOREVER, NULL, 0);
	case ON_ITS_EVENT:
		require_works(wait_for_count(self->cancelled, 1));
		return RDMA_SYNC_RESCHEDULE;
	default:
		return RDMA_SYNC_RESCHEDULE;
	}
}

static const struct {
	const char *name;
	int rank;
} sleepers[] = {
	{ "idle", IDLE },	{ "receiving", RECEIVING },
	{ "sending", SENDING }, { "at a barrier", AT_BARRIER },
	{ "joining", JOINING }, { "on its event", ON_ITS_EVENT },
};

TEST_EACH(cancelling_stops_a_sleeping_worker, sleepers)
{
	rdma_sync_group_t group = start_group(SLEEPERS, block, NULL);

	expect_running(group, row->rank);
	assert_works(rdma_sync_cancel_worker(group, row->rank));
	expect_stop(group, row->rank, RDMA_SYNC_CANCELLED, ECANCELED);
	expect_running(group, row->rank == RECEIVING ? IDLE : RECEIVING);
}

TEST(workers_cancelled_together_do_not_blame_each_other)
{
	for (int round = 0; round < 20; round++) {
		rdma_sync_group_t group = start_group(SLEEPERS, block, NULL);

		sleep_ms(round % 2);
		assert_works(rdma_sync_cancel_worker(group, RDMA_SYNC_ALL_RANKS));
		for (int rank = 0; rank < SLEEPERS; rank++)
			if (rank != JOINING)
				expect_stop(group, rank, RDMA_SYNC_CANCELLED, ECANCELED);
		assert_works(rdma_sync_destroy_group(group));
	}
}

/* The environment is another group, for which this worker is just one of the owner's threads. */
ENTRY(listen_to_other_group)
{
	rdma_sync_group_t other = *(rdma_sync_group_t *)self->environment;

	require(receive_number(other, RDMA_SYNC_ANY_RANK) == UINT64_MAX);
	require(errno == ESRCH || errno == EBADF);
	return RDMA_SYNC_FINISH;
}

TEST(destroying_a_group_releases_everyone)
{
	rdma_sync_group_t *group = own_zeroed(sizeof(*group)), listeners;
	struct rdma_sync_worker worker;

	*group = start_group(SLEEPERS, block, NULL);
	worker = worker_of(*group, 0);
	listeners = start_group(2, listen_to_other_group, group);
	expect_running(listeners, 0);
	assert_works(rdma_sync_destroy_group(*group));
	expect_returns(listeners);

	new_group(1, finish, NULL);
	assert_fails(rdma_sync_destroy_group(*group), EBADF);
	assert_fails(rdma_sync_activate(*group, 0, 0), EBADF);
	assert_fails(rdma_sync_get(worker.event, NULL), EBADF);
	assert_fails(rdma_sync_async_fd(worker.async), EBADF);
	assert_fails(rdma_sync_activate(new_event(), 0, 0), EBADF);
}

ENTRY(wait_for_itself)
{
	require_fails(rdma_sync_destroy_group(self->group), EDEADLK);
	require_fails(rdma_sync_join(self->group, self->rank, PATIENCE_NS, NULL, 0), EDEADLK);
	return RDMA_SYNC_FINISH;
}

TEST(a_worker_cannot_wait_for_itself)
{
	run_group(1, wait_for_itself, NULL);
}

TEST(bad_groups_are_refused)
{
	struct rdma_sync_worker_attr attrs[2] = { { .entry = finish }, { .entry = finish } };
	rdma_sync_group_t group;

	assert_fails(rdma_sync_create_group(NULL, sizeof(*attrs), 1, &group), EINVAL);
	assert_fails(rdma_sync_create_group(attrs, sizeof(*attrs), 0, &group), EINVAL);
	assert_fails(rdma_sync_create_group(attrs, sizeof(*attrs), RDMA_SYNC_GROUP_MAX + 1, &group),
		     EINVAL);
	assert_fails(rdma_sync_create_group(attrs, sizeof(*attrs) - 1, 1, &group), EINVAL);

	/* The first worker has started by the time that the second is refused. */
	attrs[1].comp_mask = 1;
	assert_fails(rdma_sync_create_group(attrs, sizeof(*attrs), 2, &group), EINVAL);
	attrs[1] = (struct rdma_sync_worker_attr){};
	assert_fails(rdma_sync_create_group(attrs, sizeof(*attrs), 2, &group), EINVAL);
	attrs[1] = (struct rdma_sync_worker_attr){ .entry = finish, .buffer_size = SIZE_MAX / 2 };
	assert_fails(rdma_sync_create_group(attrs, sizeof(*attrs), 2, &group), ENOMEM);
}

TEST(bad_ranks_are_refused)
{
	static const int ranks[] = { 2, RDMA_SYNC_OWNER, RDMA_SYNC_ANY_RANK, INT32_MIN };
	rdma_sync_group_t group = new_group(2, finish, NULL);
	struct rdma_sync_worker worker;

	for (size_t i = 0; i < ARRAY_SIZE(ranks); i++) {
		assert_fails(rdma_sync_activate(group, ranks[i], 0), EINVAL);
		assert_fails(rdma_sync_cancel_worker(group, ranks[i]), EINVAL);
		assert_fails(rdma_sync_join(group, ranks[i], 0, NULL, 0), EINVAL);
		assert_fails(rdma_sync_query_worker(group, ranks[i], &worker, sizeof(worker)),
			     EINVAL);
		assert_fails(send_number(group, ranks[i], 0), EINVAL);
	}
}
