// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Run "sync-first wait HOST:PORT/NAME" and "sync-first add HOST:PORT/NAME", in either order. */
#include <err.h>
#include <inttypes.h>
#include <rdma/rdma_sync.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
	rdma_sync_t event;
	uint64_t value;

	if (argc == 3 && !strcmp(argv[1], "add")) {
		if (rdma_sync_lookup(argv[2], NULL, 0, RDMA_SYNC_FOREVER, &event) ||
		    rdma_sync_add(event, 42, NULL))
			err(1, "%s", argv[2]);
	} else if (argc == 3 && !strcmp(argv[1], "wait")) {
		if (rdma_sync_create(NULL, 0, &event) ||
		    rdma_sync_publish(event, argv[2], NULL, 0, NULL) ||
		    rdma_sync_wait(event, RDMA_SYNC_GT, 0, UINT64_MAX, RDMA_SYNC_FOREVER, &value))
			err(1, "%s", argv[2]);
		printf("woken at %" PRIu64 "\n", value);
	} else {
		errx(2, "usage: sync-first wait|add HOST:PORT/NAME");
	}
	return rdma_sync_destroy(event) ? 1 : 0;
}
