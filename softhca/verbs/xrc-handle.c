/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/verbs/xrc-handle.h"

#include <errno.h>
#include <string.h>

#include "softhca/fabric/member-set.h"
#include "softhca/queue/event.h"
#include "softhca/transport/responder-xrc.h"

#define GENERATIONS 256
/* As for other objects, a freed number rests while this many others are used. */
#define RESTING 256

/* How many this process has on each target. */
static uint32_t handle_counts[XRC_TARGETS];
static uint32_t handles;

/* One that has no holder takes no request, and gains one only under the XRC lock. */
static struct xrc_target *find_vacancy(uint32_t count, uint32_t tries)
{
	while (tries--) {
		struct xrc_target *target = &fabric->targets[fabric->next_target++ % count];

		if (member_set_any(&target->holders) ||
		    !lock_contend(&target->lock, held_permit.id, DATA_TIMEOUT))
			continue;
		if (!member_set_any(&target->holders))
			return target;
		lock_release_by_permit(&target->lock);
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
	if (fabric_reserve(target, sizeof(*target)) ||
	    !lock_contend(&target->lock, held_permit.id, DATA_TIMEOUT))
		return NULL;
	permit_store(&fabric->target_count, count + 1);
	return target;
}

static int hold(struct qp *qp, struct xrc_target *target)
{
	const struct xrc_hold hold = { target, target->number, target->establishments,
				       target->failures };

	if (!member_set_join_by_permit(&target->holders))
		return EAGAIN;
	handle_counts[target - fabric->targets]++;
	handles++;
	qp->target = hold;
	return 0;
}

static int create_target(void *argument)
{
	struct xrc_target *target = take_entry();
	struct qp *qp = argument;
	uint32_t number;
	int error;

	if (!target)
		return ENOMEM;
	number = XRC_FIRST_NUMBER + (target->number / XRC_TARGETS + 1) % GENERATIONS * XRC_TARGETS +
		 (target - fabric->targets);
	member_set_reset(&target->holders);
	permit_store(&target->number, number, &target->domain, qp->xrcd->serial,
		     &target->live_holder, 0, &target->state, IBV_QPS_RESET);
	permit_store(&target->established, false, &target->landed, 0);
	permit_copy(&target->attributes, &(struct ib_uverbs_modify_qp){},
		    sizeof(target->attributes));
	error = hold(qp, target);
	lock_release_by_permit(&target->lock);
	return error;
}

struct opening {
	struct qp *qp;
	uint32_t number;
};

static int open_target(void *argument)
{
	const struct opening *opening = argument;
	struct xrc_target *target = xrc_target_at(opening->number);

	if (!xrc_target_lives(target, opening->number) ||
	    target->domain != opening->qp->xrcd->serial)
		return EINVAL;
	return hold(opening->qp, target);
}

int xrc_handle_attach(struct qp *qp, uint32_t number)
{
	struct xrc_target *target = xrc_target_at(number);

	if (!number)
		return lock_and_change(&fabric->xrc_lock, create_target, qp);
	if (!target)
		return EINVAL;
	return lock_and_change(&target->lock, open_target, &(struct opening){ qp, number });
}

static int leave(void *argument)
{
	struct xrc_target *target = argument;

	member_set_leave(&target->holders);
	return permit_store(&target->live_holder, 0) ? 0 : EAGAIN;
}

int xrc_handle_detach(struct qp *qp)
{
	struct xrc_target *target = qp->target.shared;
	uint32_t *count = &handle_counts[target - fabric->targets];
	int error = *count == 1 ? lock_and_change(&target->lock, leave, target) : 0;

	if (error)
		return error;
	--*count;
	handles--;
	qp->target.shared = NULL;
	return 0;
}

int xrc_handle_load(void *handle)
{
	struct qp *qp = handle;
	const struct xrc_target *target = qp->target.shared;
	struct qp_context *shared = qp->shared;

	qp->attributes = target->attributes;
	shared->state = target->state;
	shared->psn = target->psn;
	shared->established = target->established;
	shared->source_qpn = target->source_qpn;
	shared->access = target->access;
	shared->mtu = target->mtu;
	shared->rnr_timer = target->rnr_timer;
	return permit_is_valid() ? 0 : EAGAIN;
}

int xrc_handle_store(struct qp *qp)
{
	struct xrc_target *target = qp->target.shared;
	const struct qp_context *shared = qp->shared;

	permit_copy(&target->attributes, &qp->attributes, sizeof(qp->attributes));
	permit_store(&target->psn, shared->psn, &target->established, shared->established,
		     &target->source_qpn, shared->source_qpn);
	permit_store(&target->access, shared->access, &target->mtu, shared->mtu, &target->rnr_timer,
		     shared->rnr_timer);
	return permit_store(&target->landed, shared->state == IBV_QPS_RESET ? 0 : target->landed,
			    &target->state, shared->state) ?
		       0 :
		       EAGAIN;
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
	if (has_moved(&hold->failures, hold->shared->failures) && hold->shared->last_event)
		event_raise_on_qp(&self, qp->shared, hold->shared->last_event % ARBEL_EVENT_COUNT);
}

void xrc_handles_forget(void)
{
	if (handles)
		memset(handle_counts, 0, sizeof(handle_counts));
	handles = 0;
}
