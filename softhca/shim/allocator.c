// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * glibc's allocator unmaps memory by calls of its own, which no preload sees, so the model hears
 * of them from here. Other allocators call munmap() by name.
 */
#include <unistd.h>

#include "softhca/config.h"
#include "softhca/shim/interpose.h"
#include "softhca/shim/memory.h"

/* What precedes each of glibc's blocks. */
struct chunk {
	size_t offset; /* in its mapping, if it has one to itself */
	size_t size;
};

#define CHUNK_FLAGS 7
#define CHUNK_IS_MAPPING 2

static bool is_glibc;

/* Returns the size of the block's own mapping, or 0 if it has none. */
static size_t mapping_of(void *block, uint64_t *start)
{
	const struct chunk *chunk = (struct chunk *)block - 1;
	/* Another thread may be changing one of the flags. */
	size_t size = block ? load_relaxed(&chunk->size) : 0;

	if (!(size & CHUNK_IS_MAPPING))
		return 0;
	*start = (uintptr_t)chunk - chunk->offset;
	return chunk->offset + (size & ~CHUNK_FLAGS);
}

static bool is_watched(void)
{
	return is_glibc && atomic_load_explicit(&notifier_serial, memory_order_relaxed);
}

static __attribute__((noinline)) void free_watched(void (*call)(void *), void *block)
{
	uint64_t start = 0, size = mapping_of(block, &start);
	struct change change =
		size ? notifier_begin(start, size, PROT_UNMAPPED) : memory_note_break();

	call(block);
	if (size)
		memory_end_unmapping(&change, start);
	else
		memory_follow_break(&change);
}

INTERPOSE(void, free, void *block)
{
	static bool is_finding;

	/* Before our constructors, dlsym() may itself free an old error's text. That is leaked. */
	if (unlikely(!load_relaxed(&next_free))) {
		if (load_relaxed(&is_finding))
			return;
		store_relaxed(&is_finding, true);
		find_free();
	}
	if (is_watched())
		free_watched(NEXT(free), block);
	else
		NEXT(free)(block);
}

static __attribute__((noinline)) void *resize_watched(void *(*call)(void *, size_t), void *block,
						      size_t new_size)
{
	uint64_t start = 0, size = mapping_of(block, &start);
	struct change change = memory_note_break();
	void *result;

	if (!size) {
		result = call(block, new_size);
		memory_follow_break(&change);
		return result;
	}
	/* If pages stay adopted, the kernel refuses to move them, and glibc copies. */
	adoption_give_back(start, size, INTENT_MOVE);
	change = notifier_begin(start, size, PROT_UNMAPPED);
	result = call(block, new_size);
	if (result == block)
		memory_end_unmapping(&change, change.start + mapping_of(result, &start));
	else
		memory_end_unmapping(&change, result || !new_size ? change.start : change.end);
	return result;
}

INTERPOSE(void *, realloc, void *block, size_t size)
{
	return is_watched() ? resize_watched(NEXT(realloc), block, size) :
			      NEXT(realloc)(block, size);
}

INTERPOSE(int, malloc_trim, size_t pad)
{
	struct change before = memory_note_break();
	int result = NEXT(malloc_trim)(pad);

	memory_follow_break(&before);
	return result;
}

/* Other allocators define this name too, but without the version. Valgrind replaces the code. */
__attribute__((constructor)) static void identify_allocator(void)
{
	is_glibc = NEXT(free) == dlvsym(RTLD_NEXT, "__libc_free", LIBC_BASE_VERSION) &&
		   !config_get()->under_valgrind;
}
