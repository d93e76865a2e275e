/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Device memory lies in the segment, so every peer has it mapped. Under the device lock. */
#ifndef SOFTHCA_VERBS_DM_H
#define SOFTHCA_VERBS_DM_H

#include "softhca/memory/region.h"

/* Of one process, over all its allocations. */
#define DEVICE_MEMORY_SIZE (UINT64_C(64) << 20)

struct dm {
	struct object object;
	uint64_t segment_offset, length, room;
};

/* These return 0 or an errno. */
int dm_create(struct context *context, uint64_t length, uint32_t log_alignment, struct dm **result);
int dm_destroy(struct object *object);
/* Makes a zero-based region of part of it. */
int dm_register(struct dm *dm, struct object *pd, uint64_t offset, uint64_t length, uint32_t access,
		struct mr **result);

/* In a forked child, which has none. */
void dms_forget(void);

#endif
