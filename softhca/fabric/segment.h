/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Mapping a member's segment, whose contents layout/segment.h describes. */
#ifndef SOFTHCA_FABRIC_SEGMENT_H
#define SOFTHCA_FABRIC_SEGMENT_H

#include "softhca/layout/segment.h"

/* One process's view of a segment. */
struct segment_map {
	union {
		struct segment *tables;
		_Atomic(char *) chunks[SEGMENT_CHUNKS];
	};
	int fd;
};

static inline unsigned int segment_chunk(uint64_t offset)
{
	return 63 - __builtin_clzll(offset >> (SEGMENT_FIRST_SHIFT - 1) | 1);
}

static inline uint64_t segment_chunk_end(unsigned int chunk)
{
	return UINT64_C(1) << (SEGMENT_FIRST_SHIFT + chunk);
}

/* Takes over `fd` and maps the tables. Returns 0 or an errno; close it either way. */
int segment_open(struct segment_map *map, int fd);
/* The same, but it closes `fd` at once. */
int segment_open_peers(struct segment_map *map, int fd);

/* With keep_blank, zeroed private pages stay behind for pointers that a fork has copied. */
void segment_close(struct segment_map *map, bool keep_blank);

void *segment_at_far(struct segment_map *map, uint64_t offset);

/* NULL only if a peer's chunk cannot be mapped. The owner's always are. */
static ALWAYS_INLINE void *segment_at(struct segment_map *map, uint64_t offset)
{
	if (likely(offset < segment_chunk_end(0)))
		return (char *)map->tables + offset;
	return segment_at_far(map, offset);
}

#endif
