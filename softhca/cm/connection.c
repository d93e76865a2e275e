// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/cm/connection.h"

#include <errno.h>

#include "softhca/device/request.h"

/* How long a silent peer is given. One whose program is merely slow sends MRAs. */
#define RESPONSE_TIME (10 * NSEC_PER_SEC)
#define MRA_INTERVAL (2 * NSEC_PER_SEC)
/* For how long: about what the service timeout and the retries of Linux come to. */
#define SERVICE_TIME (1100 * NSEC_PER_SEC)
/* Linux drops a request that finds the backlog full, and its sender retries for about this long. */
#define BACKLOG_TIME (70 * NSEC_PER_SEC)
/* When we know that no answer will come, a test need not wait so long. */
#define LOST_REQUEST_TIME (100 * NSEC_PER_MSEC)
/* Twice a packet's lifetime. */
#define TIMEWAIT_TIME (537 * NSEC_PER_MSEC)

/* A communication ID is the connection's index below a serial number, which is never 0. */
#define SERIALS (UINT32_MAX / MAX_CM_IDS)

/* Where a message takes the end that sends it. */
static const uint8_t after_sending[CONNECTION_STATES][CM_MESSAGE_END] = {
	[CONNECTION_REQ_SENT] = { [CM_REJ] = CONNECTION_CLOSED },
	[CONNECTION_REQ_RECEIVED] = { [CM_REP] = CONNECTION_REP_SENT,
				      [CM_REJ] = CONNECTION_CLOSED },
	[CONNECTION_REP_SENT] = { [CM_REJ] = CONNECTION_CLOSED },
	[CONNECTION_REP_RECEIVED] = { [CM_RTU] = CONNECTION_ESTABLISHED,
				      [CM_REJ] = CONNECTION_CLOSED },
	[CONNECTION_ESTABLISHED] = { [CM_DREQ] = CONNECTION_DREQ_SENT },
	[CONNECTION_DREQ_RECEIVED] = { [CM_DREP] = CONNECTION_TIMEWAIT },
	[CONNECTION_SIDR_RECEIVED] = { [CM_SIDR_REP] = CONNECTION_CLOSED },
};

#define REJECTED [CM_REJ] = { CONNECTION_CLOSED, CM_EVENT_REJECTED }

/* And the end that receives it. A message that has no place here came too late, and is dropped. */
static const struct step {
	uint8_t state, event;
} after_receiving[CONNECTION_STATES][CM_MESSAGE_END] = {
	[CONNECTION_REQ_SENT] = { REJECTED, [CM_REP] = { CONNECTION_REP_RECEIVED,
							 CM_EVENT_CONNECT_RESPONSE } },
	[CONNECTION_REQ_RECEIVED] = { REJECTED },
	[CONNECTION_REP_SENT] = { REJECTED, [CM_RTU] = { CONNECTION_ESTABLISHED,
							 CM_EVENT_ESTABLISHED } },
	[CONNECTION_REP_RECEIVED] = { REJECTED, [CM_DREQ] = { CONNECTION_DREQ_RECEIVED,
							      CM_EVENT_DISCONNECTED } },
	[CONNECTION_ESTABLISHED] = { REJECTED, [CM_DREQ] = { CONNECTION_DREQ_RECEIVED,
							     CM_EVENT_DISCONNECTED } },
	/* When two DREQs cross, each answers the other. */
	[CONNECTION_DREQ_SENT] = { REJECTED,
				   [CM_DREQ] = { CONNECTION_TIMEWAIT, CM_EVENT_DISCONNECTED },
				   [CM_DREP] = { CONNECTION_TIMEWAIT, CM_EVENT_DISCONNECTED } },
	[CONNECTION_SIDR_SENT] = { [CM_SIDR_REP] = { CONNECTION_CLOSED, CM_EVENT_ESTABLISHED } },
	[CONNECTION_SIDR_RECEIVED] = { REJECTED },
};

struct farewell {
	uint8_t type, reason;
};

static const struct {
	uint64_t time_limit;
	struct farewell ours; /* what we say on leaving the state for good */
	struct farewell theirs; /* what the kernel of a peer that has died would say */
} states[CONNECTION_STATES] = {
	[CONNECTION_REQ_SENT] = { RESPONSE_TIME,
				  { CM_REJ, REJECT_TIMEOUT },
				  { CM_REJ, REJECT_CONSUMER } },
	[CONNECTION_REQ_RECEIVED] = { MRA_INTERVAL,
				      { CM_REJ, REJECT_CONSUMER },
				      { CM_REJ, REJECT_TIMEOUT } },
	[CONNECTION_REP_SENT] = { RESPONSE_TIME,
				  { CM_REJ, REJECT_CONSUMER },
				  { CM_REJ, REJECT_CONSUMER } },
	[CONNECTION_REP_RECEIVED] = { MRA_INTERVAL,
				      { CM_REJ, REJECT_CONSUMER },
				      { CM_REJ, REJECT_CONSUMER } },
	[CONNECTION_ESTABLISHED] = { 0, { CM_DREQ, 0 }, { CM_DREQ, 0 } },
	[CONNECTION_DREQ_SENT] = { RESPONSE_TIME, { 0, 0 }, { CM_DREP, 0 } },
	[CONNECTION_DREQ_RECEIVED] = { 0, { CM_DREP, 0 }, { 0, 0 } },
	[CONNECTION_TIMEWAIT] = { TIMEWAIT_TIME, { 0, 0 }, { 0, 0 } },
	[CONNECTION_SIDR_SENT] = { RESPONSE_TIME,
				   { CM_REJ, REJECT_TIMEOUT },
				   { CM_SIDR_REP, SIDR_REJECT } },
	[CONNECTION_SIDR_RECEIVED] = { MRA_INTERVAL,
				       { CM_SIDR_REP, SIDR_REJECT },
				       { CM_REJ, REJECT_TIMEOUT } },
};

static void enter(struct connection *connection, enum connection_state state)
{
	connection->state = state;
	connection->entered = monotonic_ns();
	timer_cancel(&connection->timer);
	if (states[state].time_limit)
		timer_start(&connection->timer, connection->entered + states[state].time_limit);
}

static void transmit(struct connection *connection, struct cm_message *message)
{
	message->sender = connection->local_id;
	message->receiver = connection->remote_id;
	message->offer.psn = connection->receive_psn;
	if (connection->trunk)
		trunk_send(connection->trunk, message);
}

static void say_farewell(struct connection *connection)
{
	struct farewell farewell = states[connection->state].ours;

	if (farewell.type)
		transmit(connection,
			 &(struct cm_message){ .type = farewell.type, .reason = farewell.reason });
	enter(connection, CONNECTION_CLOSED);
}

static void ask_for_time(struct connection *connection)
{
	uint64_t now = monotonic_ns();
	uint64_t limit = connection->is_backlogged ? BACKLOG_TIME - RESPONSE_TIME : SERVICE_TIME;

	if (!connection->trunk || now - connection->entered > limit)
		return;
	if (!trunk_has_backlog(connection->trunk))
		transmit(connection, &(struct cm_message){ .type = CM_MRA });
	timer_start(&connection->timer, now + MRA_INTERVAL);
}

static void expire(struct timer *timer)
{
	struct connection *connection = container_of(timer, struct connection, timer);

	switch (connection->state) {
	case CONNECTION_REQ_SENT:
	case CONNECTION_REP_SENT:
	case CONNECTION_SIDR_SENT:
		say_farewell(connection);
		connection_user.report(connection, CM_EVENT_UNREACHABLE, -ETIMEDOUT, NULL);
		break;
	case CONNECTION_DREQ_SENT:
		enter(connection, CONNECTION_TIMEWAIT);
		connection_user.report(connection, CM_EVENT_DISCONNECTED, -ETIMEDOUT, NULL);
		break;
	case CONNECTION_TIMEWAIT:
		enter(connection, CONNECTION_CLOSED);
		connection_user.report(connection, CM_EVENT_TIMEWAIT_EXIT, 0, NULL);
		break;
	default:
		ask_for_time(connection);
	}
}

struct connection *connection_create(void *user)
{
	static uint32_t serial;
	struct connection *connection = object_create(OBJECT_CONNECTION, sizeof(*connection), NULL);

	if (!connection)
		return NULL;
	connection->user = user;
	connection->state = CONNECTION_CLOSED;
	connection->local_id = (serial++ % SERIALS + 1) * MAX_CM_IDS + connection->object.index;
	connection->timer.expired = expire;
	/* It need only differ from that of an earlier connection. */
	connection->receive_psn = monotonic_ns() & PSN_MASK;
	return connection;
}

/* Data outruns the agent, so a program may be done before its RTU has been read. */
static void catch_up(struct connection *connection)
{
	if (connection->state == CONNECTION_REP_SENT && connection->trunk)
		trunk_catch_up(connection->trunk);
}

void connection_destroy(struct connection *connection)
{
	catch_up(connection);
	say_farewell(connection);
	object_free(&connection->object);
}

static void make_offer(struct connection *connection, const struct cm_offer *offer)
{
	connection->responder_resources = offer->responder_resources;
	connection->initiator_depth = offer->initiator_depth;
}

static void take_offer(struct connection *connection, const struct cm_message *message)
{
	connection->remote_id = message->sender;
	connection->remote_qpn = message->offer.qpn;
	connection->send_psn = message->offer.psn;
	connection->responder_resources = message->offer.initiator_depth;
	connection->initiator_depth = message->offer.responder_resources;
	connection->rnr_retry_count = message->offer.rnr_retry_count;
}

static void deliver(struct connection *connection, const struct cm_message *message)
{
	struct step step = after_receiving[connection->state][message->type];

	if (!step.state)
		return;
	if (message->type == CM_REP)
		take_offer(connection, message);
	if (message->type == CM_SIDR_REP && message->reason)
		step.event = CM_EVENT_UNREACHABLE;
	enter(connection, step.state);
	connection_user.report(connection, step.event, message->reason, message);
}

static struct cm_message refusal_of(const struct cm_message *request, uint32_t reason)
{
	struct cm_message refusal = { .type = CM_REJ,
				      .receiver = request->sender,
				      .reason = reason };

	if (request->type == CM_SIDR_REQ) {
		refusal.type = CM_SIDR_REP;
		refusal.reason = reason == REJECT_NO_LISTENER ? SIDR_NO_LISTENER : SIDR_REJECT;
	}
	return refusal;
}

static void await_answer(struct connection *connection, const struct cm_message *request)
{
	make_offer(connection, &request->offer);
	connection->retry_count = request->offer.retry_count;
	enter(connection, request->type == CM_REQ ? CONNECTION_REQ_SENT : CONNECTION_SIDR_SENT);
}

void connection_fail_request(struct connection *connection, const struct cm_message *request,
			     uint32_t reason)
{
	struct cm_message refusal = refusal_of(request, reason);

	await_answer(connection, request);
	if (reason == REJECT_TIMEOUT)
		timer_start(&connection->timer, connection->entered + LOST_REQUEST_TIME);
	else
		deliver(connection, &refusal);
}

int connection_request(struct connection *connection, struct cm_message *request)
{
	struct trunk *trunk;
	int error = trunk_find(&request->destination, &trunk);

	if (error && error != ECONNREFUSED)
		return error;
	if (error) {
		connection_fail_request(connection, request, REJECT_NO_LISTENER);
	} else {
		await_answer(connection, request);
		connection->trunk = trunk;
		transmit(connection, request);
	}
	return 0;
}

int connection_send(struct connection *connection, struct cm_message *message)
{
	enum connection_state next = after_sending[connection->state][message->type];

	if (!next)
		return EINVAL;
	if (message->type == CM_REP)
		make_offer(connection, &message->offer);
	enter(connection, next);
	transmit(connection, message);
	return 0;
}

void connection_disconnect(struct connection *connection)
{
	catch_up(connection);
	if (connection_send(connection, &(struct cm_message){ .type = CM_DREQ }))
		connection_send(connection, &(struct cm_message){ .type = CM_DREP });
}

int connection_establish(struct connection *connection)
{
	if (connection->state != CONNECTION_REP_SENT)
		return connection->state == CONNECTION_ESTABLISHED ? EISCONN : EINVAL;
	deliver(connection, &(struct cm_message){ .type = CM_RTU });
	return 0;
}

void connection_leave_backlog(struct connection *connection)
{
	connection->is_backlogged = false;
	timer_start(&connection->timer, connection->entered + MRA_INTERVAL);
}

static void receive_request(struct trunk *trunk, const struct cm_message *request)
{
	struct connection *connection = connection_create(NULL);
	uint32_t reason = REJECT_NO_RESOURCES;
	struct cm_message refusal;

	if (connection) {
		connection->trunk = trunk;
		connection->is_backlogged = true;
		connection->retry_count = request->offer.retry_count;
		take_offer(connection, request);
		enter(connection,
		      request->type == CM_REQ ? CONNECTION_REQ_RECEIVED : CONNECTION_SIDR_RECEIVED);
		reason = connection_user.admit(connection, request);
		if (!reason)
			return;
		enter(connection, CONNECTION_CLOSED);
		object_free(&connection->object);
	}
	refusal = refusal_of(request, reason);
	if (reason != REJECT_TIMEOUT)
		trunk_send(trunk, &refusal);
}

/* The next connection on the trunk, from `*index`, which starts at 0; or NULL. */
static struct connection *next_on_trunk(const struct trunk *trunk, uint32_t *index)
{
	while (*index < object_bound(OBJECT_CONNECTION)) {
		struct connection *connection = object_at(OBJECT_CONNECTION, (*index)++);

		if (connection && connection->trunk == trunk)
			return connection;
	}
	return NULL;
}

static struct connection *find_receiver(const struct trunk *trunk, const struct cm_message *message)
{
	struct connection *connection;
	uint32_t index = 0;

	if (message->receiver) {
		connection = object_at(OBJECT_CONNECTION, message->receiver % MAX_CM_IDS);
		if (connection && connection->trunk == trunk &&
		    connection->local_id == message->receiver)
			return connection;
		return NULL;
	}
	/* A request is being withdrawn, by a sender that has not learnt our ID. */
	while ((connection = next_on_trunk(trunk, &index)))
		if (connection->remote_id == message->sender &&
		    connection->state != CONNECTION_CLOSED)
			break;
	return connection;
}

void connections_receive(struct trunk *trunk, const struct cm_message *message)
{
	struct connection *connection;

	if (message->type == CM_REQ || message->type == CM_SIDR_REQ) {
		receive_request(trunk, message);
		return;
	}
	connection = message->type < CM_MESSAGE_END ? find_receiver(trunk, message) : NULL;
	if (!connection)
		return;
	if (message->type != CM_MRA)
		deliver(connection, message);
	else if (states[connection->state].time_limit == RESPONSE_TIME)
		enter(connection, connection->state);
}

void connections_lose(struct trunk *trunk)
{
	struct connection *connection;
	uint32_t index = 0;

	while ((connection = next_on_trunk(trunk, &index))) {
		struct farewell farewell = states[connection->state].theirs;

		connection->trunk = NULL;
		deliver(connection,
			&(struct cm_message){ .type = farewell.type, .reason = farewell.reason });
	}
}
