// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/uverbs/host-ring.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "softhca/base/agent.h"
#include "softhca/base/profile.h"
#include "softhca/memory/hooks.h"
#include "softhca/memory/vma.h"
#include "softhca/verbs/mr.h"

#define RECORD_PAGES (RECORD_TABLE_SIZE / ARBEL_RECORD_PAGE_SIZE)
#define UAR_PIN RECORD_PAGES

/*
 * The kernel pins a context's record pages until it closes, and libmthca unmaps
 * them first. We cannot pin, so we put that munmap() off instead.
 */
struct pins {
	struct {
		uint64_t address;
		bool unmapped;
	} pages[RECORD_PAGES + 1];
};

static atomic_uint contexts_with_pins;

static int pin(struct context *context, uint32_t number, uint64_t address)
{
	if (!context->pins) {
		context->pins = calloc(1, sizeof(*context->pins));
		if (!context->pins)
			return ENOMEM;
		contexts_with_pins++;
	}
	if (context->pins->pages[number].address)
		return context->pins->pages[number].address == address ? 0 : EINVAL;
	context->pins->pages[number].address = address;
	return 0;
}

static bool put_off_unmapping(struct pins *pins, uint64_t address)
{
	for (size_t i = 0; i < ARRAY_SIZE(pins->pages); i++) {
		if (pins->pages[i].address == address) {
			pins->pages[i].unmapped = true;
			return true;
		}
	}
	return false;
}

bool host_rings_before_munmap(void *address, size_t length)
{
	bool pinned = false;

	if (!contexts_with_pins || !address || length > (size_t)getpagesize() ||
	    device_is_locked_by_us())
		return false;
	device_lock();
	for (uint32_t index = 0; !pinned && index < object_bound(OBJECT_CONTEXT); index++) {
		struct context *context = object_at(OBJECT_CONTEXT, index);

		pinned = context && context->pins &&
			 put_off_unmapping(context->pins, (uintptr_t)address);
	}
	device_unlock();
	return pinned;
}

void host_rings_close(struct context *context)
{
	struct pins *pins = context->pins;

	if (!pins)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(pins->pages); i++)
		if (pins->pages[i].unmapped)
			munmap(u64_to_ptr(pins->pages[i].address), getpagesize());
	free(pins);
	context->pins = NULL;
	contexts_with_pins--;
}

/* The UAR is plain memory and keeps only the last doorbell, so the model reads the records. */
int host_ring_map_uar(struct context *context, int protection, void **address)
{
	void *page = mmap(NULL, getpagesize(), protection | PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);

	if (page == MAP_FAILED)
		return errno;
	if (profile_is_card() && !pin(context, UAR_PIN, (uintptr_t)page))
		context->uar = page;
	*address = page;
	return 0;
}

static int find_record(struct context *context, const struct record_name *name, uint64_t *offset)
{
	int error;

	if (!name)
		return 0;
	if (name->page % ARBEL_RECORD_PAGE_SIZE ||
	    name->index / ARBEL_RECORDS_PER_PAGE >= RECORD_PAGES)
		return EINVAL;
	error = vma_check_range(name->page, name->page + ARBEL_RECORD_PAGE_SIZE, PROT_READ) ?:
			pin(context, name->index / ARBEL_RECORDS_PER_PAGE, name->page);
	*offset = OFFSET_PRIVATE | (name->page + name->index % ARBEL_RECORDS_PER_PAGE *
							 sizeof(union arbel_doorbell));
	return error;
}

/* The ring is the start of the region, which the program is free to deregister afterwards. */
int host_ring_find(struct context *context, const struct ring_name *name, struct ring *ring)
{
	const struct mr *mr = mr_of_key(context, name->lkey);

	*ring = (struct ring){};
	if (!profile_is_card())
		return 0;
	if (!mr || mr->pd->index != name->pdn || mr->shared->address % BIT(ARBEL_MIN_STRIDE_SHIFT))
		return EINVAL;
	ring->buffer = OFFSET_PRIVATE | mr->shared->address;
	ring->size = mr->shared->length;
	return find_record(context, name->low, &ring->low_record) ?:
		       find_record(context, name->high, &ring->high_record);
}
