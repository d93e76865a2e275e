// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "providers/arbel/dbrec.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "providers/arbel/ring.h"

struct arbel_dbrec_page {
	union arbel_doorbell *records;
	bool taken[ARBEL_RECORDS_PER_PAGE];
};

int arbel_dbrec_table_init(struct arbel_dbrec_table *records, uint32_t table_size)
{
	uint32_t page_count = table_size / ARBEL_RECORD_PAGE_SIZE;

	if (page_count < ARBEL_GROUP_COUNT)
		return EINVAL;
	records->pages = calloc(page_count, sizeof(*records->pages));
	if (!records->pages)
		return ENOMEM;
	records->page_count = page_count;
	pthread_mutex_init(&records->mutex, NULL);
	return 0;
}

void arbel_dbrec_table_release(struct arbel_dbrec_table *records)
{
	for (uint32_t i = 0; i < records->page_count; i++)
		if (records->pages[i].records)
			arbel_free_pages(records->pages[i].records, ARBEL_RECORD_PAGE_SIZE);
	free(records->pages);
}

/* The page that is nth from the group's end of the table. */
static struct arbel_dbrec_page *nth_page(struct arbel_dbrec_table *records,
					 enum arbel_dbrec_group group, uint32_t nth)
{
	return &records->pages[group == ARBEL_GROUP_LOW ? nth : records->page_count - 1 - nth];
}

static bool grow(struct arbel_dbrec_table *records, enum arbel_dbrec_group group)
{
	struct arbel_dbrec_page *page = nth_page(records, group, records->group_pages[group]);

	/* The two groups grow towards each other, and have met. */
	if (page->records)
		return false;
	page->records = arbel_alloc_pages(ARBEL_RECORD_PAGE_SIZE);
	if (!page->records)
		return false;
	records->group_pages[group]++;
	return true;
}

static union arbel_doorbell *take(struct arbel_dbrec_table *records, enum arbel_dbrec_group group,
				  uint32_t *index)
{
	/* One page is always left for the other group. */
	for (uint32_t nth = 0; nth < records->page_count - 1; nth++) {
		struct arbel_dbrec_page *page = nth_page(records, group, nth);
		bool *taken;

		if (nth == records->group_pages[group] && !grow(records, group))
			break;
		taken = group == ARBEL_GROUP_LOW ? memchr(page->taken, false, sizeof(page->taken)) :
						   memrchr(page->taken, false, sizeof(page->taken));
		if (taken) {
			*taken = true;
			*index = (page - records->pages) * ARBEL_RECORDS_PER_PAGE +
				 (taken - page->taken);
			return &page->records[taken - page->taken];
		}
	}
	return NULL;
}

union arbel_doorbell *arbel_dbrec_alloc(struct arbel_dbrec_table *records,
					enum arbel_dbrec_group group, uint32_t *index)
{
	union arbel_doorbell *record;

	pthread_mutex_lock(&records->mutex);
	record = take(records, group, index);
	pthread_mutex_unlock(&records->mutex);
	return record;
}

void arbel_dbrec_free(struct arbel_dbrec_table *records, uint32_t index)
{
	struct arbel_dbrec_page *page = &records->pages[index / ARBEL_RECORDS_PER_PAGE];
	uint32_t slot = index % ARBEL_RECORDS_PER_PAGE;

	pthread_mutex_lock(&records->mutex);
	store_release(&page->records[slot].whole, 0);
	page->taken[slot] = false;
	pthread_mutex_unlock(&records->mutex);
}
