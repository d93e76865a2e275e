/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/verbs/mw.h"

#include <endian.h>
#include <errno.h>

#include "softhca/fabric/peer.h"
#include "softhca/memory/notifier.h"
#include "softhca/verbs/mr.h"

int mw_create(struct context *context, struct object *pd, bool is_type_2, struct mw **result)
{
	struct mw *mw = object_create(OBJECT_MW, sizeof(*mw), context);
	uint32_t key;
	int error;

	if (!mw)
		return ENOMEM;
	error = key_issue(&mw->object, &key);
	if (error) {
		object_free(&mw->object);
		return error;
	}
	mw->pd = pd;
	pd->users++;
	mw->shared = region_of_key(self.map.tables, key);
	atomic_store(&mw->shared->users, 0);
	mw->shared->pd = pd->index;
	mw->shared->access = 0;
	mw->shared->flags = is_type_2 ? REGION_TIED : 0;
	atomic_store(&mw->shared->tag, key);
	*result = mw;
	return 0;
}

static void leave_region(struct mw *mw)
{
	notifier_lock();
	if (mw->mr)
		LIST_REMOVE(mw, link);
	mw->mr = NULL;
	notifier_unlock();
}

/* It is left invalid, with this key. */
static bool unbind(struct mw *mw, uint32_t key, uint64_t timeout)
{
	if (!region_quiesce(mw->shared, timeout))
		return false;
	atomic_store(&mw->shared->tag, key);
	atomic_store(&mw->shared->users, 0);
	leave_region(mw);
	return true;
}

int mw_destroy(struct object *object)
{
	struct mw *mw = (struct mw *)object;

	if (!unbind(mw, 0, COMMAND_TIMEOUT))
		return EBUSY;
	mw->shared->flags = 0;
	mw->pd->users--;
	key_withdraw(object);
	object_free(object);
	return 0;
}

/* A peer that invalidates a window cannot reach our list, so it is pruned here. */
bool windows_remain_on(struct mr *mr)
{
	struct mw *mw;

	while ((mw = LIST_FIRST(&mr->windows)) && !window_is_bound(mw->shared))
		leave_region(mw);
	return mw;
}

/* The window of the QP's protection domain that has this key, whatever its tag. */
static struct mw *find_window(const struct qp_context *qp, uint32_t key)
{
	struct mw *mw = object_at(OBJECT_MW, key_owner_index(key));

	if (!mw || mw->pd->index != qp->pd ||
	    ((uint32_t)atomic_load(&mw->shared->tag) ^ key) & ~ARBEL_KEY_TAG)
		return NULL;
	return mw;
}

static uint8_t rights_of(const struct arbel_bind_seg *bind)
{
	uint32_t rights = be32toh(bind->rights);

	return (rights & ARBEL_BIND_READ ? IBV_ACCESS_REMOTE_READ : 0) |
	       (rights & ARBEL_BIND_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0) |
	       (rights & ARBEL_BIND_ATOMIC ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

/* The region that may be exposed so, with the address of the window's first byte. */
static struct mr *find_region(const struct mw *mw, const struct arbel_bind_seg *bind,
			      uint64_t *address)
{
	struct mr *mr = mr_of_key(mw->object.context, be32toh(bind->lkey));
	bool writes = rights_of(bind) & ~IBV_ACCESS_REMOTE_READ;

	*address = be64toh(bind->addr);
	if (!mr || region_check(mr->shared, mr->key, 0, mw->pd->index,
				IBV_ACCESS_MW_BIND | (writes ? IBV_ACCESS_LOCAL_WRITE : 0), address,
				be64toh(bind->length)) != KEY_GOOD)
		return NULL;
	return mr;
}

static void expose(struct mw *mw, struct mr *mr, uint64_t address,
		   const struct arbel_bind_seg *bind)
{
	const struct region *region = mr->shared;
	struct region *window = mw->shared;

	window->iova = be32toh(bind->kind) & ARBEL_BIND_ZERO_BASED ? 0 : be64toh(bind->addr);
	window->length = be64toh(bind->length);
	window->address = address;
	notifier_lock();
	window->mapped_start = region->mapped_start;
	window->mapped_end = region->mapped_end;
	if (region->flags & REGION_IN_SEGMENT)
		window->mapped_start += address - region->address;
	window->access = rights_of(bind);
	window->flags = (window->flags & REGION_TIED) | region->flags;
	mw->mr = mr;
	LIST_INSERT_HEAD(&mr->windows, mw, link);
	notifier_unlock();
	atomic_fetch_or(&window->tag, REGION_OPEN);
}

/* An empty bind is how a window of type 1 is invalidated. */
static enum window_change bind_locked(const struct qp_context *qp,
				      const struct arbel_bind_seg *bind)
{
	uint32_t key = be32toh(bind->new_rkey), kind = be32toh(bind->kind);
	struct mw *mw = find_window(qp, key);
	bool is_type_2 = kind & ARBEL_BIND_TYPE_2;
	struct mr *mr = NULL;
	uint64_t address = 0;

	if (!mw || is_type_2 != !!(mw->shared->flags & REGION_TIED) ||
	    (is_type_2 ? window_is_bound(mw->shared) || !bind->length :
			 kind & ARBEL_BIND_ZERO_BASED))
		return WINDOW_REFUSED;
	if (bind->length) {
		mr = find_region(mw, bind, &address);
		if (!mr)
			return WINDOW_REFUSED;
	}
	if (!unbind(mw, key, DATA_TIMEOUT))
		return WINDOW_BUSY;
	mw->shared->qpn = qp->number;
	if (mr)
		expose(mw, mr, address, bind);
	return WINDOW_CHANGED;
}

static enum window_change invalidate_locked(const struct qp_context *qp, uint32_t key)
{
	struct mw *mw = find_window(qp, key);

	if (!mw || !(mw->shared->flags & REGION_TIED) ||
	    (uint32_t)atomic_load(&mw->shared->tag) != key ||
	    (window_is_bound(mw->shared) && mw->shared->qpn != qp->number))
		return WINDOW_REFUSED;
	return unbind(mw, key, DATA_TIMEOUT) ? WINDOW_CHANGED : WINDOW_BUSY;
}

/* A doorbell never waits for the device lock; the agent comes with it. */
static enum window_change change(const struct qp_context *qp, const struct arbel_bind_seg *bind,
				 uint32_t key)
{
	bool was_locked = device_is_locked_by_us();
	enum window_change result;

	if (!was_locked && !device_trylock())
		return WINDOW_BUSY;
	result = bind ? bind_locked(qp, bind) : invalidate_locked(qp, key);
	if (!was_locked)
		device_unlock();
	return result;
}

enum window_change window_bind(const struct qp_context *qp, struct arbel_bind_seg bind)
{
	return change(qp, &bind, 0);
}

enum window_change window_invalidate(const struct qp_context *qp, uint32_t key)
{
	return change(qp, NULL, key);
}
