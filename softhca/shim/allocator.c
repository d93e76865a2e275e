// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * glibc's allocator unmaps memory by calls of its own, which no preload sees, so the model hears
 * of them from here. Other allocators call munmap() by name.
 */
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/base/config.h"
#include "softhca/base/interpose.h"
#include "softhca/shim/memory.h"

/* What precedes each of glibc's blocks. */
struct chunk {
	size_t offset; /* in its mapping, if it has one to itself */
	size_t size;
};

#define CHUNK_FLAGS 7
#define CHUNK_IS_MAPPING 2
#define CHUNK_IN_THREADS_HEAP 4
#define THREADS_HEAP_SIZE (UINT64_C(64) << 20)
/* Asking whether a heap is still there costs a system call, which smaller blocks are spared. */
#define LARGE_BLOCK (32 << 10)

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

static bool is_mapped(uint64_t address)
{
	return !syscall(SYS_msync, address, getpagesize(), MS_ASYNC) || errno != ENOMEM;
}

/* A thread's heap is unmapped whole, once it is empty and the one before it has room. */
static void free_in_threads_heap(void (*call)(void *), void *block)
{
	static __thread uint64_t heaps[2] __attribute__((tls_model("initial-exec")));
	uint64_t heap = ALIGN_DOWN((uintptr_t)block, THREADS_HEAP_SIZE), serial = notifier_serial;
	int saved_errno = errno;

	if (heap != heaps[0]) {
		heaps[1] = heaps[0];
		heaps[0] = heap;
	}
	if (heaps[1] && !is_mapped(heaps[1]))
		heaps[1] = 0;
	call(block);
	for (size_t i = 0; i < ARRAY_SIZE(heaps); i++) {
		struct change change;

		if (!heaps[i] || is_mapped(heaps[i]))
			continue;
		change = notifier_begin(heaps[i], THREADS_HEAP_SIZE, PROT_UNMAPPED);
		change.serial = serial;
		memory_end_unmapping(&change, heaps[i]);
		heaps[i] = 0;
	}
	errno = saved_errno;
}

static __attribute__((noinline)) void free_watched(void (*call)(void *), void *block)
{
	size_t header = block ? load_relaxed(&((struct chunk *)block)[-1].size) : 0;
	uint64_t start = 0, size = mapping_of(block, &start);
	struct change change;

	if (size) {
		change = notifier_begin(start, size, PROT_UNMAPPED);
		call(block);
		memory_end_unmapping(&change, start);
	} else if (header & CHUNK_IN_THREADS_HEAP && header >= LARGE_BLOCK) {
		free_in_threads_heap(call, block);
	} else {
		change = memory_note_break();
		call(block);
		memory_follow_break(&change);
	}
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
