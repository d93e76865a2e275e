// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/sync/common.h"

#include <stdio.h>
#include <stdlib.h>

#define PATH_SIZE 256

static unsigned int port;

/* Below the ephemeral range, and apart from those of programs that run beside us. */
__attribute__((constructor)) static void choose_port(void)
{
	port = 10000 + getpid() % 20000;
}

const char *test_host(void)
{
	return getenv("RDMA_SYNC_TEST_HOST") ?: "127.0.0.1";
}

const char *test_path(const char *name)
{
	char *path = own_zeroed(PATH_SIZE);

	snprintf(path, PATH_SIZE, "%s:%u/%s", test_host(), port, name);
	return path;
}

/* Closing an import reports a loss that the test may have brought about on purpose. */
static int destroy_event(void *object)
{
	return rdma_sync_destroy(*(rdma_sync_t *)object) && errno == EBUSY ? EBUSY : 0;
}

rdma_sync_t own_event(rdma_sync_t event)
{
	rdma_sync_t *kept = own_zeroed(2 * sizeof(*kept));

	/* The harness knows objects by address, and the first word's is taken. */
	kept[1] = event;
	return *own_with(&kept[1], destroy_event);
}

rdma_sync_t new_event(void)
{
	rdma_sync_t event;

	assert_works(rdma_sync_create(NULL, 0, &event));
	return own_event(event);
}

uint64_t value_of(rdma_sync_t event)
{
	uint64_t value;

	assert_works(rdma_sync_get(event, &value));
	return value;
}

struct rdma_sync_info info_of(rdma_sync_t event)
{
	struct rdma_sync_info info;

	assert_works(rdma_sync_query(event, &info, sizeof(info)));
	return info;
}
