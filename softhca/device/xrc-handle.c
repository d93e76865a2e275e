/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/device/xrc-handle.h"

#include <errno.h>
#include <string.h>

#include "softhca/device/event.h"
#include "softhca/device/xrc.h"
#include "softhca/fabric/holders.h"

#define GENERATIONS 256
/* As for other objects, a freed number rests while this many others are used. */
#define RESTING 256

/* How many this process has on each target. */
static uint32_t handle_counts[XRC_TARGETS];
static uint32_t handles;

static bool lock_target(struct xrc_target *target, uint64_t patience)
{
	return lock_acquire(&target->lock, patience) != LOCK_BUSY;
}

static struct xrc_target *find_vacancy(uint32_t count, uint32_t tries)
{
	while (tries--) {
		struct xrc_target *target = &fabric->targets[fabric->next_target++ % count];

		/* Once it has no holder, only the maker of its successor can give it one. */
		if (holders_any(&target->holders) || !lock_target(target, PATIENCE_DATA))
			continue;
		if (!holders_any(&target->holders))
			return target;
		lock_release(&target->lock);
	}
	return NULL;
}

/* Under the XRC lock. Returns a free entry, locked. */
static struct xrc_target *take_entry(void)
{
	uint32_t count = min_u64(fabric->target_count, XRC_TARGETS);
	struct xrc_target *target = NULL;

	if (count >= RESTING)
		target = find_vacancy(count, count == XRC_TARGETS ? count : RESTING);
	if (target || count == XRC_TARGETS)
		return target;
	target = &fabric->targets[count];
	if (fabric_reserve(target, sizeof(*target)) || !lock_target(target, PATIENCE_DATA))
		return NULL;
	fabric->target_count = count + 1;
	return target;
}

static void hold(struct qp *qp, struct xrc_target *target)
{
	holders_join(&target->holders);
	handle_counts[target - fabric->targets]++;
	handles++;
	qp->target = (struct xrc_hold){ target, target->number, target->establishments,
					target->failures };
	lock_release(&target->lock);
}

static int create_target(struct qp *qp)
{
	struct xrc_target *target;

	if (lock_acquire(&fabric->xrc_lock, PATIENCE_COMMAND) == LOCK_BUSY)
		return EBUSY;
	target = take_entry();
	lock_release(&fabric->xrc_lock);
	if (!target)
		return ENOMEM;
	holders_reset(&target->holders);
	target->number = XRC_FIRST_NUMBER +
			 (target->number / XRC_TARGETS + 1) % GENERATIONS * XRC_TARGETS +
			 (target - fabric->targets);
	target->domain = qp->xrcd->serial;
	target->keeper = 0;
	target->state = QP_RESET;
	target->established = false;
	memset(&target->attributes, 0, sizeof(target->attributes));
	hold(qp, target);
	return 0;
}

int xrc_handle_attach(struct qp *qp, uint32_t number)
{
	struct xrc_target *target = xrc_target_at(number);

	if (!number)
		return create_target(qp);
	if (!target)
		return EINVAL;
	if (!lock_target(target, PATIENCE_COMMAND))
		return EBUSY;
	if (!xrc_target_lives(target, number) || target->domain != qp->xrcd->serial) {
		lock_release(&target->lock);
		return EINVAL;
	}
	hold(qp, target);
	return 0;
}

int xrc_handle_detach(struct qp *qp)
{
	struct xrc_target *target = qp->target.shared;

	if (!lock_target(target, PATIENCE_COMMAND))
		return EBUSY;
	if (!--handle_counts[target - fabric->targets]) {
		holders_leave(&target->holders);
		target->keeper = 0;
	}
	handles--;
	lock_release(&target->lock);
	qp->target.shared = NULL;
	return 0;
}

bool xrc_handle_load(struct qp *qp)
{
	struct xrc_target *target = qp->target.shared;
	struct qp_context *shared = qp->shared;

	if (!lock_target(target, PATIENCE_COMMAND))
		return false;
	qp->attributes = target->attributes;
	shared->state = target->state;
	shared->psn = target->psn;
	shared->established = target->established;
	shared->source_qpn = target->source_qpn;
	shared->access = target->access;
	shared->mtu = target->mtu;
	shared->rnr_timer = target->rnr_timer;
	return true;
}

void xrc_handle_store(struct qp *qp)
{
	struct xrc_target *target = qp->target.shared;
	const struct qp_context *shared = qp->shared;

	target->attributes = qp->attributes;
	target->psn = shared->psn;
	target->established = shared->established;
	target->source_qpn = shared->source_qpn;
	target->access = shared->access;
	target->mtu = shared->mtu;
	target->rnr_timer = shared->rnr_timer;
	target->state = shared->state;
	lock_release(&target->lock);
}

static bool has_moved(uint32_t *seen, uint32_t count)
{
	bool moved = *seen != count;

	*seen = count;
	return moved;
}

void xrc_handle_serve(struct qp *qp)
{
	struct xrc_hold *hold = &qp->target;

	if (has_moved(&hold->establishments, hold->shared->establishments))
		event_raise_on_qp(&self, qp->shared, ARBEL_EVENT_ESTABLISHED);
	if (has_moved(&hold->failures, hold->shared->failures) &&
	    hold->shared->last_event < ARBEL_EVENT_COUNT)
		event_raise_on_qp(&self, qp->shared, hold->shared->last_event);
}

void xrc_handles_forget(void)
{
	if (handles)
		memset(handle_counts, 0, sizeof(handle_counts));
	handles = 0;
}
