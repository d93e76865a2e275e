// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "providers/arbel/sync.h"

#include <stdlib.h>

#include "providers/arbel/dv.h"

#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

static_assert((int)ARBELDV_SYNC_GT == ARBEL_SYNC_GT && (int)ARBELDV_SYNC_GE == ARBEL_SYNC_GE &&
		      (int)ARBELDV_SYNC_EQ == ARBEL_SYNC_EQ &&
		      (int)ARBELDV_SYNC_NE == ARBEL_SYNC_NE &&
		      (int)ARBELDV_SYNC_CHANGED == ARBEL_SYNC_CHANGED,
	      "conditions go to the device as they are");

/* Constant once it has its CQ, so it needs no lock. */
struct arbel_sync {
	struct arbeldv_sync dv;
	uint64_t *counter;
	const uint32_t *armed;
	const struct arbel_doorbell_calls *calls;
	const struct arbel_owner *owner;
	uint64_t token;
	struct ibv_context *context;
	uint32_t handle;
	uint32_t rkey;
	uint32_t access;
};

static struct arbel_sync *to_arbel_sync(const struct arbeldv_sync *sync)
{
	return container_of(sync, struct arbel_sync, dv);
}

static bool is_valid(const struct ibv_pd *pd, const struct arbeldv_sync_init_attr *attr)
{
	return !attr->reserved && !(attr->access & ~REMOTE_ACCESS) &&
	       (uintptr_t)attr->counter % sizeof(*attr->counter) == 0 &&
	       (!attr->cq || attr->cq->context == pd->context);
}

static int create(struct ibv_context *context, struct ibv_pd *pd,
		  const struct arbeldv_sync_init_attr *attr, struct arbeldv_sync **result)
{
	struct arbel_create_sync request = {
		.address = (uintptr_t)attr->counter,
		.pd_handle = pd ? pd->handle : ARBEL_NO_HANDLE,
		.cq_handle = attr->cq ? attr->cq->handle : ARBEL_NO_HANDLE,
		.access = attr->access,
	};
	struct arbel_create_sync_resp resp = {};
	struct arbel_sync *sync = malloc(sizeof(*sync));
	int error;

	if (!sync)
		return ENOMEM;
	error = arbel_dv_command(context, ARBEL_METHOD_CREATE_SYNC, &request, sizeof(request),
				 &resp, sizeof(resp));
	if (error) {
		free(sync);
		return error;
	}
	*sync = (struct arbel_sync){
		.dv = { .pd = pd, .cq = attr->cq, .counter = u64_to_ptr(resp.counter) },
		.counter = u64_to_ptr(resp.counter),
		.armed = u64_to_ptr(resp.armed),
		.calls = &to_arbel_context(context)->calls,
		.owner = to_arbel_context(context)->owner,
		.token = resp.token,
		.context = context,
		.handle = resp.handle,
		.rkey = resp.rkey,
		.access = attr->access,
	};
	*result = &sync->dv;
	return 0;
}

struct arbeldv_sync *
arbeldv_create_sync(struct ibv_pd *pd, const struct arbeldv_sync_init_attr *attr, size_t attr_size)
{
	struct arbeldv_sync *sync;
	int error;

	if (!arbel_dv_supports(pd->context, ARBEL_CAP_SYNC_EVENTS))
		return null_with_errno(EOPNOTSUPP);
	if (!arbel_dv_is_understood(attr, attr_size, sizeof(*attr)) || !is_valid(pd, attr))
		return null_with_errno(EINVAL);
	error = create(pd->context, pd, attr, &sync);
	return error ? null_with_errno(error) : sync;
}

int arbel_create_keyless_sync(struct ibv_context *context, struct arbeldv_sync **result)
{
	return create(context, NULL, &(struct arbeldv_sync_init_attr){}, result);
}

int arbel_bind_sync(struct arbeldv_sync *dvsync, struct ibv_cq *cq)
{
	struct arbel_sync *sync = to_arbel_sync(dvsync);
	struct arbel_context *context = to_arbel_context(sync->context);
	struct arbel_bind_sync request = { .sync_handle = sync->handle, .cq_handle = cq->handle };
	int error = arbel_check_owner(sync->context, "arbeldv_comp_cntr_sync");

	if (error)
		return error;
	pthread_mutex_lock(&context->mutex);
	error = arbel_dv_command(sync->context, ARBEL_METHOD_BIND_SYNC, &request, sizeof(request),
				 NULL, 0);
	if (!error && !dvsync->cq)
		dvsync->cq = cq;
	pthread_mutex_unlock(&context->mutex);
	return error;
}

uint32_t arbel_sync_handle(const struct arbeldv_sync *sync)
{
	return to_arbel_sync(sync)->handle;
}

int arbel_destroy_sync(struct arbeldv_sync *dvsync)
{
	struct arbel_sync *sync = to_arbel_sync(dvsync);
	int error = arbel_dv_destroy(sync->context, ARBEL_METHOD_DESTROY_SYNC, sync->handle);

	if (!error)
		free(sync);
	return error;
}

int arbeldv_destroy_sync(struct arbeldv_sync *sync)
{
	return sync->pd ? arbel_destroy_sync(sync) : EINVAL;
}

uint64_t arbeldv_sync_get(const struct arbeldv_sync *dvsync)
{
	/* Whatever the updater wrote before its update is visible after this. */
	return __atomic_load_n(to_arbel_sync(dvsync)->counter, __ATOMIC_SEQ_CST);
}

/*
 * We update the counter and then read `armed`; the device's arm sets `armed` and then
 * reads the counter. All four are sequentially consistent, so one side sees the other.
 */
static int announce(const struct arbel_sync *sync, uint64_t value)
{
	if (!__atomic_load_n(sync->armed, __ATOMIC_SEQ_CST))
		return 0;
	return sync->calls->sync_updated(sync->token, value);
}

int arbeldv_sync_add(struct arbeldv_sync *dvsync, uint64_t amount, uint64_t *previous)
{
	struct arbel_sync *sync = to_arbel_sync(dvsync);
	uint64_t old;

	if (arbel_is_inherited(sync->owner))
		return arbel_refuse_inherited(sync->context, "arbeldv_sync_add");
	old = __atomic_fetch_add(sync->counter, amount, __ATOMIC_SEQ_CST);
	if (previous)
		*previous = old;
	return announce(sync, old + amount);
}

int arbeldv_sync_set(struct arbeldv_sync *dvsync, uint64_t value)
{
	struct arbel_sync *sync = to_arbel_sync(dvsync);

	if (arbel_is_inherited(sync->owner))
		return arbel_refuse_inherited(sync->context, "arbeldv_sync_set");
	__atomic_store_n(sync->counter, value, __ATOMIC_SEQ_CST);
	return announce(sync, value);
}

int arbeldv_sync_arm(struct arbeldv_sync *dvsync, uint64_t mask,
		     enum arbeldv_sync_condition condition, uint64_t operand, uint64_t wr_id)
{
	struct arbel_sync *sync = to_arbel_sync(dvsync);
	struct arbel_sync_arm arm = {
		.wr_id = wr_id,
		.mask = mask,
		.operand = operand,
		.condition = condition,
	};

	if (!dvsync->cq || arm.condition > ARBEL_SYNC_CHANGED)
		return EINVAL;
	if (arbel_is_inherited(sync->owner))
		return arbel_refuse_inherited(sync->context, "arbeldv_sync_arm");
	return sync->calls->sync_arm(sync->token, &arm);
}

int arbeldv_sync_disarm(struct arbeldv_sync *dvsync, uint64_t wr_id)
{
	struct arbel_sync *sync = to_arbel_sync(dvsync);

	if (arbel_is_inherited(sync->owner))
		return arbel_refuse_inherited(sync->context, "arbeldv_sync_disarm");
	return dvsync->cq ? sync->calls->sync_disarm(sync->token, wr_id) : ENOENT;
}

int arbeldv_sync_export(const struct arbeldv_sync *dvsync, struct arbeldv_sync_handle *handle)
{
	const struct arbel_sync *sync = to_arbel_sync(dvsync);

	if (!sync->access)
		return EACCES;
	*handle = (struct arbeldv_sync_handle){
		.version = htobe32(ARBELDV_SYNC_HANDLE_VERSION),
		.rkey = htobe32(sync->rkey),
		.addr = htobe64((uintptr_t)sync->counter),
	};
	return 0;
}
