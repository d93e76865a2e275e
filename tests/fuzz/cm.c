// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * MADs from other hosts, among a program's calls and the passing of time. The target has its
 * own copy of the connection manager, so nothing is sent anywhere: see cm-host.h.
 */
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "softhca/cm/handshake.h"
#include "softhca/cm/mad-format.h"
#include "softhca/cm/mad.h"
#include "softhca/fabric/fabric.h"
#include "softhca/wire/wire.h"
#include "tests/fuzz/cm-host.h"
#include "tests/fuzz/target.h"

#define FIRST_PORT 7000
#define BACKLOG 2
#define IDS 8
#define HISTORY 4
#define LONGEST_WAIT (1200 * NSEC_PER_SEC)

enum {
	CONNECTED,
	ACCEPTED,
	LOOKED_UP,
	DISCONNECTED,
	TIMED_OUT,
	RESTED,
	RELAYED,
	FULL
};

struct milestone milestones[] = {
	[CONNECTED] = { "REPs taken" },
	[ACCEPTED] = { "RTUs taken" },
	[LOOKED_UP] = { "SIDR_REPs taken" },
	[DISCONNECTED] = { "disconnections" },
	[TIMED_OUT] = { "timeouts" },
	[RESTED] = { "ends of time-wait" },
	[RELAYED] = { "relays" },
	[FULL] = { "full backlogs" },
	{},
};

/* Each is on a port of its own. */
static const struct service {
	uint16_t space, family;
	uint8_t qp_type;
	bool on_loopback;
} services[] = {
	{ RDMA_PS_TCP, AF_INET6, IBV_QPT_RC },
	{ RDMA_PS_UDP, AF_INET6, IBV_QPT_UD },
	{ RDMA_PS_IB, AF_IB, 0 },
	{ RDMA_PS_TCP, AF_INET, IBV_QPT_RC, true },
};

/* A message, and the way that it came or is to be answered. */
struct letter {
	struct ip_info ip_info;
	struct cm_message message;
};

static struct channel channel;
static struct cm_id *listeners[ARRAY_SIZE(services)];
static struct {
	struct cm_id *id;
	uint32_t events; /* a bit for each type that it has had */
} held[IDS];
/* Newest first. */
static struct letter heard[HISTORY], said[HISTORY];
static uint32_t serial, sends;
static const struct ip_info *arriving;
static bool is_relayed;

static void remember(struct letter *history, struct letter letter)
{
	memmove(history + 1, history, (HISTORY - 1) * sizeof(*history));
	history[0] = letter;
}

void wire_send(const struct ip_info *ip_info, const struct packet *packet)
{
	struct letter letter = { { .source = ip_info->destination,
				   .destination = ip_info->source } };

	require(mad_decode(packet->payload, packet->payload_size, &letter.message));
	require(!host_is_loopback(&ip_info->destination) &&
		ip_info->destination.s6_addr[0] != 0xff);
	require(!arriving || IN6_ARE_ADDR_EQUAL(&ip_info->destination, &arriving->source));
	remember(heard, letter);
	sends++;
}

void wire_relay(uint32_t member, const struct ip_info *ip_info, const struct packet *packet)
{
	require(!is_relayed && member % FABRIC_MEMBERS == NEIGHBOUR_SLOT);
	milestones[RELAYED].visits++;
}

static struct ip_info take_ip_info(void)
{
	bool ipv6 = take_chance(4);
	struct ip_info ip_info = { .source = host_gid(HOST_SELF + 1 + take_chance(4), ipv6),
				   .destination = host_gid(HOST_SELF, ipv6) };

	if (take_chance(64))
		ip_info.source = take_chance(2) ? in6addr_loopback : in6addr_any;
	return ip_info;
}

static struct cm_address address_for(const struct service *service, struct in6_addr host)
{
	uint16_t family = IN6_IS_ADDR_V4MAPPED(&host) ? AF_INET : AF_INET6;

	return (struct cm_address){ .host = host,
				    .family = service->family == AF_IB ? AF_IB : family,
				    .space = service->space,
				    .port = FIRST_PORT + (service - services) };
}

static struct letter take_request(void)
{
	const struct service *service = &take_from(services);
	struct ip_info ip_info = take_ip_info();
	struct cm_message request = {
		.type = (service->qp_type == IBV_QPT_UD) != take_chance(16) ? CM_SIDR_REQ : CM_REQ,
		.sender = ++serial,
		.timeout = take_byte(),
		.retries = take_byte(),
		.source = address_for(service, ip_info.source),
		.destination = address_for(service, ip_info.destination),
		.path = { .sgid = ip_info.source, .dgid = ip_info.destination, .mtu = HOST_MTU },
	};

	request.service = address_service_id(&request.destination);
	return (struct letter){ ip_info, request };
}

static struct letter take_answer(void)
{
	static const uint8_t usual[CM_MESSAGE_END] = {
		[CM_REQ] = CM_REP,   [CM_MRA] = CM_REJ,		  [CM_REJ] = CM_DREQ,
		[CM_REP] = CM_RTU,   [CM_RTU] = CM_DREQ,	  [CM_DREQ] = CM_DREP,
		[CM_DREP] = CM_DREQ, [CM_SIDR_REQ] = CM_SIDR_REP, [CM_SIDR_REP] = CM_REJ,
	};
	const struct letter *letter = &take_from(heard);
	const struct cm_message *question = &letter->message;
	struct cm_message answer = { .type = usual[question->type],
				     .sender = question->receiver ?: ++serial,
				     .receiver = take_chance(16) ? 0 : question->sender,
				     .transaction = question->transaction,
				     .reason = take_chance(4) ? take_byte() : 0,
				     .timeout = take_byte() };

	if (take_chance(32))
		answer.receiver ^= NEIGHBOUR_SLOT;
	if (!answer.type || take_chance(3))
		answer.type = CM_REQ + take_below(CM_MESSAGE_END - CM_REQ);
	return (struct letter){ question->type && !take_chance(8) ? letter->ip_info :
								    take_ip_info(),
				answer };
}

static uint8_t state_unless_with(size_t index, const struct in6_addr *host)
{
	const struct connection *connection = held[index].id ? held[index].id->connection : NULL;

	return connection && !IN6_ARE_ADDR_EQUAL(&connection->transport.there, host) ?
		       connection->state :
		       0;
}

/* A block of the exact size lets AddressSanitizer see a read past it. */
static void arrive(const struct ip_info *ip_info, const uint8_t *mad, size_t size)
{
	struct packet packet = { .payload = malloc(size ?: 1), .payload_size = size };
	uint8_t bystanders[IDS];

	require(packet.payload);
	memcpy(packet.payload, mad, size);
	for (size_t i = 0; i < IDS; i++)
		bystanders[i] = state_unless_with(i, &ip_info->source);
	is_relayed = take_chance(8);
	arriving = ip_info;
	sends = 0;
	mad_receive(ip_info, &packet, is_relayed);
	arriving = NULL;
	/* Two are for a DREQ that crosses one of ours which was waiting for the RTU. */
	require(sends <= 2);
	for (size_t i = 0; i < IDS; i++)
		require(bystanders[i] == state_unless_with(i, &ip_info->source));
	free(packet.payload);
}

static void say(struct letter letter)
{
	uint8_t mad[MAD_SIZE];

	if (!letter.message.type)
		return;
	remember(said, letter);
	mad_encode(&letter.message, mad);
	if (take_chance(4))
		damage(mad, sizeof(mad));
	arrive(&letter.ip_info, mad, take_chance(64) ? take_byte() : sizeof(mad));
}

static void say_request(void)
{
	say(take_request());
}

static void say_answer(void)
{
	say(take_answer());
}

static void say_again(void)
{
	say(take_from(said));
}

static void say_anything(void)
{
	struct ip_info ip_info = take_ip_info();
	uint8_t mad[MAD_SIZE];

	take_bytes(mad, sizeof(mad));
	arrive(&ip_info, mad, sizeof(mad));
}

static void let_go(size_t index)
{
	if (held[index].id)
		id_destroy(held[index].id);
	memset(&held[index], 0, sizeof(held[index]));
}

static void hold(struct cm_id *id)
{
	size_t index = serial++ % IDS;

	let_go(index);
	held[index].id = id;
}

static void accept_on(struct cm_id *id, bool with_parameters)
{
	handshake_accept(
		id, &(struct rdma_ucm_accept){ .uid = 1, .conn_param.valid = with_parameters });
}

static void take_child(const struct cm_event *event)
{
	struct cm_id *id = event->child;
	const struct in6_addr *peer = &id->connection->transport.there;

	require(!host_is_loopback(&event->id->source.host));
	require(IN6_ARE_ADDR_EQUAL(&id->path.dgid, peer));
	require(IN6_ARE_ADDR_EQUAL(&id->destination.host, peer));
	require(id->path.mtu >= IBV_MTU_256 && id->path.mtu <= HOST_MTU);
	id_request_taken(event);
	hold(id);
	if (!take_chance(3))
		accept_on(id, true);
}

static void count_event(const struct cm_event *event)
{
	uint32_t type = event->response.event;

	if (type == CM_EVENT_ESTABLISHED)
		milestones[id_is_datagram(event->id) ? LOOKED_UP : ACCEPTED].visits++;
	milestones[CONNECTED].visits += type == CM_EVENT_CONNECT_RESPONSE;
	milestones[DISCONNECTED].visits += type == CM_EVENT_DISCONNECTED;
	milestones[TIMED_OUT].visits += (int)event->response.status == -ETIMEDOUT;
	milestones[RESTED].visits += type == CM_EVENT_TIMEWAIT_EXIT;
}

/* Whatever is repeated, a program is told each thing once, and of only one end. */
static void take_news(const struct cm_event *event)
{
	const uint32_t ends =
		BIT(CM_EVENT_REJECTED) | BIT(CM_EVENT_UNREACHABLE) | BIT(CM_EVENT_DISCONNECTED);
	uint32_t type = event->response.event;
	size_t index = 0;

	while (held[index].id != event->id)
		require(++index < IDS);
	require(!(held[index].events & BIT(type)));
	require(!(held[index].events & ends) || type == CM_EVENT_TIMEWAIT_EXIT);
	held[index].events |= BIT(type);
	count_event(event);
	if (type == CM_EVENT_CONNECT_RESPONSE && !take_chance(3))
		accept_on(event->id, false);
}

static void take_events(void)
{
	struct cm_event *event;

	while ((event = channel_take(&channel))) {
		if (event->child)
			take_child(event);
		else
			take_news(event);
		free(event);
	}
}

static struct cm_id *open_id(uint16_t space, uint8_t qp_type)
{
	struct cm_id *id = id_create(space, qp_type);

	require(id);
	id->object.user_handle = 1;
	id_move(id, &channel);
	return id;
}

static void start_connecting(void)
{
	const struct service *service = &take_from(services);
	struct cm_address server = address_for(service, host_gid(HOST_SELF + 1, take_chance(4)));
	struct cm_id *id = open_id(service->space, service->qp_type ?: IBV_QPT_UC);

	hold(id);
	require(!id_resolve_address(id, &(struct cm_address){}, &server));
	require(!id_resolve_route(id, NULL));
	require(!handshake_connect(id, &(struct rdma_ucm_connect){ .conn_param.valid = true }));
}

static void use_id(void)
{
	size_t index = take_below(IDS);
	struct cm_id *id;

	for (size_t i = 0; i < IDS && !held[index].id; i++)
		index = (index + 1) % IDS;
	id = held[index].id;
	if (!id)
		return;
	switch (take_below(5)) {
	case 0:
		connection_disconnect(id->connection);
		break;
	case 1:
		let_go(index);
		break;
	case 2:
		accept_on(id, !take_chance(2));
		break;
	case 3:
		handshake_reject(id, REJECT_CONSUMER, "", 0);
		break;
	default:
		connection_establish(id->connection);
	}
}

static void toggle_listener(size_t index)
{
	const struct service *service = &services[index];
	struct cm_address address = address_for(service, in6addr_any);

	if (listeners[index]) {
		id_destroy(listeners[index]);
		listeners[index] = NULL;
		return;
	}
	address.family = service->family;
	address_set_any(&address);
	if (service->on_loopback)
		address_set_loopback(&address);
	listeners[index] = open_id(service->space, service->qp_type);
	require(!id_bind(listeners[index], &address) && !id_listen(listeners[index], BACKLOG));
}

static void toggle_any_listener(void)
{
	toggle_listener(take_below(ARRAY_SIZE(services)));
}

static void pass_time(void)
{
	host_pass_time(300 * NSEC_PER_MSEC << take_below(10));
}

static void check_backlogs(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(listeners); i++) {
		if (!listeners[i])
			continue;
		require(listeners[i]->events_queued <= BACKLOG);
		require(TAILQ_EMPTY(&listeners[i]->waiting));
		milestones[FULL].visits += !listeners[i]->backlog_room;
	}
}

static void clean_up(void)
{
	bool exits = serial % 2;

	if (exits)
		connections_finish();
	while (!LIST_EMPTY(&channel.ids))
		id_destroy(LIST_FIRST(&channel.ids));
	host_pass_time(LONGEST_WAIT);
	require(host_is_idle() && TAILQ_EMPTY(&channel.events));
	for (uint32_t index = 0; index < object_bound(OBJECT_CONNECTION); index++)
		require(!object_at(OBJECT_CONNECTION, index));
	connections_forget(false);
	memset(listeners, 0, sizeof(listeners));
	memset(held, 0, sizeof(held));
	memset(heard, 0, sizeof(heard));
	memset(said, 0, sizeof(said));
	serial = 0;
}

void target_start(void)
{
	channel.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	require(channel.fd >= 0);
	TAILQ_INIT(&channel.events);
}

void target_run(void)
{
	static void (*const steps[])(void) = {
		say_answer,	  say_answer,	       say_request, say_request, say_again,
		start_connecting, start_connecting,    use_id,	    use_id,	 use_id,
		pass_time,	  toggle_any_listener, say_request, say_again,	 say_answer,
	};

	host_reset();
	for (size_t i = 0; i < ARRAY_SIZE(services); i++)
		toggle_listener(i);
	while (input_left()) {
		if (take_chance(128))
			say_anything();
		else
			take_from(steps)();
		check_backlogs();
		if (!take_chance(2))
			take_events();
	}
	clean_up();
}
