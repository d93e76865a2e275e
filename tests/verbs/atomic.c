// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Fetch-and-add and compare-and-swap, on memory of every kind. */
#include "tests/support/verbs.h"

#define WORD sizeof(uint64_t)
#define ROUNDS 400

static uint64_t *word_at(const struct endpoint *ep, size_t offset)
{
	return (uint64_t *)(ep->buffer + offset);
}

/* The target is the other side's first word, and the old value comes back to our second. */
static uint64_t apply(struct endpoint *ep, enum ibv_wr_opcode opcode, uint64_t compare_add,
		      uint64_t swap)
{
	struct ibv_wc wc = complete(ep, opcode, .offset = WORD, .length = WORD,
				    .compare_add = compare_add, .swap = swap);

	assert_int_equal(wc.opcode,
			 opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? IBV_WC_COMP_SWAP : IBV_WC_FETCH_ADD);
	assert_int_equal(wc.byte_len, WORD);
	return *word_at(ep, WORD);
}

static uint64_t fetch_add(struct endpoint *ep, uint64_t addend)
{
	return apply(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, addend, 0);
}

static uint64_t compare_swap(struct endpoint *ep, uint64_t expected, uint64_t desired)
{
	return apply(ep, IBV_WR_ATOMIC_CMP_AND_SWP, expected, desired);
}

static struct endpoint *pair_starting_at(enum buffer_kind kind, uint64_t value)
{
	struct endpoint *ep = endpoint_pair(OPTIONS(.kind = kind, .size = PAGE));

	*word_at(ep, 0) = value;
	peer_sync(ep->peer);
	return ep;
}

TEST_EACH(fetch_add_returns_the_old_value_carries_and_wraps, buffer_kinds)
{
	struct endpoint *ep = pair_starting_at(row->kind, 0xffffffff);

	assert_int_equal(fetch_add(ep, 1), 0xffffffff);
	assert_int_equal(fetch_add(ep, 0x0102030405060708), 0x100000000);
	assert_int_equal(fetch_add(ep, -UINT64_C(8)), 0x0102030505060708);
	peer_sync(ep->peer);
	assert_int_equal(*word_at(ep, 0), 0x0102030505060700);
	assert_blank(ep->buffer + 2 * WORD, ep->size - 2 * WORD);
}

TEST_EACH(compare_swap_swaps_only_if_all_64_bits_match, buffer_kinds)
{
	const uint64_t old = 0x1122334455667788, new = 0x99aabbccddeeff00;
	struct endpoint *ep = pair_starting_at(row->kind, old);

	assert_int_equal(compare_swap(ep, old ^ 1, 1), old);
	assert_int_equal(compare_swap(ep, old ^ UINT64_C(1) << 63, 2), old);
	assert_int_equal(compare_swap(ep, old, new), old);
	assert_int_equal(compare_swap(ep, old, 3), new);
	peer_sync(ep->peer);
	assert_int_equal(*word_at(ep, 0), new);
}

TEST(queued_atomics_apply_once_each_in_order)
{
	struct endpoint *ep = pair_starting_at(BUFFER_MALLOC, 0);

	for (size_t i = 0; i < DEFAULT_DEPTH; i++)
		post(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = i, .offset = (1 + i) * WORD,
		     .length = WORD, .compare_add = 1);
	expect_wcs(ep->cq, 0, DEFAULT_DEPTH, IBV_WC_SUCCESS);
	for (size_t i = 0; i < DEFAULT_DEPTH; i++)
		assert_int_equal(*word_at(ep, (1 + i) * WORD), i);
}

TEST(result_may_land_unaligned)
{
	struct endpoint *ep = pair_starting_at(BUFFER_PAGES, 0x0123456789abcdef);

	complete(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = 101, .length = WORD);
	assert_memory_equal(ep->buffer + 101, word_at(ep, 0), WORD);
}

/* Returns how much it added. */
static uint64_t count_remotely(struct endpoint *ep)
{
	uint64_t added = 0;

	for (int i = 0; i < ROUNDS; i++) {
		uint64_t guess = fetch_add(ep, 1) + 1;

		added += compare_swap(ep, guess, guess + 1) == guess ? 2 : 1;
	}
	return added;
}

/* The owner's CPU joins in where IBV_ATOMIC_GLOB allows it. */
TEST_EACH(no_update_is_lost_between_two_peers_and_the_owner, buffer_kinds)
{
	struct peer *children[2], *parent = fork_children(children, ARRAY_SIZE(children));
	uint64_t *counter = (uint64_t *)buffer_alloc(row->kind, PAGE), added = 0;
	struct ibv_mr *mr = own(ibv_reg_mr(open_pd(), counter, PAGE, ACCESS_ALL));

	if (parent) {
		struct endpoint *ep = endpoint_to(parent, NULL);

		ep->remote.buffer = peer_swap(parent, 0);
		ep->remote.rkey = peer_swap(parent, 0);
		peer_swap(parent, count_remotely(ep));
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		endpoint_to(children[i], OPTIONS(.pd = mr->pd));
		peer_swap(children[i], (uintptr_t)counter);
	}
	for (size_t i = 0; i < ARRAY_SIZE(children); i++)
		peer_swap(children[i], mr->rkey);
	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		while (!on_card() && !readable_within(children[i]->socket, 0)) {
			for (int burst = 0; burst < 10 * ROUNDS; burst++, added++)
				__atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
			usleep(50);
		}
		added += peer_swap(children[i], 0);
	}
	assert_int_equal(*counter, added);
}
