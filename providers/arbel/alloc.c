// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "providers/arbel/alloc.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "providers/arbel/compat/private-abi.h"
#include "util/util.h"

void *arbel_alloc_lines(size_t size)
{
	void *lines = aligned_alloc(CACHE_LINE, ALIGN_UP(size, CACHE_LINE));

	return lines ? memset(lines, 0, size) : NULL;
}

void *arbel_alloc_pages(size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		return NULL;
	if (ibv_dontfork_range(pages, size)) {
		munmap(pages, size);
		return NULL;
	}
	return pages;
}

void arbel_free_pages(void *pages, size_t size)
{
	ibv_dofork_range(pages, size);
	munmap(pages, size);
}
