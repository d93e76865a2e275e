/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Memory for the provider's objects, and for what a card reads and writes. */
#ifndef ARBEL_ALLOC_H
#define ARBEL_ALLOC_H

#include <errno.h>
#include <stddef.h>

/* Zeroed whole cache lines, so that no two queues share one. Release with free(). */
void *arbel_alloc_lines(size_t size);

/* Zeroed whole pages, which stay with the parent when a program that asked for that forks. */
void *arbel_alloc_pages(size_t size);
void arbel_free_pages(void *pages, size_t size);

/* A command that fails leaves its reason in errno, and programs count on that for every verb. */
static inline int with_errno(int error)
{
	if (error)
		errno = error;
	return error;
}

/* How a constructor fails. */
static inline void *null_with_errno(int error)
{
	errno = error;
	return NULL;
}

#endif
