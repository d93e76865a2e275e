// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/memory/extent.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/util.h"

static struct extent *extents;
static size_t count, size;

/* The index of the first that ends after `address`. */
static size_t search(uint64_t address)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (extents[middle].end > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static void cut_front(struct extent *extent, uint64_t start)
{
	if (extent->spare)
		extent->spare += start - extent->start;
	extent->start = start;
}

bool extent_find(uint64_t start, uint64_t end, struct extent *found)
{
	size_t index = search(start);

	if (start >= end || index == count || extents[index].start >= end)
		return false;
	*found = extents[index];
	cut_front(found, max_u64(start, found->start));
	found->end = min_u64(end, found->end);
	return true;
}

bool extents_reserve(void)
{
	size_t larger = size ? 2 * size : (size_t)getpagesize();
	void *array;

	if ((count + 2) * sizeof(*extents) <= size)
		return true;
	array = size ? mremap(extents, size, larger, MREMAP_MAYMOVE) :
		       mmap(NULL, larger, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			    0);
	if (array == MAP_FAILED)
		return false;
	/* As an attribute, this keeps the array from being adopted itself. */
	madvise(array, larger, MADV_DONTDUMP);
	extents = array;
	size = larger;
	return true;
}

static bool continues(const struct extent *first, const struct extent *second)
{
	return first->end == second->start && first->flags == second->flags &&
	       second->spare == (first->spare ? first->spare + (first->end - first->start) : 0);
}

static void insert(struct extent extent)
{
	size_t index = search(extent.start);

	memmove(&extents[index + 1], &extents[index], (count++ - index) * sizeof(*extents));
	extents[index] = extent;
}

void extent_add(struct extent extent)
{
	size_t index = search(extent.start);

	if (index && continues(&extents[index - 1], &extent))
		extents[index - 1].end = extent.end;
	else if (index < count && !extent.spare && continues(&extent, &extents[index]))
		extents[index].start = extent.start;
	else
		insert(extent);
}

void extent_remove(uint64_t start, uint64_t end)
{
	size_t index = search(start);
	struct extent tail = extents[index];

	cut_front(&tail, end);
	if (extents[index].start < start) {
		extents[index].end = start;
		if (tail.start < tail.end)
			insert(tail);
	} else if (tail.start < tail.end) {
		extents[index] = tail;
	} else {
		memmove(&extents[index], &extents[index + 1], (--count - index) * sizeof(*extents));
	}
}

void extent_set_flags(uint64_t start, uint64_t end, unsigned int flags)
{
	struct extent extent;

	if (!extent_find(start, end, &extent))
		return;
	extent_remove(start, end);
	extent.flags = flags;
	insert(extent);
}

size_t extent_count(void)
{
	return count;
}

void extents_forget(void)
{
	count = 0;
}
