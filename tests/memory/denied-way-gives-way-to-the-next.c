// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Containers deny some system calls. Traffic then takes the next way without being told. */

#include "tests/support/client.h"
#include "tests/support/process.h"
#include "tests/support/seccomp.h"

#define SIZE (100 * KIB)

static const struct denial {
	const char *name;
	bool cma, threaded;
} denials[] = {
	{ "adoption", false, true },
	{ "cma", true, false },
	{ "both", true, true },
};

static void expect_reachable(struct client *client, uint8_t *data)
{
	struct ibv_mr *mr = expose(client->server, data, SIZE);

	assert_shared(client, mr, 1);
	*(uint64_t *)data = 41;
	expect_granted(client, IBV_WR_ATOMIC_FETCH_AND_ADD, mr->rkey, data, sizeof(uint64_t));
	assert_int_equal(*(uint64_t *)data, 42);
}

TEST_EACH(every_kind_of_memory_is_still_reached, denials)
{
	struct client *client;

	if (!in_disposable_process())
		return;
	if (row->cma)
		deny_cma();
	client = client_start(NULL);
	if (row->threaded)
		start_idle_thread();
	for (enum buffer_kind kind = 0; kind < BUFFER_KINDS; kind++) {
		uint8_t *data = buffer_alloc(kind, SIZE);

		expect_reachable(client, data);
		if (kind == BUFFER_PAGES)
			assert_int_equal(is_adopted(data), way_is("auto") && !row->threaded);
	}
}

TEST(cma_may_be_denied_after_it_has_worked)
{
	struct endpoint *ep = endpoint_pair(OPTIONS(.kind = BUFFER_STACK));

	for (uint32_t seed = 1; seed <= 2; seed++) {
		if (in_child()) {
			fill_pattern(ep->buffer, ep->size, seed);
			post(ep, IBV_WR_RDMA_WRITE, .length = ep->size);
			expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
			deny_cma();
		}
		peer_sync(ep->peer);
		assert_pattern(ep->buffer, ep->size, seed);
		peer_sync(ep->peer);
	}
}
