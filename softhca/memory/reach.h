/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The ways to a peer's registered memory, best first: mapped, or copied by the kernel. */
#ifndef SOFTHCA_MEMORY_REACH_H
#define SOFTHCA_MEMORY_REACH_H

#include <string.h>

#include "softhca/config.h"
#include "softhca/device/peer.h"
#include "softhca/memory/adoption.h"
#include "softhca/memory/peer-file.h"

#define FAULT_AROUND (64u << 10)

enum copy_direction {
	FROM_PEER,
	TO_PEER,
	TO_PEER_IN_ORDER, /* the last byte lands last */
};

/* Takes over the peer's adoption file, which may be -1. Returns 0 or an errno. */
int reach_open(struct peer *peer, int memory_fd);
void reach_close(struct peer *peer);

char *reach_map_window(struct peer *peer, uint64_t index);
/* For the agent: `fd` is the file that was asked for, and is closed. */
void reach_take_window(struct peer *peer, uint64_t index, int fd);

/* Our pointer to a checked range, if it is all in one piece here; otherwise NULL. */
static ALWAYS_INLINE void *reach_pointer(struct peer *peer, const struct region *region,
					 uint64_t address, uint64_t length)
{
	uint64_t index = address >> WINDOW_SHIFT, offset = address % WINDOW_SIZE;
	const struct window *window;
	char *base;

	if (peer == &self)
		return region->flags & REGION_GUARDED ? NULL : u64_to_ptr(address);
	if (unlikely(region->flags & REGION_IN_SEGMENT))
		return segment_at(&peer->map, region->mapped_start + (address - region->address));
	if (unlikely(region->flags & REGION_IN_FILE))
		return peer_file_pointer(peer, region->mapped_start, address, length);
	/* Pairs with the release in adoption_acquire(). */
	if (address + length > load_acquire(&region->mapped_end) ||
	    address < region->mapped_start || offset + length > WINDOW_SIZE || !peer->windows)
		return NULL;
	window = &peer->windows[index % PEER_WINDOWS];
	/* Pairs with the release in reach_map_window(). */
	if (likely(atomic_load_explicit(&window->tag, memory_order_acquire) == index + 1))
		return window->base + offset;
	base = reach_map_window(peer, index);
	return base ? base + offset : NULL;
}

/* Programs poll on the last byte or word, and expect an aligned word to arrive whole. */
static ALWAYS_INLINE void copy_mapped(void *mapped, void *data, size_t length,
				      enum copy_direction direction)
{
	char *last = (char *)mapped + length;
	bool ends_in_word = length >= sizeof(uint64_t) && (uintptr_t)last % sizeof(uint64_t) == 0;
	uint64_t word;

	/* A first read maps its neighbours too, where a first write would take a fault a page. */
	if (direction != FROM_PEER)
		for (size_t at = 0; unlikely(at + FAULT_AROUND <= length); at += FAULT_AROUND)
			(void)*((volatile char *)mapped + at);
	if (direction == FROM_PEER && ends_in_word && length == sizeof(word)) {
		word = load_acquire((uint64_t *)mapped);
		memcpy(data, &word, sizeof(word));
	} else if (direction == FROM_PEER) {
		memmove(data, mapped, length);
	} else if (ends_in_word) {
		memcpy(&word, (char *)data + length - sizeof(word), sizeof(word));
		if (length > sizeof(word))
			memmove(mapped, data, length - sizeof(word));
		store_release((uint64_t *)last - 1, word);
	} else {
		char byte = ((char *)data)[length - 1];

		memmove(mapped, data, length - 1);
		store_release(last - 1, byte);
	}
}

/*
 * Copies a checked range that reach_pointer() has refused. Gives ANSWER_DONE,
 * BUSY or OWNER; or ACCESS_ERROR if either end is unmapped. With `guarded`, our
 * own end is touched only by the kernel.
 */
enum answer reach_in_parts(struct peer *peer, const struct region *region, uint64_t address,
			   void *data, uint64_t length, enum copy_direction direction,
			   bool guarded);

/* Whether the owner of a region lets its peers map all of this range. */
static inline bool reach_is_mappable(const struct region *region, uint64_t address, uint64_t length)
{
	return region->flags & REGION_IN_FILE ||
	       (address + length <= load_acquire(&region->mapped_end) &&
		address >= region->mapped_start);
}

#endif
