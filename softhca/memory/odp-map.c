/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/memory/odp-map.h"

#include <unistd.h>

#include "softhca/fabric/arena.h"

/* A larger page has several bits, which change together. */
#define PAGE_BITS 12
#define LEAF_WORDS 256
#define WORD_SPAN (UINT64_C(64) << PAGE_BITS)
#define LEAF_SPAN (LEAF_WORDS * WORD_SPAN)
#define BRANCH_SPAN (ODP_MAP_FANOUT * LEAF_SPAN)
#define TREE_SPAN (ODP_MAP_FANOUT * BRANCH_SPAN)

struct leaf {
	_Atomic uint64_t bits[2][LEAF_WORDS]; /* by whether it is for writing */
};

struct branch {
	_Atomic uint64_t leaves[ODP_MAP_FANOUT];
};

/* Nodes are never freed, so readers take no lock. */
static void *follow(struct peer *peer, _Atomic uint64_t *link, size_t size_to_make)
{
	uint64_t offset = atomic_load(link);

	if (!offset && size_to_make) {
		offset = arena_alloc(size_to_make);
		atomic_store(link, offset);
	}
	return offset ? segment_at(&peer->map, offset) : NULL;
}

static struct branch *branch_at(struct peer *peer, uint64_t address, bool make)
{
	if (address >= TREE_SPAN)
		return NULL;
	return follow(peer, &peer->map.tables->odp_map[address / BRANCH_SPAN],
		      make ? sizeof(struct branch) : 0);
}

static struct leaf *leaf_at(struct peer *peer, uint64_t address, bool make)
{
	struct branch *branch = branch_at(peer, address, make);

	if (!branch)
		return NULL;
	return follow(peer, &branch->leaves[address / LEAF_SPAN % ODP_MAP_FANOUT],
		      make ? sizeof(struct leaf) : 0);
}

static _Atomic uint64_t *word_at(struct leaf *leaf, uint64_t address, bool writable)
{
	return &leaf->bits[writable][address / WORD_SPAN % LEAF_WORDS];
}

static uint64_t next_multiple(uint64_t address, uint64_t span)
{
	return ALIGN_DOWN(address, span) + span;
}

/* The bits of the pages that [address, end) touches, in the word that has `address`. */
static uint64_t pages_in_word(uint64_t address, uint64_t end)
{
	uint64_t last = min_u64(end, next_multiple(address, WORD_SPAN)) - 1;

	return UINT64_MAX << (address >> PAGE_BITS) % 64 &
	       UINT64_MAX >> (63 - (last >> PAGE_BITS) % 64);
}

uint64_t odp_map_extent(struct peer *peer, uint64_t address, uint64_t length, bool writable)
{
	uint64_t end = address + length;

	for (uint64_t at = address; at < end; at = next_multiple(at, WORD_SPAN)) {
		struct leaf *leaf = leaf_at(peer, at, false);
		uint64_t absent = pages_in_word(at, end) &
				  ~(leaf ? atomic_load(word_at(leaf, at, writable)) : 0);

		if (absent)
			return max_u64(ALIGN_DOWN(at, WORD_SPAN) +
					       ((uint64_t)__builtin_ctzll(absent) << PAGE_BITS),
				       address) -
			       address;
	}
	return length;
}

static uint64_t end_of_pages(uint64_t address, uint64_t length)
{
	return length ? ALIGN_UP(address + length, getpagesize()) : 0;
}

bool odp_map_set(uint64_t address, uint64_t length, bool writable)
{
	uint64_t start = ALIGN_DOWN(address, getpagesize()), end = end_of_pages(address, length);

	for (uint64_t at = start; at < end; at = next_multiple(at, WORD_SPAN)) {
		struct leaf *leaf = leaf_at(&self, at, true);

		if (!leaf)
			return false;
		atomic_fetch_or(word_at(leaf, at, false), pages_in_word(at, end));
		if (writable)
			atomic_fetch_or(word_at(leaf, at, true), pages_in_word(at, end));
	}
	return true;
}

bool odp_map_clear(uint64_t address, uint64_t length)
{
	uint64_t covered = address < TREE_SPAN ? min_u64(length, TREE_SPAN - address) : 0;
	uint64_t start = ALIGN_DOWN(address, getpagesize()), end = end_of_pages(address, covered);
	uint64_t cleared = 0;

	for (uint64_t at = start, span; at < end; at = next_multiple(at, span)) {
		struct leaf *leaf = leaf_at(&self, at, false);

		if (!leaf) {
			span = branch_at(&self, at, false) ? LEAF_SPAN : BRANCH_SPAN;
			continue;
		}
		span = WORD_SPAN;
		atomic_fetch_and(word_at(leaf, at, true), ~pages_in_word(at, end));
		cleared |= atomic_fetch_and(word_at(leaf, at, false), ~pages_in_word(at, end)) &
			   pages_in_word(at, end);
	}
	return cleared;
}
