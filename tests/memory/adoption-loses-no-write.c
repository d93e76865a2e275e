// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Pages are swapped under a peer, who knows nothing of it, and never under another thread. */
#include <pthread.h>

#include "tests/support/chance.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"

#define ROUNDS 40
#define PAGES 512
#define SLOTS 48
#define SWAPS 150

struct sweep {
	uint8_t *pages;
	uint64_t steps;
	bool stop;
};

static uint64_t *counter_in(const struct sweep *sweep, size_t page)
{
	return (uint64_t *)(sweep->pages + page * PAGE) + page % SLOTS;
}

static void *count_in_every_page(void *argument)
{
	struct sweep *sweep = argument;

	for (uint64_t step = 0; !load_acquire(&sweep->stop); step++) {
		uint64_t *counter = counter_in(sweep, step % PAGES);

		store_relaxed(counter, load_relaxed(counter) + 1);
		store_release(&sweep->steps, step + 1);
		/* Draws out the first pass, in which untouched pages appear. */
		for (int i = 0; step < PAGES && i < 100; i++)
			cpu_relax();
	}
	return NULL;
}

/* Returns whether the pages were adopted. */
static bool register_under_a_writer(struct ibv_pd *pd)
{
	struct sweep sweep = { .pages = buffer_alloc(BUFFER_PAGES, PAGES * PAGE) };
	struct ibv_mr *mr;
	pthread_t thread;
	bool adopted;
	int error;

	for (size_t page = 0; page < PAGES; page++)
		if (one_in(2))
			*counter_in(&sweep, page) = 0;
	assert_ok(pthread_create(&thread, NULL, count_in_every_page, &sweep));
	while (!load_acquire(&sweep.steps))
		sched_yield();
	mr = ibv_reg_mr(pd, sweep.pages, PAGES * PAGE, ACCESS_ALL);
	adopted = is_adopted(sweep.pages);
	error = mr ? ibv_dereg_mr(mr) : errno;
	store_release(&sweep.stop, true);
	assert_ok(pthread_join(thread, NULL));
	assert_ok(error);
	for (size_t page = 0; page < PAGES; page++)
		assert_int_equal(*counter_in(&sweep, page),
				 sweep.steps / PAGES + (page < sweep.steps % PAGES));
	return adopted;
}

TEST(another_threads_stores_survive)
{
	struct ibv_pd *pd = open_pd();
	bool ever_adopted = false;

	chance_seed(1);
	for (int round = 0; round < ROUNDS; round++)
		ever_adopted |= register_under_a_writer(pd);
	assert_false(ever_adopted);
}

/* The peer's region starts in the page that the other region's copy takes first. */
static const struct target {
	const char *name;
	size_t offset;
	uint32_t length;
	enum ibv_wr_opcode opcode;
} targets[] = {
	{ "writes_to_part_of_a_page", 64, SLOTS * 8, IBV_WR_RDMA_WRITE },
	{ "writes_across_an_adopted_edge", 3840, 80 * KIB, IBV_WR_RDMA_WRITE },
	{ "atomics_on_part_of_a_page", 64, SLOTS * 8, IBV_WR_ATOMIC_FETCH_AND_ADD },
};

/* Each slot is changed once a pass, so no later write can hide a lost one. */
static void change_and_read_back(struct endpoint *ep, enum ibv_wr_opcode opcode, uint64_t pass)
{
	const size_t readback = PAGE, results = 2 * PAGE;

	*(uint64_t *)ep->buffer = pass;
	for (size_t slot = 0; slot < SLOTS; slot++)
		post(ep, opcode, .offset = opcode == IBV_WR_RDMA_WRITE ? 0 : results, .length = 8,
		     .remote_offset = slot * 8, .compare_add = 1, .unsignalled = true);
	post(ep, IBV_WR_RDMA_READ, .offset = readback, .length = SLOTS * 8);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	for (size_t slot = 0; slot < SLOTS; slot++)
		assert_int_equal(((uint64_t *)(ep->buffer + readback))[slot], pass);
}

TEST_EACH(peers_requests_through_an_overlapping_region_survive, targets)
{
	uint64_t *passes = (void *)buffer_alloc(BUFFER_FILE, 2 * sizeof(uint64_t)),
		 *stop = passes + 1;
	struct endpoint *ep = endpoint_pair(NULL);
	uint8_t *data = memset(buffer_alloc(BUFFER_PAGES, MIB), 0, MIB);
	struct ibv_mr *mr = own(ibv_reg_mr(ep->pd, data + row->offset, row->length, ACCESS_ALL));
	bool ever_adopted = false;

	ep->remote.buffer = peer_swap(ep->peer, (uintptr_t)mr->addr);
	ep->remote.rkey = peer_swap(ep->peer, mr->rkey);
	while (in_child() && !load_acquire(stop)) {
		change_and_read_back(ep, row->opcode, *passes + 1);
		store_release(passes, *passes + 1);
	}
	if (in_child())
		return;
	for (int swap = 0; swap < SWAPS; swap++) {
		uint64_t seen = load_acquire(passes);

		mr = own(ibv_reg_mr(ep->pd, data, MIB, ACCESS_ALL));
		ever_adopted |= is_adopted(data + MIB - 1);
		assert_ok(release(mr));
		if (swap % 8 == 0)
			wait_until(load_acquire(passes) > seen);
	}
	store_release(stop, true);
	assert_int_equal(ever_adopted, way_is("auto"));
}
