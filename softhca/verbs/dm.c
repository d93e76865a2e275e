/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/verbs/dm.h"

#include <errno.h>

#include "softhca/fabric/arena.h"
#include "softhca/fabric/peer.h"
#include "softhca/verbs/mr.h"

/* The arena aligns to the size, up to a page. */
#define MAX_LOG_ALIGNMENT 12

static uint64_t allocated;

int dm_create(struct context *context, uint64_t length, uint32_t log_alignment, struct dm **result)
{
	struct dm *dm;

	if (!length || length > DEVICE_MEMORY_SIZE || log_alignment > MAX_LOG_ALIGNMENT)
		return EINVAL;
	dm = length > DEVICE_MEMORY_SIZE - allocated ?
		     NULL :
		     object_create(OBJECT_DM, sizeof(*dm), context);
	if (!dm)
		return ENOMEM;
	dm->length = length;
	dm->room = max_u64(length, BIT(log_alignment));
	dm->segment_offset = arena_alloc(dm->room);
	if (!dm->segment_offset) {
		object_free(&dm->object);
		return ENOMEM;
	}
	allocated += length;
	*result = dm;
	return 0;
}

int dm_destroy(struct object *object)
{
	struct dm *dm = (struct dm *)object;

	if (object->users)
		return EBUSY;
	arena_free(dm->segment_offset, dm->room);
	allocated -= dm->length;
	object_free(object);
	return 0;
}

int dm_register(struct dm *dm, struct object *pd, uint64_t offset, uint64_t length, uint32_t access,
		struct mr **result)
{
	const struct region_attributes attributes = {
		.address = (uintptr_t)segment_at(&self.map, dm->segment_offset) + offset,
		.length = length,
		.access = access,
		.segment_offset = dm->segment_offset + offset,
		.sync = NO_INDEX,
		.backing = &dm->object,
	};

	if (offset > dm->length || length > dm->length - offset)
		return EINVAL;
	return mr_create(dm->object.context, pd, &attributes, result);
}

void dms_forget(void)
{
	allocated = 0;
}
