// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/export/arm.h"

#include "librdmacm-ext/export/binding.h"
#include "librdmacm-ext/service/provider.h"
#include "librdmacm-ext/service/service.h"

#define ALL_OWN_ARMS (BIT(OWN_ARMS) - 1)

static const enum arbeldv_sync_condition conditions[] = {
	[RDMA_SYNC_GT] = ARBELDV_SYNC_GT,
	[RDMA_SYNC_GE] = ARBELDV_SYNC_GE,
	[RDMA_SYNC_EQ] = ARBELDV_SYNC_EQ,
	[RDMA_SYNC_NE] = ARBELDV_SYNC_NE,
};

/* The arm stays busy until its completion, flushed or not, has been polled. */
static void leave(struct waiter *waiter)
{
	struct arms *arms = &event_slot(waiter->event)->binding->arms;

	if (waiter->arm != SHARED_ARM)
		arms->waiters[waiter->arm] = NULL;
	else if (--arms->shared_waiters)
		return;
	if (arms->busy & BIT(waiter->arm))
		dv.sync_disarm(arms->sync, waiter->arm);
}

static bool set_arm(struct arms *arms, uint32_t index, const struct condition *condition)
{
	if (dv.sync_arm(arms->sync, condition->mask, conditions[condition->how & HOW_COMPARISON],
			condition->operand, index))
		return false;
	arms->busy |= BIT(index);
	return true;
}

static void assign(struct arms *arms, struct waiter *waiter)
{
	waiter->unwatch = leave;
	/* With no other arm free, the first zero bit is SHARED_ARM. */
	waiter->arm = __builtin_ctz(~(arms->busy & ALL_OWN_ARMS));
	if (waiter->arm != SHARED_ARM && set_arm(arms, waiter->arm, &waiter->condition)) {
		arms->waiters[waiter->arm] = waiter;
		return;
	}
	waiter->arm = SHARED_ARM;
	arms->shared_waiters++;
}

bool arms_retry(struct event *event)
{
	struct arms *arms = &event->binding->arms;
	struct condition change = { .mask = UINT64_MAX, .how = RDMA_SYNC_NE };

	if (!arms->shared_waiters || arms->busy & BIT(SHARED_ARM))
		return true;
	change.operand = event_read(event);
	lot_unpark_met(&event->lot, change.operand, EVERY_TICKET);
	if (!arms->shared_waiters || set_arm(arms, SHARED_ARM, &change))
		return true;
	/* A peer was stopped in the midst of an update. */
	service_expect_tick();
	return false;
}

static void take_completions(struct event *event)
{
	struct arms *arms = &event->binding->arms;
	struct ibv_wc wcs[OWN_ARMS + 1];
	int count = ibv_poll_cq(arms->cq, ARRAY_SIZE(wcs), wcs);

	for (const struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
		struct waiter *waiter = wc->wr_id < OWN_ARMS ? arms->waiters[wc->wr_id] : NULL;

		arms->busy &= ~BIT(wc->wr_id);
		if (waiter)
			lot_unpark(&event->lot, waiter, wc->status ? EIO : 0,
				   arbeldv_wc_sync_value(wc));
	}
	if (count < 0)
		lot_fail(&event->lot, 0, EIO);
}

void arms_poll(struct event *event)
{
	if (!event->binding->arms.busy)
		return;
	take_completions(event);
	arms_retry(event);
}

void arm_join(struct event *event, struct waiter *waiter)
{
	struct arms *arms = &event->binding->arms;

	if (!arms->sync || waiter->unwatch)
		return;
	if ((arms->busy & ALL_OWN_ARMS) == ALL_OWN_ARMS)
		arms_poll(event);
	if (waiter->queued) {
		assign(arms, waiter);
		arms_retry(event);
	}
}

/* Otherwise a peer could restore the shared arm's operand, and the arm would miss both changes. */
void arms_note_update(struct event *event)
{
	if (event->binding->arms.shared_waiters)
		dv.sync_add(event->binding->arms.sync, 0, NULL);
}

/* The device raises an event for entries that the CQ has when it is armed. */
static void arms_serve(rdma_sync_t handle, const struct ibv_cq *cq)
{
	struct event *event = event_lock(handle);

	if (!event)
		return;
	arms_poll(event);
	ibv_req_notify_cq(event->binding->arms.cq, 0);
	lock_drop(&event->lock);
}

static void move_counter(struct event *event, struct arbeldv_sync *sync)
{
	event->updatable = NULL;
	hazards_synchronize(event);
	dv.sync_set(sync, event_read(event));
	event->counter = (uint64_t *)sync->counter;
	event->updatable = event->counter;
}

/* If it fails, peers send notifications, as they do to any other device. */
void arms_create(struct event *event, struct domain *domain, bool has_keys)
{
	bool moves = event->owns_counter && !has_keys;
	struct arbeldv_sync_init_attr attr = {
		.cq = domain_create_cq(domain, 2 * (OWN_ARMS + 1), &event->object, arms_serve),
		.counter = moves ? NULL : event->counter,
		.access = IBV_ACCESS_REMOTE_ATOMIC,
	};
	struct arms *arms = &event->binding->arms;
	struct arbeldv_sync *sync;
	struct waiter *waiter;

	if (!attr.cq)
		return;
	sync = dv.create_sync(domain->pd, &attr, sizeof(attr));
	if (!sync) {
		domain_destroy_cq(domain, attr.cq);
		return;
	}
	ibv_req_notify_cq(attr.cq, 0);
	domain_hold(domain);
	lock_take(&event->lock);
	*arms = (struct arms){ .sync = sync, .domain = domain, .cq = attr.cq };
	if (moves)
		move_counter(event, sync);
	TAILQ_FOREACH(waiter, &event->lot.fifo, fifo_entry)
		assign(arms, waiter);
	arms_retry(event);
	lock_drop(&event->lock);
}

int arms_destroy(struct event *event)
{
	struct arms *arms = &event->binding->arms;

	if (!arms->sync)
		return 0;
	if (dv.destroy_sync(arms->sync))
		return EBUSY;
	domain_destroy_cq(arms->domain, arms->cq);
	domain_put(arms->domain);
	return 0;
}

bool arms_export(const struct arms *arms, const struct domain *domain, struct remote_addr *counter)
{
	struct arbeldv_sync_handle handle;
	uint32_t key;

	if (arms->domain != domain || dv.sync_export(arms->sync, &handle) ||
	    arbeldv_sync_import(&handle, &counter->address, &key))
		return false;
	counter->key = key;
	return true;
}
