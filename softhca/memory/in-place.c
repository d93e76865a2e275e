// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Has pages that must stay in the adoption file answer madvise() and fork() as private memory
 * would. They are buffers, and pages under a thread or a ring that libc did not tell us of.
 */
#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/base/config.h"
#include "softhca/fabric/arena.h"
#include "softhca/memory/adoption.h"
#include "softhca/memory/extent.h"
#include "softhca/memory/notifier.h"
#include "softhca/memory/pages.h"
#include "softhca/memory/vma.h"

#define FORK_STACK_USE (UINT64_C(16) << 10)

/* Precedes, by a page, the copy of a mapping that is made for a child. */
struct child_copy {
	struct child_copy *next;
	uint64_t start, size;
	int protection;
};

static __thread struct child_copy *child_copies __attribute__((tls_model("initial-exec")));

static unsigned int flags_after(int advice, unsigned int flags)
{
	switch (advice) {
	case MADV_DONTFORK:
		return flags | EXTENT_DONTFORK;
	case MADV_DOFORK:
		return flags & ~EXTENT_DONTFORK;
	case MADV_WIPEONFORK:
		return flags | EXTENT_WIPEONFORK;
	case MADV_KEEPONFORK:
		return flags & ~EXTENT_WIPEONFORK;
	default:
		return flags;
	}
}

/* Discarded private pages read as zeros afterwards, and allocators count on it. */
static int discard(const struct extent *extent, int advice)
{
	size_t size = extent->end - extent->start;

	sparse_file_punch(adoption_file(), extent->start, size);
	if (advice != ADVICE_GUARD_INSTALL)
		return 0;
	syscall(SYS_munlock, extent->start, size);
	return madvise(u64_to_ptr(extent->start), size, advice);
}

/* Under the notifier's lock. The private mapping takes the advice too, for when it comes back. */
static int advise_extent(const struct extent *extent, int advice)
{
	size_t size = extent->end - extent->start;

	if (!extents_reserve() ||
	    (extent->spare && madvise(u64_to_ptr(extent->spare), size, advice)))
		return -1;
	extent_set_flags(extent->start, extent->end, flags_after(advice, extent->flags));
	if (advice == MADV_WIPEONFORK || advice == MADV_DOFORK)
		return 0;
	return madvise(u64_to_ptr(extent->start), size, advice);
}

int adoption_advise(int (*call)(void *, size_t, int), uint64_t start, uint64_t length, int advice)
{
	uint64_t end = start + ALIGN_UP(length, getpagesize());
	struct extent extent;
	int result = 0;

	if (end < start || !adoption_verify(start, end))
		return call(u64_to_ptr(start), length, advice);
	for (; start < end; start = extent.end) {
		notifier_lock();
		if (!extent_find(start, end, &extent))
			extent.start = extent.end = end;
		else if (!advice_discards(advice))
			result |= advise_extent(&extent, advice);
		notifier_unlock();
		if (extent.start < extent.end && advice_discards(advice))
			result |= discard(&extent, advice);
		if (start < extent.start)
			result |= call(u64_to_ptr(start), extent.start - start, advice);
	}
	return result;
}

static void copy_for_child(const struct extent *extent, int protection)
{
	uint64_t page = getpagesize(), size = extent->end - extent->start;
	struct child_copy *copy = mmap(NULL, page + size, PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (copy != MAP_FAILED && (extent->flags & EXTENT_WIPEONFORK ?
					   !madvise((char *)copy + page, size, MADV_WIPEONFORK) :
					   pages_copy(adoption_file(), extent->start, extent->end,
						      (uintptr_t)copy + page))) {
		*copy = (struct child_copy){ child_copies, extent->start, size, protection };
		child_copies = copy;
		return;
	}
	report("no memory to copy the shared pages at %p, so the child will not have them",
	       u64_to_ptr(extent->start));
	if (copy != MAP_FAILED)
		munmap(copy, page + size);
}

/* libc's list of streams, whose locks it resets in the child before any handler runs. */
extern FILE *all_streams __asm__("_IO_list_all");
void lock_streams(void) __asm__("_IO_list_lock");
void unlock_streams(void) __asm__("_IO_list_unlock");

static void give_back_what_the_child_needs_first(void)
{
	uint64_t frame = (uintptr_t)__builtin_frame_address(0);

	adoption_give_back(frame - FORK_STACK_USE, 2 * FORK_STACK_USE, INTENT_INHERIT);
	lock_streams();
	for (const FILE *stream = all_streams; stream; stream = stream->_chain) {
		adoption_give_back((uintptr_t)stream, sizeof(FILE), INTENT_INHERIT);
		adoption_give_back((uintptr_t)stream->_lock, 2 * sizeof(void *), INTENT_INHERIT);
	}
	unlock_streams();
}

void adoption_before_fork(void)
{
	int saved_errno = errno;
	struct extent extent;
	struct vma_walk walk;
	struct vma vma = {};

	if (adoption_give_back(0, UINT64_MAX, INTENT_OBSERVE))
		return;
	give_back_what_the_child_needs_first();
	if (vma_walk_begin(&walk))
		return;
	walk.only_shared = true;
	while (vma_walk_find(&walk, vma.end, &vma))
		for (uint64_t at = vma.start;
		     vma.kind == VMA_ADOPTED && adoption_find(at, vma.end, &extent);
		     at = extent.end)
			if (!(extent.flags & EXTENT_DONTFORK))
				copy_for_child(&extent, vma.protection);
	vma_walk_end(&walk);
	errno = saved_errno;
}

/* Another thread may have freed the pages since they were copied, and mapped others there. */
static bool place_in_child(const struct child_copy *copy)
{
	void *start = u64_to_ptr(copy->start);
	void *room = mmap(start, copy->size, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

	return room == start &&
	       pages_move((uintptr_t)copy + getpagesize(), copy->start, copy->size) &&
	       (mprotect(start, copy->size, copy->protection), true);
}

void adoption_after_fork(bool in_child)
{
	int saved_errno = errno;

	while (child_copies) {
		struct child_copy *copy = child_copies;
		bool placed = in_child && place_in_child(copy);

		child_copies = copy->next;
		munmap(copy, getpagesize() + (placed ? 0 : copy->size));
	}
	if (in_child)
		extents_forget();
	errno = saved_errno;
}
