/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Finds an object by its 24-bit number. Lookups take no lock, since leaves last
 * as long as the table; the context's mutex serialises changes.
 */
#ifndef ARBEL_TABLE_H
#define ARBEL_TABLE_H

#include "util/util.h"

#define ARBEL_TABLE_FANOUT 4096u

/* All zero is an empty table. */
struct arbel_table {
	void **leaves[ARBEL_TABLE_FANOUT];
};

int arbel_table_insert(struct arbel_table *table, uint32_t number, void *object);
void arbel_table_remove(struct arbel_table *table, uint32_t number);
void arbel_table_release(struct arbel_table *table);

static inline void ***arbel_table_leaf(struct arbel_table *table, uint32_t number)
{
	return &table->leaves[number / ARBEL_TABLE_FANOUT % ARBEL_TABLE_FANOUT];
}

static inline void *arbel_table_find(struct arbel_table *table, uint32_t number)
{
	/* Both pair with the releases in arbel_table_insert(). */
	void **leaf = load_acquire(arbel_table_leaf(table, number));

	return leaf ? load_acquire(&leaf[number % ARBEL_TABLE_FANOUT]) : NULL;
}

#endif
