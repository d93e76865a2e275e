/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The ways to a peer's registered memory: mapped, copied by the kernel, or left to its owner. */
#ifndef SOFTHCA_MEMORY_ACCESS_H
#define SOFTHCA_MEMORY_ACCESS_H

#include <string.h>

#include "softhca/base/config.h"
#include "softhca/fabric/peer-access.h"
#include "softhca/memory/adoption.h"
#include "softhca/memory/peer-file.h"

enum copy_direction {
	FROM_PEER,
	TO_PEER,
	TO_PEER_IN_ORDER, /* the last byte lands last */
};

/* Takes over the peer's adoption file, which may be -1. Returns 0 or an errno. */
int access_open(struct peer *peer, int memory_fd);
void access_close(struct peer *peer);

char *access_map_chunk(struct peer *peer, uint64_t index);
/* For the agent: `fd` is the file that was asked for, and is closed. */
void access_take_chunk(struct peer *peer, uint64_t index, int fd);

/* Our pointer to a checked range, if it is all in one piece here; otherwise NULL. */
static ALWAYS_INLINE void *access_pointer(struct peer *peer, const struct region *region,
					  uint64_t address, uint64_t length)
{
	uint64_t index = address >> MAP_CHUNK_SHIFT, offset = address % MAP_CHUNK_SIZE;
	const struct map_chunk *chunk;
	char *base;

	if (peer == &self)
		return region->flags & REGION_GUARDED ? NULL : u64_to_ptr(address);
	if (unlikely(region->flags & REGION_IN_SEGMENT))
		return segment_at(&peer->map, region->mapped_start + (address - region->address));
	if (unlikely(region->flags & REGION_IN_FILE))
		return peer_file_pointer(peer, region->mapped_start, address, length);
	/* Pairs with the release in adoption_acquire(). */
	if (address + length > load_acquire(&region->mapped_end) ||
	    address < region->mapped_start || offset + length > MAP_CHUNK_SIZE || !peer->chunks)
		return NULL;
	chunk = &peer->chunks[index % PEER_CHUNKS];
	/* Pairs with the release in access_map_chunk(). */
	if (likely(atomic_load_explicit(&chunk->tag, memory_order_acquire) == index + 1))
		return chunk->base + offset;
	base = access_map_chunk(peer, index);
	return base ? base + offset : NULL;
}

/*
 * Programs poll on the last byte or word, and expect an aligned word to arrive whole.
 * False, with the last byte not stored, if our permit has been revoked.
 */
static ALWAYS_INLINE bool copy_mapped(const struct peer *peer, void *mapped, void *data,
				      size_t length, enum copy_direction direction)
{
	char *end = (char *)mapped + length;
	bool ends_in_word = length >= sizeof(uint64_t) && (uintptr_t)end % sizeof(uint64_t) == 0;
	uint64_t word;

	if (direction == FROM_PEER && ends_in_word && length == sizeof(word))
		return peer_load(peer, (uint64_t *)mapped, &word) &&
		       memcpy(data, &word, sizeof(word));
	if (direction == FROM_PEER)
		return peer_copy(peer, data, mapped, length);
	if (ends_in_word) {
		memcpy(&word, (char *)data + length - sizeof(word), sizeof(word));
		if (length > sizeof(word))
			peer_copy(peer, mapped, data, length - sizeof(word));
		return peer_store(peer, (uint64_t *)end - 1, word);
	}
	word = ((uint8_t *)data)[length - 1];
	peer_copy(peer, mapped, data, length - 1);
	return peer_store(peer, end - 1, word);
}

/*
 * Copies a checked range that access_pointer() has refused. Gives RESP_DONE,
 * BUSY or OWNER; or ACCESS_ERROR if either end is unmapped. With `guarded`, our
 * own end is touched only by the kernel.
 */
enum resp_status access_in_parts(struct peer *peer, const struct region *region, uint64_t address,
				 void *data, uint64_t length, enum copy_direction direction,
				 bool guarded);

/* Whether the owner of a region lets its peers map all of this range. */
static inline bool access_is_mappable(const struct region *region, uint64_t address,
				      uint64_t length)
{
	return region->flags & REGION_IN_FILE ||
	       (address + length <= load_acquire(&region->mapped_end) &&
		address >= region->mapped_start);
}

/* Whether the peer's own process, by its request ring, would copy sooner than the kernel. */
static inline bool peer_copies_better(const struct peer *peer)
{
	const struct request_ring *ring = load_acquire(&peer->ring);

	return atomic_load_explicit(&peer->kernel_refuses, memory_order_relaxed) ||
	       (peer->way == MEMORY_AUTO && ring && ring_is_watched(&ring->slot_watcher));
}

/* Whether all of the range is memory that only its owner or the kernel can reach, with no fault. */
static inline bool access_is_private(const struct peer *peer, const struct region *region,
				     uint64_t address, uint64_t length)
{
	return peer->way == MEMORY_AUTO &&
	       !(region->flags & (REGION_IN_SEGMENT | REGION_IN_FILE | REGION_GUARDED)) &&
	       (address >= load_acquire(&region->mapped_end) ||
		address + length <= region->mapped_start);
}

/* Whether an access to another process is best left to it. The kernel makes no atomic one. */
static inline bool access_is_for_owner(const struct peer *peer, const struct region *region,
				       uint64_t address, uint64_t length, bool is_atomic)
{
	if (!is_atomic && !atomic_load_explicit(&peer->kernel_refuses, memory_order_relaxed))
		return peer_copies_better(peer) && access_is_private(peer, region, address, length);
	return !(region->flags & REGION_IN_SEGMENT) &&
	       (peer->way != MEMORY_AUTO || !access_is_mappable(region, address, length));
}

#endif
