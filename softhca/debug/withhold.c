/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/debug/withhold.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "softhca/memory/guarded.h"

/* These bound the memory, and the time of each search. */
#define MAX_PARCELS 1024
#define MAX_BYTES (UINT64_C(64) << 20)

struct parcel {
	TAILQ_ENTRY(parcel) link;
	const struct qp_context *qp;
	bool completed;
	uint32_t index;
	uint32_t length;
	uint64_t address;
	char data[];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, parcel) parcels = TAILQ_HEAD_INITIALIZER(parcels);
static uint64_t count, bytes;

/* Guarded, as the program may have freed the buffer since. */
static void land(struct parcel *parcel)
{
	guarded_copy(u64_to_ptr(parcel->address), parcel->data, parcel->length);
	TAILQ_REMOVE(&parcels, parcel, link);
	count--;
	bytes -= parcel->length;
	free(parcel);
}

#define LAND_IF(condition)                                                                  \
	for (struct parcel *parcel = TAILQ_FIRST(&parcels), *next; parcel; parcel = next) { \
		next = TAILQ_NEXT(parcel, link);                                            \
		if (condition)                                                              \
			land(parcel);                                                       \
	}

void withhold_release_range(uint64_t address, uint64_t length)
{
	pthread_mutex_lock(&mutex);
	LAND_IF(parcel->address - address < length || address - parcel->address < parcel->length)
	pthread_mutex_unlock(&mutex);
}

/* The caller has released the range, so no two parcels overlap and they may land in any order. */
void withhold(const struct qp_context *qp, uint64_t address, const void *data, uint32_t length,
	      uint32_t spared)
{
	struct parcel *parcel;

	pthread_mutex_lock(&mutex);
	parcel = count < MAX_PARCELS && bytes < MAX_BYTES ? malloc(sizeof(*parcel) + length) : NULL;
	if (parcel) {
		*parcel = (struct parcel){ .qp = qp, .length = length, .address = address };
		memcpy(parcel->data, data, length);
		memcpy(u64_to_ptr(address), data, spared);
		memset(u64_to_ptr(address + spared), WITHHOLD_POISON, length - spared);
		TAILQ_INSERT_TAIL(&parcels, parcel, link);
		count++;
		bytes += length;
	} else {
		memmove(u64_to_ptr(address), data, length);
	}
	pthread_mutex_unlock(&mutex);
}

void withhold_until(const struct qp_context *qp, uint32_t index)
{
	struct parcel *parcel;

	pthread_mutex_lock(&mutex);
	TAILQ_FOREACH(parcel, &parcels, link) {
		if (parcel->qp == qp && !parcel->completed) {
			parcel->completed = true;
			parcel->index = index;
		}
	}
	pthread_mutex_unlock(&mutex);
}

void withhold_release_polled(uint32_t cq, uint32_t consumer)
{
	pthread_mutex_lock(&mutex);
	LAND_IF(parcel->completed && parcel->qp->recv_cq == cq &&
		(int32_t)(consumer - parcel->index) > 0)
	pthread_mutex_unlock(&mutex);
}

void withhold_release_qp(const struct qp_context *qp)
{
	pthread_mutex_lock(&mutex);
	LAND_IF(parcel->qp == qp)
	pthread_mutex_unlock(&mutex);
}

void withhold_before_fork(void)
{
	pthread_mutex_lock(&mutex);
}

void withhold_after_fork(bool in_child)
{
	for (struct parcel *parcel = TAILQ_FIRST(&parcels), *next; in_child && parcel;
	     parcel = next) {
		next = TAILQ_NEXT(parcel, link);
		free(parcel);
	}
	if (in_child) {
		TAILQ_INIT(&parcels);
		count = bytes = 0;
	}
	pthread_mutex_unlock(&mutex);
}
