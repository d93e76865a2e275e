/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A context's table of doorbell records, on a device that does not allocate them. The kernel pins
 * a page of it from first use until the context closes. As in mthca, CQ arm and SQ records grow
 * from the low end, and the others from the high end.
 */
#ifndef ARBEL_DBREC_H
#define ARBEL_DBREC_H

#include <pthread.h>
#include <rdma/arbel-doorbell.h>

#include "util/util.h"

enum arbel_dbrec_group {
	ARBEL_GROUP_LOW,
	ARBEL_GROUP_HIGH,
	ARBEL_GROUP_COUNT,
};

struct arbel_dbrec_table {
	pthread_mutex_t mutex; /* guards the rest */
	struct arbel_dbrec_page *pages;
	uint32_t page_count;
	uint32_t group_pages[ARBEL_GROUP_COUNT]; /* in use, from each end */
};

int arbel_dbrec_table_init(struct arbel_dbrec_table *records, uint32_t table_size);
void arbel_dbrec_table_release(struct arbel_dbrec_table *records);

/* Returns a zeroed record, or NULL if the table or memory has run out. */
union arbel_doorbell *arbel_dbrec_alloc(struct arbel_dbrec_table *records,
					enum arbel_dbrec_group group, uint32_t *index);
void arbel_dbrec_free(struct arbel_dbrec_table *records, uint32_t index);

static inline uint64_t arbel_dbrec_page_address(const union arbel_doorbell *record)
{
	return ALIGN_DOWN((uintptr_t)record, ARBEL_RECORD_PAGE_SIZE);
}

#endif
