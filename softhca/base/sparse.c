// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/base/sparse.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/util.h"

#define MAX_TABLES 32

static struct {
	_Atomic uint64_t start, end;
} tables[MAX_TABLES];
static atomic_uint table_count;

/* MCL_FUTURE locks a new mapping, and charges it to RLIMIT_MEMLOCK, but spares one that grows. */
static void *map_unlocked(int flags, int fd, uint64_t offset, size_t size, int advice)
{
	size_t page = getpagesize();
	void *first = mmap(NULL, page, PROT_READ | PROT_WRITE, flags, fd, (off_t)offset), *all;

	if (first == MAP_FAILED)
		return NULL;
	syscall(SYS_munlock, first, page);
	madvise(first, page, advice);
	all = mremap(first, page, size, MREMAP_MAYMOVE);
	if (all != MAP_FAILED)
		return all;
	munmap(first, page);
	return NULL;
}

/* Writing a core would give every hole a page. */
void *sparse_map(int fd, uint64_t offset, size_t size)
{
	return map_unlocked(MAP_SHARED, fd, offset, size, MADV_DONTDUMP);
}

/* Or LeakSanitizer would report every object that only a table points to. */
void lsan_add_root(const void *start, size_t size) __asm__("__lsan_register_root_region")
	__attribute__((weak, visibility("default")));

void *sparse_alloc(size_t size)
{
	void *table = table_count < MAX_TABLES ? map_unlocked(MAP_PRIVATE | MAP_ANONYMOUS, -1, 0,
							      size, MADV_NOHUGEPAGE) :
						 NULL;

	if (table) {
		unsigned int index = table_count++ % MAX_TABLES;

		tables[index].start = (uintptr_t)table;
		tables[index].end = (uintptr_t)table + size;
		if (lsan_add_root)
			lsan_add_root(table, size);
	}
	return table;
}

bool sparse_is_used(void)
{
	return table_count;
}

bool sparse_contains(uint64_t address)
{
	for (size_t i = 0; i < MAX_TABLES; i++)
		if (address >= tables[i].start && address < tables[i].end)
			return true;
	return false;
}
