/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What lies at an address of this process. Nothing here allocates. */
#ifndef SOFTHCA_MEMORY_VMA_H
#define SOFTHCA_MEMORY_VMA_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define ADOPTION_FILE_NAME "arbel-memory"

enum vma_kind {
	VMA_OTHER,
	VMA_ANONYMOUS, /* and private, and not the main stack */
	VMA_ADOPTED, /* a shared mapping of an adoption file */
	VMA_RETURNED, /* a private one: once adopted, and as good as anonymous */
};

struct vma {
	uint64_t start, end;
	uint64_t offset;
	int protection;
	enum vma_kind kind;
};

struct vma_walk {
	int fd;
	bool by_text;
	size_t parsed, filled;
	char text[PATH_MAX + 128];
};

/* Returns 0 or an errno. */
int vma_walk_begin(struct vma_walk *walk);
void vma_walk_end(struct vma_walk *walk);

/*
 * Finds the first mapping that overlaps [from, to), and clips it to that range.
 * `from` must be past the last mapping found.
 */
bool vma_walk_next(struct vma_walk *walk, uint64_t from, uint64_t to, struct vma *vma);

/* Returns 0 if all of the range is mapped with at least this protection, else an errno. */
int vma_check_range(uint64_t start, uint64_t end, int protection);

#endif
