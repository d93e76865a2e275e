// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Invariant 4. The child writes; the parent spins on its own memory and checks what it sees. */
#include "tests/support/chance.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"

#define GENERATIONS 200 /* each fills its bytes with its number, which is never BLANK */
#define PASSES 3
#define LONGEST (256 * KIB)
#define BLOCK (6 * KIB)
#define SPINS_PER_YIELD 20000

/* Reading `rival` too keeps its cache line here, which delays a store to it. */
static void spin_until_equal(const uint8_t *byte, uint8_t value, const uint8_t *rival)
{
	struct patience patience = patience_for(PATIENCE_MS);

	for (unsigned int spins = 1; load_acquire(byte) != value; spins++) {
		(void)*(const volatile uint8_t *)rival;
		if (spins % SPINS_PER_YIELD == 0)
			assert_true(keep_waiting(&patience));
	}
}

static void write_in_two_pieces(struct endpoint *ep, size_t offset, uint32_t length, uint32_t cut)
{
	struct ibv_sge sges[] = { sge_at(ep, cut, length - cut), sge_at(ep, 0, cut) };

	post(ep, IBV_WR_RDMA_WRITE, .sges = sges, .sge_count = cut ? 2 : 1, .remote_offset = offset,
	     .flags = length <= DEFAULT_INLINE && offset % 2 ? IBV_SEND_INLINE : 0);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
}

/* A wrong order shows for nanoseconds, so the likeliest stragglers are read first. */
static void expect_whole(const uint8_t *message, size_t length, uint8_t generation)
{
	uint8_t first, neighbour, middle;

	spin_until_equal(&message[length - 1], generation, message);
	first = load_relaxed(&message[0]);
	neighbour = load_relaxed(&message[length - 2]);
	middle = load_relaxed(&message[length / 2]);
	assert_true(first == generation && neighbour == generation && middle == generation);
	assert_ok(memcmp(message, message + 1, length - 1));
}

TEST_EACH(last_byte_lands_last, buffer_kinds)
{
	static const uint32_t bounds[] = { 62, 300, 3000, 20000, LONGEST - 2 };
	uint8_t *awaited = buffer_alloc(BUFFER_FILE, 1);
	struct endpoint *ep = endpoint_pair(OPTIONS(.kind = row->kind, .size = LONGEST));

	confine_to_cpu(in_child());
	chance_seed(row->kind);
	for (int round = 0; round < PASSES * GENERATIONS; round++) {
		uint8_t generation = 1 + round % GENERATIONS;
		uint32_t length = 2 + pick(bounds[pick(ARRAY_SIZE(bounds))]);
		size_t offset = pick(LONGEST - length + 1);
		uint32_t cut = one_in(2) ? pick(length) : 0;

		if (in_child()) {
			memset(ep->buffer, generation, length);
			spin_until_equal(awaited, generation, awaited);
			write_in_two_pieces(ep, offset, length, cut);
		} else {
			memset(ep->buffer + offset, BLANK, length);
			store_release(awaited, generation);
			expect_whole(ep->buffer + offset, length, generation);
		}
	}
}

/* A block and the flag that announces it are reached in different ways, so one could overtake. */
static const struct announcement {
	const char *name;
	enum buffer_kind block, flag;
	enum ibv_wr_opcode opcode;
} announcements[] = {
	{ "pages_then_stack_write", BUFFER_PAGES, BUFFER_STACK, IBV_WR_RDMA_WRITE },
	{ "stack_then_pages_write", BUFFER_STACK, BUFFER_PAGES, IBV_WR_RDMA_WRITE },
	{ "malloc_then_file_write", BUFFER_MALLOC, BUFFER_FILE, IBV_WR_RDMA_WRITE },
	{ "pages_then_malloc_add", BUFFER_PAGES, BUFFER_MALLOC, IBV_WR_ATOMIC_FETCH_AND_ADD },
	{ "malloc_then_pages_add", BUFFER_MALLOC, BUFFER_PAGES, IBV_WR_ATOMIC_FETCH_AND_ADD },
	{ "stack_then_malloc_send", BUFFER_STACK, BUFFER_MALLOC, IBV_WR_SEND },
};

static void write_and_announce(struct endpoint *ep, enum ibv_wr_opcode opcode,
			       const struct address *flag)
{
	const struct address block = ep->remote;

	for (size_t generation = 1; generation <= GENERATIONS; generation++) {
		size_t source = generation * BLOCK;
		bool adds = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;

		post(ep, IBV_WR_RDMA_WRITE, .offset = source, .length = BLOCK, .unsignalled = true);
		ep->remote = *flag;
		post(ep, opcode, .offset = adds ? 0 : source, .length = adds ? 8 : 1,
		     .compare_add = 1, .unsignalled = generation < GENERATIONS);
		ep->remote = block;
	}
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
}

static void watch(struct endpoint *ep, const uint8_t *flag)
{
	struct patience patience = patience_for(PATIENCE_MS);
	uint8_t announced = 0;

	for (unsigned int spins = 1; announced < GENERATIONS; spins++) {
		uint8_t earlier = announced;
		struct ibv_wc wc;

		if (ibv_poll_cq(ep->cq, 1, &wc))
			assert_int_equal(wc.status, IBV_WC_SUCCESS);
		announced = load_acquire(flag);
		assert_in_range(announced, earlier, GENERATIONS);
		for (size_t i = 0; announced != earlier && i < BLOCK; i += CACHE_LINE - 1)
			assert_in_range(load_relaxed(&ep->buffer[i]), announced, GENERATIONS);
		if (spins % SPINS_PER_YIELD == 0)
			assert_true(keep_waiting(&patience));
	}
}

TEST_EACH(later_request_never_overtakes, announcements)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep =
		endpoint_to(peer, OPTIONS(.kind = in_parent() ? row->block : BUFFER_PAGES,
					  .size = in_parent() ? BLOCK : (GENERATIONS + 1) * BLOCK,
					  .cap = { 2 * GENERATIONS, GENERATIONS }));
	struct ibv_mr *flag =
		own(ibv_reg_mr(ep->pd, buffer_alloc(row->flag, PAGE), PAGE, ACCESS_ALL));
	struct ibv_sge sge = { (uintptr_t)flag->addr, 1, flag->lkey };
	struct address remote_flag = { .buffer = peer_swap(peer, sge.addr) };

	remote_flag.rkey = peer_swap(peer, flag->rkey);
	confine_to_cpu(in_child());
	for (int pass = 0; pass < PASSES; pass++) {
		for (size_t generation = 0; generation < ep->size / BLOCK; generation++)
			memset(ep->buffer + generation * BLOCK, (int)generation, BLOCK);
		memset(flag->addr, 0, PAGE);
		for (int i = 0; in_parent() && row->opcode == IBV_WR_SEND && i < GENERATIONS; i++)
			post_recv(ep, .sges = &sge, .sge_count = 1);
		peer_sync(peer);
		if (in_child())
			write_and_announce(ep, row->opcode, &remote_flag);
		else
			watch(ep, flag->addr);
		peer_sync(peer);
		for (struct ibv_wc wc; ibv_poll_cq(ep->cq, 1, &wc);)
			assert_int_equal(wc.status, IBV_WC_SUCCESS);
	}
}
