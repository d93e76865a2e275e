// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/base/pool.h"

#include <stdlib.h>

#define GENERATIONS ((UINT64_C(1) << HANDLE_TAG_SHIFT) - POOL_MAX_SLOTS)

struct pool pools[POOL_COUNT];

static struct object *add_slot(enum pool_tag tag, size_t size)
{
	struct pool *pool = &pools[tag];
	struct object *object;

	if (pool->used == POOL_MAX_SLOTS)
		return NULL;
	if (pool->used % POOL_CHUNK_SLOTS == 0) {
		char *chunk = aligned_alloc(CACHE_LINE, POOL_CHUNK_SLOTS * size);

		if (!chunk)
			return NULL;
		memset(chunk, 0, POOL_CHUNK_SLOTS * size);
		if (!pool->used)
			pool->object_size = size;
		/* Pairs with the acquire in pool_slot(). */
		atomic_store_explicit(&pool->chunks[pool->used / POOL_CHUNK_SLOTS], chunk,
				      memory_order_release);
	}
	object = pool_slot(tag, size, pool->used);
	object->name = (uint64_t)tag << HANDLE_TAG_SHIFT | pool->used++;
	return object;
}

void *pool_allocate(enum pool_tag tag, size_t size)
{
	struct pool *pool = &pools[tag];
	struct object *object;

	lock_take(&pool->lock);
	object = pool->free;
	if (object)
		pool->free = object->next_free;
	else
		object = add_slot(tag, size);
	lock_drop(&pool->lock);
	if (!object)
		return NULL;
	object->name =
		(object->name & ~GENERATIONS) | ((object->name + POOL_MAX_SLOTS) & GENERATIONS);
	/* Pairs with the exchange in object_get(). */
	atomic_store_explicit(&object->references, 1, memory_order_release);
	return object;
}

void pool_free(struct object *object)
{
	struct pool *pool = &pools[handle_tag(object->name)];

	lock_take(&pool->lock);
	object->next_free = pool->free;
	pool->free = object;
	lock_drop(&pool->lock);
}

uint64_t pool_next(enum pool_tag tag, uint64_t handle)
{
	const struct pool *pool = &pools[tag];

	for (uint32_t i = handle ? handle_index(handle) + 1 : 0; i < pool->used; i++) {
		handle = ((struct object *)pool_slot(tag, pool->object_size, i))->handle;
		if (handle)
			return handle;
	}
	return 0;
}

void *object_get(enum pool_tag tag, size_t size, uint64_t handle)
{
	struct object *object = pool_find(tag, size, handle);
	uint32_t references = object ? atomic_load(&object->references) : 0;

	do {
		if (!references)
			return NULL;
	} while (!atomic_compare_exchange_weak(&object->references, &references, references + 1));
	if (object_is(object, handle))
		return object;
	object_put(object);
	return NULL;
}

void object_put(struct object *object)
{
	if (atomic_fetch_sub(&object->references, 1) == 1)
		pool_free(object);
}

/* A child's copy of an event would wake nobody, and other threads may have left it half done. */
AT_FORK_CHILD(retire_all)
{
	for (enum pool_tag tag = POOL_EVENT; tag < POOL_COUNT; tag++) {
		struct pool *pool = &pools[tag];

		for (uint32_t i = 0; i < pool->used; i++)
			((struct object *)pool_slot(tag, pool->object_size, i))->handle = 0;
		pool->free = NULL;
		pool->lock.state = LOCK_FREE;
	}
}
