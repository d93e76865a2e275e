// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/link/connection.h"

#include "librdmacm-ext/link/qp.h"
#include "librdmacm-ext/service/service.h"

#define BACKLOG 1024
#define RESOLVE_TIMEOUT_MS 2000

/* What we keep of an event once it is acknowledged. */
struct report {
	enum rdma_cm_event_type type;
	int status;
	uint64_t link;
	struct caller caller;
	union {
		struct petition petition;
		struct acceptance acceptance;
	} data;
};

static void serve_cm_event(void);

static const struct service_ops service_ops = {
	.cm_event = serve_cm_event,
	.tick = links_tick,
	.exit = links_close_all,
};

/* Under the service lock. Not an ID's context, which is the link, if there is one. */
static request_handler *handle_request;

static int errno_if(int result)
{
	return result ? errno : 0;
}

int connection_start_service(void)
{
	return service_start(&service_ops);
}

static int create_id(struct rdma_cm_id **id, struct object *link)
{
	struct rdma_event_channel *channel;

	return service_open_cm(&service_ops, &channel) ?:
		       errno_if(rdma_create_id(channel, id, link, RDMA_PS_TCP));
}

int connection_listen(union address *address, request_handler *handler, struct rdma_cm_id **id)
{
	int error = create_id(id, NULL);

	if (error)
		return error;
	handle_request = handler;
	if (!rdma_bind_addr(*id, &address->any) && !rdma_listen(*id, BACKLOG))
		return 0;
	error = errno;
	rdma_destroy_id(*id);
	return error;
}

int connection_start(struct link *link, const union address *address)
{
	union address destination = *address;

	return create_id(&link->id, &link->object) ?:
		       errno_if(rdma_resolve_addr(link->id, NULL, &destination.any,
						  RESOLVE_TIMEOUT_MS));
}

static struct rdma_conn_param parameters_of(const struct link *link, const void *data, size_t size)
{
	return (struct rdma_conn_param){ .private_data = data,
					 .private_data_len = size,
					 .responder_resources = link->domain->max_incoming,
					 .initiator_depth = link->domain->max_outgoing,
					 .retry_count = MAX_RETRIES,
					 .rnr_retry_count = MAX_RETRIES,
					 .qp_num = link->qp->qp_num };
}

static int send_petition(struct link *link)
{
	struct rdma_conn_param parameters;
	struct petition petition;
	int error = link_create_qp(link, link->id->verbs, NULL);

	if (error)
		return error;
	petition = (struct petition){ WIRE_VERSION, link->grant.token, link_return_address(link) };
	wire_copy(&petition, &petition, sizeof(petition));
	parameters = parameters_of(link, &petition, sizeof(petition));
	return errno_if(rdma_connect(link->id, &parameters));
}

int connection_accept(struct link *link, const struct caller *caller, const char *name)
{
	struct acceptance acceptance = {};
	struct rdma_conn_param parameters = parameters_of(link, &acceptance, sizeof(acceptance));

	wire_copy(&acceptance.grant, &link->grant, sizeof(link->grant));
	memcpy(acceptance.name, name, strlen(name));
	parameters.responder_resources =
		min_u64(parameters.responder_resources, caller->max_incoming);
	parameters.initiator_depth = min_u64(parameters.initiator_depth, caller->max_outgoing);
	link->id->context = &link->object;
	return errno_if(rdma_accept(link->id, &parameters));
}

void connection_refuse(const struct caller *caller, int error)
{
	uint64_t status = htobe64(wire_status(error));

	rdma_reject(caller->id, &status, sizeof(status));
}

static int take_grant(struct link *link, const struct acceptance *acceptance)
{
	uint64_t token = link->grant.token;
	int error;

	wire_copy(&link->grant, &acceptance->grant, sizeof(link->grant));
	/* Some other kind of server has the port. */
	if (link->grant.token != token)
		return EPROTO;
	if (strncmp(acceptance->name, link->importer.name, sizeof(acceptance->name)) != 0)
		return ENOENT;
	link->peer = link->grant.from;
	error = qp_connect(link) ?: errno_if(rdma_establish(link->id));
	link->open = !error;
	room_wake(&link->room);
	return error;
}

/* Returns the error with which the link is to end, or 0. */
static int advance(struct link *link, const struct report *report)
{
	switch (report->type) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return device_check(link->id->verbs, link->importer.device) ?:
			       errno_if(rdma_resolve_route(link->id, RESOLVE_TIMEOUT_MS));
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return send_petition(link);
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		return take_grant(link, &report->data.acceptance);
	case RDMA_CM_EVENT_ADDR_ERROR:
		return report->status == -ENODEV ? ENODEV : EHOSTUNREACH;
	case RDMA_CM_EVENT_ROUTE_ERROR:
	case RDMA_CM_EVENT_UNREACHABLE:
	case RDMA_CM_EVENT_CONNECT_ERROR:
		return link->open ? ECONNREFUSED : EHOSTUNREACH;
	case RDMA_CM_EVENT_REJECTED:
		return wire_error(be64toh(report->data.acceptance.grant.status)) ?: ECONNREFUSED;
	case RDMA_CM_EVENT_DISCONNECTED:
		return link->role->loss;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return ENODEV;
	default:
		return 0;
	}
}

/* Whoever destroys an ID holds a lock and awaits our acknowledgement, so that is first. */
static bool take_report(struct rdma_event_channel *channel, struct report *report)
{
	const struct rdma_conn_param *parameters;
	const struct object *link;
	struct rdma_cm_event *event;

	if (rdma_get_cm_event(channel, &event))
		return false;
	parameters = &event->param.conn;
	link = event->id->context;
	memset(report, 0, sizeof(*report));
	report->type = event->event;
	report->status = event->status;
	report->link = link ? link->handle : 0;
	report->caller = (struct caller){ .id = event->id,
					  .listener = event->listen_id,
					  .max_incoming = parameters->responder_resources,
					  .max_outgoing = parameters->initiator_depth };
	if (parameters->private_data)
		memcpy(&report->data, parameters->private_data,
		       min_u64(parameters->private_data_len, sizeof(report->data)));
	rdma_ack_cm_event(event);
	return true;
}

/* Taking an event writes to its ID, as does the end of the call that caused it: hence the lock. */
static void serve_cm_event(void)
{
	struct rdma_event_channel *channel;
	request_handler *handler;
	struct report report;
	struct link *link;
	bool taken;
	int error;

	lock_take(&service_lock);
	taken = !service_open_cm(&service_ops, &channel) && take_report(channel, &report);
	handler = handle_request;
	lock_drop(&service_lock);
	if (!taken)
		return;
	if (report.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
		wire_copy(&report.caller.petition, &report.data.petition, sizeof(struct petition));
		handler(&report.caller);
		return;
	}
	link = link_lock(report.link);
	if (!link)
		return;
	error = link->ended ? 0 : advance(link, &report);
	if (error)
		link_lose(link, error);
	link_unlock(link);
}
