/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A set of ranges, which may overlap, searched by overlap. Nothing here allocates or locks. */
#ifndef SOFTHCA_MEMORY_INTERVAL_H
#define SOFTHCA_MEMORY_INTERVAL_H

#include <stdint.h>

struct interval {
	uint64_t start, end;
	uint64_t subtree_end;
	struct interval *child[2];
};

/* These return the new root. An empty set is NULL. */
struct interval *interval_insert(struct interval *root, struct interval *node);
struct interval *interval_remove(struct interval *root, struct interval *node);

/* In order of their starts: the first that overlaps [start, end) and follows `after`, if given. */
struct interval *interval_next(struct interval *root, uint64_t start, uint64_t end,
			       const struct interval *after);

#endif
