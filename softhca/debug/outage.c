/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/debug/outage.h"

#include <errno.h>
#include <string.h>

#include "softhca/cm/outage.h"
#include "softhca/config.h"
#include "softhca/device/event.h"
#include "softhca/device/hca.h"
#include "softhca/device/qp.h"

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

static void set_port(unsigned int device, bool down)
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

/* The contexts that are open never recover. Their requests are flushed, and they can only be taken
 * apart. */
static void fail_device(unsigned int device)
{
	tell_contexts(device, ARBEL_EVENT_DEVICE_FATAL, 0);
	for (uint32_t index = 0; index < object_bound(OBJECT_QP); index++) {
		struct qp *qp = qp_on(device, index);

		if (!qp)
			continue;
		atomic_fetch_or(&qp->shared->held, HELD_FAILED);
		if (!qp->requester.cq || atomic_load(&qp->shared->state) == QP_RESET)
			continue;
		qp_report(&self, qp->shared)->cause = CAUSE_FATAL;
		atomic_store(&qp->shared->state, QP_ERROR);
		requester_resume(&qp->requester);
		qp_flush_receives(qp);
	}
}

static void change_address(const struct fault_rule *rule, unsigned int device)
{
	const struct port *port = port_get(device);
	struct gid old = port->gids[rule->gid_index];
	bool replaces = rule->gid_index < port->gid_count;
	int error = rule->gid_index > port->gid_count ? ERANGE : fabric_add_gid(rule->gid);

	if (error) {
		report("cannot change the address: %s", strerror(error));
		return;
	}
	port_set_gid(device, rule->gid_index, rule->gid);
	tell_contexts(device, ARBEL_EVENT_PORT_CHANGE, ARBEL_PORT_SUBTYPE_GID);
	if (replaces)
		cm_address_changed(old.raw);
}

void outage_apply(const struct fault_rule *rule, unsigned int device)
{
	switch (rule->kind) {
	case RULE_PORT_DOWN:
	case RULE_PORT_UP:
		set_port(device, rule->kind == RULE_PORT_DOWN);
		break;
	case RULE_UNPLUG:
		/* The agent must outlast the program's last context, to plug it in again. */
		hca_keep();
		port_set_unplugged(device, true);
		cm_device_removed(device);
		fail_device(device);
		break;
	case RULE_REPLUG:
		port_set_unplugged(device, false);
		break;
	case RULE_FATAL:
		fail_device(device);
		break;
	default:
		change_address(rule, device);
	}
}
