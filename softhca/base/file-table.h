/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Which file is behind each descriptor. A slot holds one reference. For a
 * descriptor that is not ours every call here is async-signal-safe: it takes no
 * lock and makes no system call.
 */
#ifndef SOFTHCA_BASE_FILE_TABLE_H
#define SOFTHCA_BASE_FILE_TABLE_H

#include <stdbool.h>

#include "softhca/base/file.h"

struct table {
	struct table *outgrown; /* never freed, since table_has() may still be reading it */
	unsigned int size;
	struct file *_Atomic slots[];
};

extern struct table *_Atomic descriptor_table __attribute__((visibility("hidden")));

/* Whether `fd` is ours, or was our parent's. */
static inline bool table_has(int fd)
{
	/* Pairs with the release in grow(). */
	struct table *table = atomic_load_explicit(&descriptor_table, memory_order_acquire);

	/* The slot is only a hint: the file is taken under the lock. */
	return table && (unsigned int)fd < table->size &&
	       atomic_load_explicit(&table->slots[fd], memory_order_relaxed);
}

/* A vfork() child has descriptors of its own, but the table that it sees is its parent's. */
bool table_is_borrowed(void);

/* The device number to show for `fd`, or 0. */
dev_t table_device_number(int fd);

/* `to` has just become a duplicate of `from`. Returns 0 or a negative errno. */
int table_copy(int from, int to);

/* Before the program closes or replaces a descriptor, which the model may be using too. */
void table_end_borrowing(int fd);

/* These descriptors are about to be closed. */
void table_remove(unsigned int first, unsigned int last);

#endif
