// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/memory/adoption.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "softhca/base/config.h"
#include "softhca/base/sparse.h"
#include "softhca/fabric/arena.h"
#include "softhca/fabric/peer.h"
#include "softhca/memory/extent.h"
#include "softhca/memory/notifier.h"
#include "softhca/memory/pages.h"
#include "softhca/memory/process.h"

#define FILE_SIZE (UINT64_C(1) << 48)
/* Bounds how long the agent and peers wait, and the memory that exists twice. */
#define MOVE_STEP (UINT64_C(512) << 10)
/* Each takes up to four of the process's mappings, and lengthens every check. */
#define MAX_EXTENTS 1024
#define SPARE_STACK_SIZE ((size_t)256 << 10)

static _Atomic int file = -1;
static _Atomic pid_t owner;

bool adoption_find(uint64_t start, uint64_t end, struct extent *extent)
{
	bool found;

	notifier_lock();
	found = extent_find(start, end, extent);
	notifier_unlock();
	return found;
}

static bool maps_part_of(const struct mr *mr, uint64_t start, uint64_t end)
{
	return mr->shared->mapped_start < end && mr->shared->mapped_end > start;
}

/* Under the notifier's lock: part of an extent is no longer mapped. */
static void drop(uint64_t start, uint64_t end)
{
	struct extent extent;

	if (!extent_find(start, end, &extent) || !extents_reserve())
		return;
	for_each_mr_in(mr, start, end) {
		if (!maps_part_of(mr, start, end))
			continue;
		notifier_restrict(mr, REGION_GUARDED | REGION_HOLES, UNMAPPED_CHANGED);
		notifier_add_hole(mr, start, end);
	}
	if (extent.spare)
		munmap(u64_to_ptr(extent.spare), end - start);
	sparse_file_punch(file, start, end - start);
	extent_remove(start, end);
}

bool adoption_verify(uint64_t start, uint64_t end)
{
	struct extent extent;
	struct vma_walk walk;
	struct vma vma = {};

	if (!adoption_find(start, end, &extent))
		return true;
	if (vma_walk_begin(&walk))
		return false;
	notifier_lock();
	for (uint64_t at = start; extent_find(at, end, &extent);) {
		if (vma.end <= extent.start && !vma_walk_find(&walk, extent.start, &vma))
			vma.start = vma.end = UINT64_MAX;
		at = min_u64(extent.end, vma.start > extent.start ? vma.start : vma.end);
		if (vma.start > extent.start || vma.kind != VMA_ADOPTED)
			drop(extent.start, at);
		else if (vma.protection != (PROT_READ | PROT_WRITE) && extents_reserve())
			extent_set_flags(extent.start, at, extent.flags | EXTENT_PERMANENT);
	}
	notifier_unlock();
	vma_walk_end(&walk);
	return true;
}

/* The device lock keeps the agent off the pages, and this keeps peers' system calls off them. */
static bool move_step(struct extent step, bool to_file)
{
	struct segment *segment = self.map.tables;
	bool moved;

	if (segment) {
		atomic_store(&segment->moving_start, step.start);
		atomic_store(&segment->moving_end, step.end);
	}
	moved = notifier_quiesce(step.start, step.end);
	notifier_lock();
	moved = moved && extents_reserve() &&
		(to_file ? pages_share : pages_unshare)(file, step.start, step.end, step.spare);
	if (moved && to_file)
		extent_add(step);
	else if (moved)
		extent_remove(step.start, step.end);
	notifier_unlock();
	if (segment)
		atomic_store(&segment->moving_end, 0);
	device_yield();
	return moved;
}

/* Returns how far it got. */
static uint64_t move_steps(struct extent rest, bool to_file)
{
	while (rest.start < rest.end) {
		struct extent step = { rest.start,
				       min_u64(ALIGN_UP(rest.start + 1, MOVE_STEP), rest.end),
				       rest.spare, 0 };

		if (!move_step(step, to_file))
			break;
		rest.spare += step.end - step.start;
		rest.start = step.end;
	}
	return rest.start;
}

static struct extent stack_run;

static void return_stack_run(void)
{
	stack_run.start = move_steps(stack_run, false);
}

/* A coroutine or a signal handler may be running on the pages, and we would lose what we push. */
static uint64_t return_from_another_stack(struct extent run)
{
	static ucontext_t caller, mover;
	static void *stack;

	stack = stack ?: sparse_alloc(SPARE_STACK_SIZE);
	stack_run = run;
	if (stack && !getcontext(&mover)) {
		mover.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = SPARE_STACK_SIZE };
		mover.uc_link = &caller;
		makecontext(&mover, return_stack_run, 0);
		swapcontext(&caller, &mover);
	}
	return stack_run.start;
}

/* A signal handler would be one more user of the pages. */
static uint64_t move(struct extent run, bool to_file)
{
	sigset_t all, before;
	uint64_t end;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	end = !to_file && process_runs_on(run.start, run.end) ? return_from_another_stack(run) :
								move_steps(run, to_file);
	if (to_file && end > run.start)
		pages_safeguard(run.start, end);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return end;
}

/* Returns the end of what it adopted. */
static uint64_t adopt(const struct vma *vma, enum unmapped_reason *reason)
{
	struct extent extent = { .start = vma->start, .end = vma->end };
	uint64_t end;

	*reason = extent_count() < MAX_EXTENTS ? process_check_adoptable(vma) : UNMAPPED_TOO_MANY;
	if (*reason)
		return vma->start;
	extent.spare = pages_prepare(vma->start, vma->end);
	end = extent.spare ? move(extent, true) : vma->start;
	if (extent.spare && end < vma->end)
		munmap(u64_to_ptr(extent.spare + (end - vma->start)), vma->end - end);
	*reason = end < vma->end ? UNMAPPED_RESOURCES : MAPPED;
	return end;
}

/* Nobody has used these pages, so any process may replace them. */
static bool make_buffer(uint64_t start, uint64_t end)
{
	void *pages = u64_to_ptr(start);
	bool made = notifier_quiesce(start, end);

	notifier_lock();
	sparse_file_punch(file, start, end - start);
	made = made && extents_reserve() &&
	       mmap(pages, end - start, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
		    (off_t)start) == pages;
	if (made) {
		madvise(pages, end - start, MADV_DONTFORK);
		extent_add(
			(struct extent){ .start = start, .end = end, .flags = EXTENT_PERMANENT });
	}
	notifier_unlock();
	return made;
}

/* Returns the end of the pages from `start` on that now lie in the file. */
static uint64_t adopt_range(uint64_t start, uint64_t end, enum unmapped_reason *reason)
{
	struct extent extent;
	struct vma_walk walk;
	struct vma vma;

	while (start < end && !*reason) {
		if (adoption_find(start, end, &extent) && extent.start == start) {
			start = extent.end;
			continue;
		}
		*reason = UNMAPPED_RESOURCES;
		if (vma_walk_begin(&walk))
			break;
		if (vma_walk_next(&walk, start, end, &vma) && vma.start == start)
			start = adopt(&vma, reason);
		vma_walk_end(&walk);
	}
	return start;
}

/* A page that the region only partly covers holds other data, so we never adopt it for this. */
enum unmapped_reason adoption_acquire(struct mr *mr, bool fresh)
{
	struct region *region = mr->shared;
	uint64_t start = ALIGN_UP(region->address, getpagesize());
	uint64_t end = ALIGN_DOWN(region->address + region->length, getpagesize());
	enum unmapped_reason reason = MAPPED;
	struct extent extent;

	if (file < 0 || mr->pages.end > FILE_SIZE ||
	    !adoption_verify(mr->pages.start, mr->pages.end))
		return file < 0 ? UNMAPPED_LIMITS : UNMAPPED_RESOURCES;
	if (adoption_find(mr->pages.start, start, &extent))
		start = mr->pages.start;
	if (adoption_find(end, mr->pages.end, &extent))
		end = mr->pages.end;
	if (start >= end)
		return UNMAPPED_NO_WHOLE_PAGE;
	if (fresh && !adoption_find(start, end, &extent) && !make_buffer(start, end))
		return UNMAPPED_RESOURCES;
	end = adopt_range(start, end, &reason);

	notifier_lock();
	if (start < end && !(region->flags & REGION_GUARDED)) {
		region->mapped_start = start;
		store_release(&region->mapped_end, end);
	}
	notifier_unlock();
	return reason;
}

/* Finds the first run of pages from `start` on that can be given back and no region has mapped. */
static bool find_unused(uint64_t start, uint64_t end, struct extent *run)
{
	bool found = false;

	notifier_lock();
	while (!found && extent_find(start, end, run)) {
		found = !(run->flags & EXTENT_PERMANENT);
		start = run->end;
		for (struct mr *mr = NULL;
		     found && (mr = notifier_next(run->start, run->end, mr));) {
			if (!maps_part_of(mr, run->start, run->end))
				continue;
			found = mr->shared->mapped_start > run->start;
			run->end = mr->shared->mapped_start;
			start = mr->shared->mapped_end;
		}
	}
	notifier_unlock();
	return found;
}

static void return_unused(uint64_t start, uint64_t end)
{
	struct extent run;

	if (adoption_verify(start, end))
		for (; find_unused(start, end, &run); start = run.end)
			if (move(run, false) < run.end)
				break;
}

void adoption_release(uint64_t start, uint64_t end)
{
	struct extent run;

	if (find_unused(start, end, &run) && process_check_alone() == MAPPED)
		return_unused(start, end);
}

/* The regions go on by the other ways. Returns the range that their pages now leave unused. */
static struct extent withdraw(uint64_t start, uint64_t end)
{
	struct extent unused = { .start = start, .end = end }, extent;

	notifier_lock();
	for (; extent_find(start, end, &extent); start = extent.end) {
		for_each_mr_in(mr, extent.start, extent.end) {
			if (extent.flags & EXTENT_PERMANENT ||
			    !maps_part_of(mr, extent.start, extent.end))
				continue;
			unused.start = min_u64(unused.start, mr->pages.start);
			unused.end = max_u64(unused.end, mr->pages.end);
			notifier_restrict(mr, 0, UNMAPPED_GIVEN_BACK);
		}
	}
	notifier_unlock();
	return unused;
}

static bool has_returnable(uint64_t start, uint64_t end)
{
	struct extent extent;

	for (; adoption_find(start, end, &extent); start = extent.end)
		if (!(extent.flags & EXTENT_PERMANENT))
			return true;
	return false;
}

static void give_back(uint64_t start, uint64_t end, enum intent intent)
{
	struct process_status status;

	if (process_check_alone() == MAPPED && adoption_verify(start, end)) {
		struct extent unused = withdraw(start, end);

		return_unused(unused.start, unused.end);
	} else if ((intent == INTENT_INHERIT ||
		    (intent == INTENT_MOVE && vma_read_status(&status) && !status.pinned)) &&
		   adoption_verify(start, end)) {
		withdraw(start, end);
		return_unused(start, end);
	}
}

/* A child of vfork() or of a bare clone() has our variables, but the pages are not its own. */
static bool has_pages_in(uint64_t start, uint64_t end)
{
	struct extent extent;

	return extent_count() && notifier_concerns(start, end) && owner == getpid() &&
	       adoption_find(start, end, &extent);
}

bool adoption_give_back(uint64_t address, uint64_t length, enum intent intent)
{
	uint64_t start = ALIGN_DOWN(address, getpagesize());
	uint64_t end =
		min_u64(ALIGN_UP(address + min_u64(length, FILE_SIZE), getpagesize()), FILE_SIZE);
	int saved_errno = errno;
	struct extent extent;
	bool remain = false;

	if (!has_pages_in(start, end))
		return true;
	if (has_returnable(start, end) && device_lock_within(COMMAND_TIMEOUT)) {
		give_back(start, end, intent);
		device_unlock();
	}
	notifier_lock();
	for (; extent_find(start, end, &extent); start = extent.end) {
		if (intent == INTENT_ATTRIBUTE && extents_reserve())
			extent_set_flags(extent.start, extent.end, extent.flags | EXTENT_PERMANENT);
		remain = true;
	}
	notifier_unlock();
	errno = saved_errno;
	return !remain;
}

void adoption_after_unmap(uint64_t start, uint64_t end)
{
	int saved_errno = errno;

	if (has_pages_in(start, end))
		adoption_verify(start, end);
	errno = saved_errno;
}

int adoption_file(void)
{
	return file;
}

int adoption_open(void)
{
	if (file < 0 || owner != getpid())
		file = sparse_file_create(ADOPTION_FILE_NAME, FILE_SIZE);
	owner = getpid();
	return file;
}

void adoption_close(void)
{
	if (extent_count())
		return;
	if (file >= 0)
		syscall(SYS_close, atomic_exchange(&file, -1));
	vma_unreserve();
}
