/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The ranges of this process that lie in the adoption file, in order of address.
 * Under the notifier's lock. Nothing here calls malloc().
 */
#ifndef SOFTHCA_MEMORY_EXTENT_H
#define SOFTHCA_MEMORY_EXTENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum extent_flag {
	EXTENT_PERMANENT = 1 << 0, /* it stays in the file until it is unmapped */
	EXTENT_DONTFORK = 1 << 1, /* these two as the program has advised */
	EXTENT_WIPEONFORK = 1 << 2,
};

struct extent {
	uint64_t start, end;
	uint64_t spare; /* where its private mapping waits; 0 for a buffer, which never had one */
	unsigned int flags;
};

/* Finds the first that overlaps [start, end), clipped to that range. */
bool extent_find(uint64_t start, uint64_t end, struct extent *found);

/* Whether there is room for the next one of these three. */
bool extents_reserve(void);
void extent_add(struct extent extent);
/* The range lies within one extent. */
void extent_remove(uint64_t start, uint64_t end);
/* The range becomes an extent of its own, with these flags. It lies within one. */
void extent_set_flags(uint64_t start, uint64_t end, unsigned int flags);

size_t extent_count(void);
void extents_forget(void);

#endif
