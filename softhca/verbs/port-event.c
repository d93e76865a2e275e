// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/verbs/port-event.h"

#include <string.h>

#include "softhca/base/config.h"
#include "softhca/base/hooks.h"
#include "softhca/queue/event.h"
#include "softhca/verbs/qp.h"

static void tell_contexts(unsigned int device, enum arbel_event type, uint8_t subtype)
{
	for (uint32_t index = 0; index < object_bound(OBJECT_CONTEXT); index++) {
		struct context *context = object_at(OBJECT_CONTEXT, index);

		if (!context || context->device != device || context->async_eq == NO_INDEX ||
		    context->failed)
			continue;
		context->failed = type == ARBEL_EVENT_DEVICE_FATAL;
		event_raise_on_device(context, type, subtype);
	}
}

static struct qp *qp_on(unsigned int device, uint32_t index)
{
	struct qp *qp = object_at(OBJECT_QP, index);

	return qp && qp->shared->device == device ? qp : NULL;
}

void port_event_set_down(unsigned int device, bool down)
{
	if (port_is_down(device) == down)
		return;
	port_set_down(device, down);
	for (uint32_t index = 0; index < object_bound(OBJECT_QP); index++) {
		struct qp *qp = qp_on(device, index);

		if (qp && down)
			atomic_fetch_or(&qp->shared->held, HELD_OFFLINE);
		else if (qp)
			atomic_fetch_and(&qp->shared->held, ~HELD_OFFLINE);
	}
	tell_contexts(device, ARBEL_EVENT_PORT_CHANGE,
		      down ? ARBEL_PORT_SUBTYPE_DOWN : ARBEL_PORT_SUBTYPE_ACTIVE);
}

void port_event_compare_gids(unsigned int device, const struct port *old)
{
	const struct port *new = port_get(device);
	int error;

	if (!memcmp(new->gids, old->gids, sizeof(old->gids)))
		return;
	for (unsigned int i = 0; i < old->gid_count; i++)
		if (port_has_gid(old, i) && !port_lists(new, old->gids[i].raw))
			fabric_withdraw_gid(old->gids[i].raw);
	error = fabric_publish_gids();
	if (error)
		report("cannot tell the fabric of a new address: %s", strerror(error));
	tell_contexts(device, ARBEL_EVENT_PORT_CHANGE, ARBEL_PORT_SUBTYPE_GID);
	for (unsigned int i = 0; i < old->gid_count; i++)
		if (port_has_gid(old, i) &&
		    memcmp(&old->gids[i], &new->gids[i], sizeof(struct gid)) != 0)
			device_handlers.address_changed(old->gids[i].raw);
}

void port_event_fail(unsigned int device)
{
	tell_contexts(device, ARBEL_EVENT_DEVICE_FATAL, 0);
	for (uint32_t index = 0; index < object_bound(OBJECT_QP); index++) {
		struct qp *qp = qp_on(device, index);

		if (!qp)
			continue;
		atomic_fetch_or(&qp->shared->held, HELD_FAILED);
		if (!qp->requester.cq || atomic_load(&qp->shared->state) == IBV_QPS_RESET)
			continue;
		qp_report(&self, qp->shared)->cause = CAUSE_FATAL;
		atomic_store(&qp->shared->state, IBV_QPS_ERR);
		requester_resume(&qp->requester);
		qp_flush_receives(qp);
	}
}

void port_event_unplug(unsigned int device)
{
	port_set_unplugged(device, true);
	device_handlers.device_removed(device);
	port_event_fail(device);
}
