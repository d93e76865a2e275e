// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "providers/arbel/table.h"

#include <errno.h>
#include <stdlib.h>

int arbel_table_insert(struct arbel_table *table, uint32_t number, void *object)
{
	void **leaf = *arbel_table_leaf(table, number);

	if (!leaf) {
		leaf = calloc(ARBEL_TABLE_FANOUT, sizeof(*leaf));
		if (!leaf)
			return ENOMEM;
		store_release(arbel_table_leaf(table, number), leaf);
	}
	store_release(&leaf[number % ARBEL_TABLE_FANOUT], object);
	return 0;
}

void arbel_table_remove(struct arbel_table *table, uint32_t number)
{
	void **leaf = *arbel_table_leaf(table, number);

	/* Relaxed: there is nothing behind NULL to publish. */
	store_relaxed(&leaf[number % ARBEL_TABLE_FANOUT], NULL);
}

void arbel_table_release(struct arbel_table *table)
{
	for (size_t i = 0; i < ARBEL_TABLE_FANOUT; i++)
		free(table->leaves[i]);
}
