// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/sync/workers/group.h"

#include <stdio.h>

int unmet(struct site site, const char *condition)
{
	fprintf(stderr, "%s:%d: in a worker, with errno %d: %s\n", site.file, site.line, errno,
		condition);
	errno = ENOTRECOVERABLE;
	return -1;
}

static int destroy_group(void *object)
{
	return rdma_sync_destroy_group(*(rdma_sync_group_t *)object) && errno != EBADF ? errno : 0;
}

rdma_sync_group_t own_group(rdma_sync_group_t group)
{
	return own_handle(group, destroy_group);
}

rdma_sync_group_t new_group(int size, entry_function *entry, void *environment)
{
	struct rdma_sync_worker_attr *attrs = own_zeroed(size * sizeof(*attrs));
	rdma_sync_group_t group;

	for (int rank = 0; rank < size; rank++)
		attrs[rank] = (struct rdma_sync_worker_attr){ .entry = entry,
							      .environment = environment,
							      .store_size = STORE_SIZE,
							      .buffer_size = BUFFER_SIZE };
	assert_works(rdma_sync_create_group(attrs, sizeof(*attrs), size, &group));
	return own_group(group);
}

rdma_sync_group_t start_group(int size, entry_function *entry, void *environment)
{
	rdma_sync_group_t group = new_group(size, entry, environment);

	assert_works(rdma_sync_activate(group, RDMA_SYNC_ALL_RANKS, 0));
	return group;
}

rdma_sync_group_t run_group(int size, entry_function *entry, void *environment)
{
	rdma_sync_group_t group = start_group(size, entry, environment);

	expect_returns(group);
	return group;
}

struct rdma_sync_worker worker_of(rdma_sync_group_t group, int rank)
{
	struct rdma_sync_worker worker;

	assert_works(rdma_sync_query_worker(group, rank, &worker, sizeof(worker)));
	return worker;
}

void expect_stop(rdma_sync_group_t group, int rank, enum rdma_sync_stop_reason reason, int status)
{
	struct rdma_sync_stop stop;

	assert_works(rdma_sync_join(group, rank, PATIENCE_NS, &stop, sizeof(stop)));
	assert_int_equal(stop.status, status);
	assert_int_equal(stop.reason, reason);
	assert_int_equal(value_of(worker_of(group, rank).stopped), 1);
}

void expect_returns(rdma_sync_group_t group)
{
	for (int rank = 0; rank < worker_of(group, 0).group_size; rank++)
		expect_stop(group, rank, RDMA_SYNC_RETURNED, 0);
}

void expect_running(rdma_sync_group_t group, int rank)
{
	assert_fails(rdma_sync_join(group, rank, QUIET_NS, NULL, 0), ETIMEDOUT);
	assert_int_equal(value_of(worker_of(group, rank).stopped), 0);
}

rdma_sync_t new_window(void *window, size_t size)
{
	struct rdma_sync_attr attr = { .window = window, .window_size = size };
	rdma_sync_t event;

	assert_works(rdma_sync_create(&attr, sizeof(attr), &event));
	return own_event(event);
}

int wait_for_count(rdma_sync_t event, uint64_t count)
{
	return rdma_sync_wait(event, RDMA_SYNC_GE, count, RDMA_SYNC_ALL_BITS, PATIENCE_NS, NULL);
}

int send_number(rdma_sync_group_t group, int rank, uint64_t number)
{
	return rdma_sync_send(group, rank, &number, sizeof(number), PATIENCE_NS);
}

uint64_t receive_number(rdma_sync_group_t group, int rank)
{
	uint64_t number;

	if (rdma_sync_receive(group, rank, &number, sizeof(number), PATIENCE_NS, NULL, NULL))
		return UINT64_MAX;
	return number;
}
