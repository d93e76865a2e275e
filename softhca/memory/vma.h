/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What /proc says of this process and its mappings. Nothing here allocates. */
#ifndef SOFTHCA_MEMORY_VMA_H
#define SOFTHCA_MEMORY_VMA_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define ADOPTION_FILE_NAME "arbel-memory"

enum vma_kind {
	VMA_OTHER,
	VMA_ANONYMOUS, /* and private, unnamed, and not the main stack */
	VMA_SHARED, /* one of the program's */
	VMA_ADOPTED, /* of the adoption file, at the offset that equals its address */
	VMA_DEVICE, /* of any other memfd of the model's, or a peer's */
	VMA_IO_RING, /* of an io_uring or an AIO context */
};

struct vma {
	uint64_t start, end;
	uint64_t offset;
	dev_t device;
	ino_t inode;
	const char *name; /* good until the walk's next step */
	int protection;
	enum vma_kind kind;
};

struct vma_walk {
	int fd;
	bool by_text;
	bool only_shared; /* the caller may set it: private mappings can then be skipped */
	size_t parsed, filled, offset;
	char text[PATH_MAX + 128];
};

/* Returns 0 or an errno. */
int vma_walk_begin(struct vma_walk *walk);
void vma_walk_end(struct vma_walk *walk);

/* Finds the first mapping that ends after `from`, which must be past the last one found. */
bool vma_walk_find(struct vma_walk *walk, uint64_t from, struct vma *vma);
/* The same, clipped to [from, to). */
bool vma_walk_next(struct vma_walk *walk, uint64_t from, uint64_t to, struct vma *vma);

/* Returns 0 if all of the range is mapped with at least this protection, else an errno. */
int vma_check_range(uint64_t start, uint64_t end, int protection);

/*
 * Whether every flag that smaps shows for the mapping at `address` is among `allowed`, as in
 * "rd wr". The kernel counts the pages of each mapping below it first, so this is slow.
 */
bool vma_has_only_flags(uint64_t address, const char *allowed);

struct process_status {
	unsigned long pinned; /* kibibytes */
	unsigned long threads;
	unsigned long seccomp; /* the mode */
};

bool vma_read_status(struct process_status *status);

/* Keeps descriptors in reserve, so that these need neither a free one nor /proc; or ends that. */
void vma_reserve(void);
void vma_unreserve(void);

#endif
