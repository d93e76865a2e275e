// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/memory/adoption.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "softhca/config.h"
#include "softhca/fabric/arena.h"
#include "softhca/fabric/fabric.h"
#include "softhca/memory/hooks.h"
#include "softhca/memory/pages.h"

#define FILE_SIZE (UINT64_C(1) << 48)
#define READ_WRITE (PROT_READ | PROT_WRITE)
/* An adopted range is two mappings, and splits another. */
#define MAPPINGS_PER_ADOPTION 3
#define DEFAULT_MAX_MAP_COUNT 65530
#define COPIER_PATIENCE (100 * NSEC_PER_MSEC)

/* How many regions hold each page of one window. */
struct window_counts {
	uint64_t index;
	uint32_t pages_held;
	uint32_t holders[];
};

struct snapshot {
	struct vma vma;
	void *copy;
};

static struct {
	struct segment *segment;
	void *windows;
	/* An upper bound, corrected by a count when it reaches the budget. */
	unsigned long mappings, budget;
	unsigned long changes_since_count;
	struct snapshot *snapshots;
	size_t snapshot_count;
} adoption;

/* Read by the hooks, without a lock. The bounds outlive the file, as returned pages do. */
static _Atomic int file = -1;
static _Atomic uint64_t lowest = UINT64_MAX, highest;

bool adoption_may_overlap(uint64_t start, uint64_t end)
{
	return start < atomic_load(&highest) && end > atomic_load(&lowest);
}

static int compare_windows(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static struct window_counts *find_window(uint64_t address)
{
	uint64_t index = address >> WINDOW_SHIFT;
	struct window_counts **node = tfind(&index, &adoption.windows, compare_windows);

	return node ? *node : NULL;
}

static bool make_windows(uint64_t start, uint64_t end)
{
	size_t size = sizeof(struct window_counts) + WINDOW_SIZE / getpagesize() * sizeof(uint32_t);

	for (uint64_t at = ALIGN_DOWN(start, WINDOW_SIZE); at < end; at += WINDOW_SIZE) {
		struct window_counts *window;

		if (find_window(at))
			continue;
		window = calloc(1, size);
		if (!window)
			return false;
		window->index = at >> WINDOW_SHIFT;
		if (!tsearch(window, &adoption.windows, compare_windows)) {
			free(window);
			return false;
		}
	}
	return true;
}

static uint32_t *holders_of(struct window_counts *window, uint64_t address)
{
	return &window->holders[address % WINDOW_SIZE / getpagesize()];
}

static void hold_pages(uint64_t start, uint64_t end)
{
	struct window_counts *window = NULL;

	for (uint64_t at = start; at < end; at += getpagesize()) {
		if (!window || at % WINDOW_SIZE == 0)
			window = find_window(at);
		window->pages_held += (*holders_of(window, at))++ == 0;
	}
}

static bool is_held(uint64_t address)
{
	struct window_counts *window = find_window(address);

	return window && *holders_of(window, address);
}

/* Pairs with reach_by_kernel(). A copier that does not finish is stopped, outside the kernel. */
static bool stop_copiers(void)
{
	uint64_t start = monotonic_ns();

	atomic_store(&adoption.segment->remapping, true);
	for (uint32_t slot = 0; slot < FABRIC_MEMBERS; slot++) {
		while (atomic_load(&adoption.segment->copiers[slot]) &&
		       member_is_alive(atomic_load(&fabric->members[slot].id))) {
			uint64_t waited = monotonic_ns() - start;

			if (waited > COPIER_PATIENCE)
				return false;
			lock_pause(waited);
		}
	}
	return true;
}

static void resume_copiers(void)
{
	atomic_store(&adoption.segment->remapping, false);
}

static bool is_ours(const struct vma *vma)
{
	return vma->kind == VMA_ADOPTED && vma->offset == vma->start;
}

/* Whatever the program has mapped there since is left alone. */
static void give_back(uint64_t start, uint64_t end)
{
	bool other_writers = pages_have_other_writers();
	bool saved = true;
	struct vma_walk walk;
	struct vma vma;

	if (start == end || vma_walk_begin(&walk))
		return;
	other_writers |= !stop_copiers();
	for (uint64_t at = start; vma_walk_next(&walk, at, end, &vma); at = vma.end)
		if (is_ours(&vma))
			saved &= pages_unshare(file, &vma, other_writers);
	resume_copiers();
	vma_walk_end(&walk);
	if (saved)
		sparse_file_punch(file, start, end - start);
	adoption.changes_since_count++;
}

void adoption_release(uint64_t start, uint64_t end)
{
	struct window_counts *window = NULL;
	uint64_t page = getpagesize(), unheld = start;

	for (uint64_t at = start; at < end; at += page) {
		if (!window || at % WINDOW_SIZE == 0)
			window = find_window(at);
		if (--*holders_of(window, at)) {
			if (unheld != at)
				give_back(unheld, at);
			unheld = at + page;
		} else if (!--window->pages_held) {
			tdelete(window, &adoption.windows, compare_windows);
			free(window);
			window = NULL;
		}
	}
	if (unheld != end)
		give_back(unheld, end);
}

/*
 * Ours, and one more wherever a run of them may have split another. Anonymous mappings
 * that touch count too: they may be pages that we gave back and the kernel did not rejoin.
 */
static unsigned long count_mappings(void)
{
	unsigned long count = 0;
	uint64_t run_end = 0, anonymous_end = 0;
	struct vma_walk walk;
	struct vma vma;

	if (vma_walk_begin(&walk))
		return adoption.mappings;
	for (uint64_t at = lowest; vma_walk_next(&walk, at, highest, &vma); at = vma.end) {
		if (vma.kind == VMA_ADOPTED || vma.kind == VMA_RETURNED) {
			count += vma.start == run_end ? 1 : 2;
			run_end = vma.end;
		} else if (vma.kind == VMA_ANONYMOUS && vma.protection == READ_WRITE) {
			count += vma.start == anonymous_end;
			anonymous_end = vma.end;
		}
	}
	vma_walk_end(&walk);
	return count;
}

static bool has_mappings_to_spare(void)
{
	/* Counting takes long, so wait until it may show a real gain. */
	if (adoption.mappings + MAPPINGS_PER_ADOPTION > adoption.budget &&
	    adoption.changes_since_count > adoption.budget / 64) {
		adoption.mappings = count_mappings();
		adoption.changes_since_count = 0;
	}
	return adoption.mappings + MAPPINGS_PER_ADOPTION <= adoption.budget;
}

/* We write to our own stack and errno while we work, so those pages must stay put. */
static bool is_in_use_by_us(const struct vma *vma)
{
	static __thread char in_tls;
	uint64_t margin = UINT64_C(64) << 10;
	uint64_t frame = (uintptr_t)__builtin_frame_address(0), tls = (uintptr_t)&in_tls;

	return (frame + getpagesize() > vma->start && frame - margin < vma->end) ||
	       (tls >= vma->start && tls < vma->end);
}

static bool is_adoptable(const struct vma *vma)
{
	return (vma->kind == VMA_ANONYMOUS || vma->kind == VMA_RETURNED) &&
	       vma->protection == READ_WRITE && !is_in_use_by_us(vma);
}

/* A window at a time, which keeps other threads waiting briefly and little memory doubled. */
static uint64_t adopt_mapping(const struct vma *vma, bool fresh, enum adoption_refusal *refusal)
{
	bool other_writers = !fresh && pages_have_other_writers();
	struct vma step = *vma;

	if (!is_adoptable(vma) || !has_mappings_to_spare()) {
		*refusal = is_adoptable(vma) ? UNADOPTED_MAPPINGS : UNADOPTED_KIND;
		return vma->start;
	}
	atomic_store(&lowest, min_u64(lowest, vma->start));
	atomic_store(&highest, max_u64(highest, vma->end));
	for (bool shared = true; shared && step.start < vma->end;) {
		step.end = min_u64(ALIGN_UP(step.start + 1, WINDOW_SIZE), vma->end);
		shared = stop_copiers() && pages_share(file, &step, other_writers);
		resume_copiers();
		if (shared)
			step.start = step.end;
		else
			*refusal = other_writers ? UNADOPTED_THREADS : UNADOPTED_RESOURCES;
	}
	if (step.start != vma->start) {
		pages_defeat_mremap(vma->start);
		adoption.mappings += MAPPINGS_PER_ADOPTION;
		adoption.changes_since_count++;
	}
	return step.start;
}

static bool is_adopted_page(uint64_t address)
{
	struct vma_walk walk;
	struct vma vma;
	bool adopted;

	if (!is_held(address) || vma_walk_begin(&walk))
		return false;
	adopted = vma_walk_next(&walk, address, address + getpagesize(), &vma) && is_ours(&vma);
	vma_walk_end(&walk);
	return adopted;
}

/* A page that the range only partly covers holds other data, so we never start on it. */
enum adoption_refusal adoption_acquire(uint64_t *start, uint64_t *end, bool fresh)
{
	enum adoption_refusal refusal = ADOPTED;
	uint64_t page = getpagesize();
	uint64_t first = ALIGN_UP(*start, page), last = ALIGN_DOWN(*end, page), at;
	struct vma_walk walk;
	struct vma vma;

	if (first != *start && is_adopted_page(first - page))
		first -= page;
	if (last != *end && is_adopted_page(last))
		last += page;
	*start = *end = 0;
	if (adoption.segment->way != MEMORY_AUTO)
		return UNADOPTED_FORCED;
	if (first >= last)
		return UNADOPTED_NO_WHOLE_PAGE;
	if (!is_held(first) && !has_mappings_to_spare())
		return UNADOPTED_MAPPINGS;
	if (file < 0 || last > FILE_SIZE || !make_windows(first, last) || vma_walk_begin(&walk))
		return UNADOPTED_RESOURCES;
	for (at = first; vma_walk_next(&walk, at, last, &vma) && vma.start == at;) {
		at = is_ours(&vma) ? vma.end : adopt_mapping(&vma, fresh, &refusal);
		if (at != vma.end)
			break;
	}
	vma_walk_end(&walk);
	hold_pages(first, at);
	*start = first;
	*end = at;
	return refusal;
}

static unsigned long max_map_count(void)
{
	FILE *setting = fopen("/proc/sys/vm/max_map_count", "re");
	char text[24] = "";

	if (setting) {
		if (!fgets(text, sizeof(text), setting))
			text[0] = '\0';
		fclose(setting);
	}
	return strtoul(text, NULL, 10) ?: DEFAULT_MAX_MAP_COUNT;
}

int adoption_open(struct segment *segment)
{
	adoption.segment = segment;
	adoption.budget = max_map_count() / 4;
	if (segment->way == MEMORY_AUTO)
		file = sparse_file_create(ADOPTION_FILE_NAME, FILE_SIZE);
	return file;
}

void adoption_close(void)
{
	int fd = atomic_exchange(&file, -1);

	if (fd >= 0)
		close(fd);
	tdestroy(adoption.windows, free);
	adoption.windows = NULL;
}

/* Discarded private pages read as zeros afterwards, and allocators count on it. */
int adoption_before_madvise(void *address, size_t length, int advice)
{
	uint64_t start = (uintptr_t)address, size = ALIGN_UP(length, getpagesize());
	int fd = file;

	if ((advice != MADV_DONTNEED && advice != MADV_FREE) || start % getpagesize() ||
	    !adoption_may_overlap(start, start + size))
		return advice;
	if (fd >= 0)
		sparse_file_punch(fd, start, size);
	/* A mapping of a file refuses MADV_FREE, which allows the same outcome. */
	return MADV_DONTNEED;
}

/* Copies the range into `to`, if given. Returns how many mappings it has; 0 if any is foreign. */
static unsigned int gather(uint64_t start, uint64_t end, char *to)
{
	unsigned int count = 0;
	struct vma_walk walk;
	struct vma vma;
	uint64_t at = start;

	if (vma_walk_begin(&walk))
		return 0;
	for (; vma_walk_next(&walk, at, end, &vma) && vma.start == at; at = vma.end) {
		if (vma.kind == VMA_OTHER || vma.protection != READ_WRITE)
			break;
		if (to)
			pages_copy(file, &vma, to + (at - start));
		/* Even alone, a mapping of the file must not grow. */
		count += vma.kind == VMA_ANONYMOUS ? 1 : 2;
	}
	vma_walk_end(&walk);
	return at == end ? count : 0;
}

void adoption_rejoin(uint64_t start, uint64_t end)
{
	char *copy = gather(start, end, NULL) > 1 ? pages_allocate(end - start) : NULL;

	if (copy && gather(start, end, copy))
		pages_replace(copy, start, end - start, READ_WRITE);
	else if (copy)
		munmap(copy, end - start);
}

static void take_snapshot(const struct vma *vma)
{
	struct snapshot *all =
		reallocarray(adoption.snapshots, adoption.snapshot_count + 1, sizeof(*all));

	if (!all) {
		report("no memory to part a child from registered pages");
		abort();
	}
	adoption.snapshots = all;
	all[adoption.snapshot_count++] = (struct snapshot){ .vma = *vma };
}

/* Returned pages count too: their holes would show the child our next adoption. */
void adoption_before_fork(void)
{
	struct vma_walk walk;
	struct vma vma;

	if (file < 0 || !highest || vma_walk_begin(&walk))
		return;
	for (uint64_t at = lowest; vma_walk_next(&walk, at, highest, &vma); at = vma.end)
		if (is_ours(&vma) || (vma.kind == VMA_RETURNED && vma.protection & PROT_READ))
			take_snapshot(&vma);
	vma_walk_end(&walk);

	/* Only now: the list is complete, and may itself lie in pages that are copied. */
	for (size_t i = 0; i < adoption.snapshot_count; i++) {
		struct snapshot *snapshot = &adoption.snapshots[i];

		snapshot->copy = pages_allocate(snapshot->vma.end - snapshot->vma.start);
	}
	for (size_t i = 0; i < adoption.snapshot_count; i++)
		if (adoption.snapshots[i].copy)
			pages_copy(file, &adoption.snapshots[i].vma, adoption.snapshots[i].copy);
}

void adoption_after_fork(bool in_child)
{
	for (size_t i = 0; i < adoption.snapshot_count; i++) {
		const struct snapshot snapshot = adoption.snapshots[i];
		size_t size = snapshot.vma.end - snapshot.vma.start;

		if (in_child && snapshot.copy)
			pages_replace(snapshot.copy, snapshot.vma.start, size,
				      snapshot.vma.protection);
		else if (snapshot.copy)
			munmap(snapshot.copy, size);
		else if (in_child)
			/* As with MADV_DONTFORK: a fault is better than a write to the parent. */
			munmap(u64_to_ptr(snapshot.vma.start), size);
	}
	free(adoption.snapshots);
	adoption.snapshots = NULL;
	adoption.snapshot_count = 0;
}
