/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/debug/poison.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "softhca/memory/guarded.h"

/* These bound the memory, and the time of each search. */
#define MAX_PARCELS 1024
#define MAX_BYTES (UINT64_C(64) << 20)

struct held_data {
	TAILQ_ENTRY(held_data) link;
	const struct qp_context *qp;
	bool completed;
	uint32_t index;
	uint32_t length;
	uint64_t address;
	char data[];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, held_data) held_list = TAILQ_HEAD_INITIALIZER(held_list);
static uint64_t count, bytes;

/* Guarded, as the program may have freed the buffer since. */
static void land(struct held_data *held_data)
{
	guarded_copy(u64_to_ptr(held_data->address), held_data->data, held_data->length);
	TAILQ_REMOVE(&held_list, held_data, link);
	count--;
	bytes -= held_data->length;
	free(held_data);
}

#define LAND_IF(condition)                                                            \
	for (struct held_data *held_data = TAILQ_FIRST(&held_list), *next; held_data; \
	     held_data = next) {                                                      \
		next = TAILQ_NEXT(held_data, link);                                   \
		if (condition)                                                        \
			land(held_data);                                              \
	}

void poison_release_range(uint64_t address, uint64_t length)
{
	pthread_mutex_lock(&mutex);
	LAND_IF(held_data->address - address < length ||
		address - held_data->address < held_data->length)
	pthread_mutex_unlock(&mutex);
}

/* The caller has released the range, so no two held messages overlap and they may land in any
 * order. */
void poison_buffer(const struct qp_context *qp, uint64_t address, const void *data, uint32_t length,
		   uint32_t spared)
{
	struct held_data *held_data;

	pthread_mutex_lock(&mutex);
	held_data = count < MAX_PARCELS && bytes < MAX_BYTES ? malloc(sizeof(*held_data) + length) :
							       NULL;
	if (held_data) {
		*held_data = (struct held_data){ .qp = qp, .length = length, .address = address };
		memcpy(held_data->data, data, length);
		memcpy(u64_to_ptr(address), data, spared);
		memset(u64_to_ptr(address + spared), POISON_BYTE, length - spared);
		TAILQ_INSERT_TAIL(&held_list, held_data, link);
		count++;
		bytes += length;
	} else {
		memmove(u64_to_ptr(address), data, length);
	}
	pthread_mutex_unlock(&mutex);
}

void poison_until(const struct qp_context *qp, uint32_t index)
{
	struct held_data *held_data;

	pthread_mutex_lock(&mutex);
	TAILQ_FOREACH(held_data, &held_list, link) {
		if (held_data->qp == qp && !held_data->completed) {
			held_data->completed = true;
			held_data->index = index;
		}
	}
	pthread_mutex_unlock(&mutex);
}

void poison_release_polled(uint32_t cq, uint32_t consumer)
{
	pthread_mutex_lock(&mutex);
	LAND_IF(held_data->completed && held_data->qp->recv_cq == cq &&
		(int32_t)(consumer - held_data->index) > 0)
	pthread_mutex_unlock(&mutex);
}

void poison_release_qp(const struct qp_context *qp)
{
	pthread_mutex_lock(&mutex);
	LAND_IF(held_data->qp == qp)
	pthread_mutex_unlock(&mutex);
}

void poison_before_fork(void)
{
	pthread_mutex_lock(&mutex);
}

void poison_after_fork(bool in_child)
{
	for (struct held_data *held_data = TAILQ_FIRST(&held_list), *next; in_child && held_data;
	     held_data = next) {
		next = TAILQ_NEXT(held_data, link);
		free(held_data);
	}
	if (in_child) {
		TAILQ_INIT(&held_list);
		count = bytes = 0;
	}
	pthread_mutex_unlock(&mutex);
}
