// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Clients bind ports, connect to a server, have some messages echoed and disconnect, over
 * and over. Nothing may fail but the server's end of a connection whose client was killed.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "softhca/layout/fabric.h"
#include "tests/random/chaos/supervisor.h"
#include "tests/support/chance.h"
#include "tests/support/cm.h"

#define SERVER_PORT 7000
#define FIRST_OWN_PORT 7100 /* one for each rank */
#define BUSY_PORT 7200
/* A search for it passes all those bindings, and so holds the lock long enough to be hit. */
#define CONTESTED_PORT (BUSY_PORT + BINDING_COLUMNS)
#define BUSY_BINDINGS 1000
#define BINDS_PER_CYCLE 6
#define MOST_MESSAGES 6
#define LONGEST (2 * PAGE)
#define CQ_SIZE 1024
#define NAP_MS 2
/* 2 s for each try, so that neither load nor a stop looks like a death. */
#define ACK_TIMEOUT 19
#define IS_SEND 1 /* in a wr_id */

/* A connection's private data. */
struct greeting {
	uint32_t incarnation, host, messages;
};

struct session {
	struct rdma_cm_id *id;
	struct greeting greeting;
	uint32_t echoed;
	bool established;
	struct ibv_mr *mr; /* of two halves, which take turns */
	LIST_ENTRY(session) link;
};

static struct {
	_Atomic uint32_t port_holders[PEER_HOST + 1][UINT16_MAX + 1]; /* incarnations */
	_Atomic uint64_t connections, broken, binds, binds_refused;
} * shared;

static struct rdma_event_channel *channel;
static struct ibv_cq *cq;
static LIST_HEAD(, session) sessions;

static struct sockaddr *address_on(unsigned int host, uint16_t port)
{
	static struct sockaddr *addresses[PEER_HOST + 1];

	addresses[host] = addresses[host] ?: address_of(host ? host_address(host) : LOOPBACK, 0);
	((struct sockaddr_in *)addresses[host])->sin_port = htobe16(port);
	return addresses[host];
}

static struct rdma_cm_id *new_id(void)
{
	struct rdma_cm_id *id;

	assert_works(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

/* Binds an id that keeps the device open, and makes the CQ that all connections share. */
static struct rdma_cm_id *open_home(int rank, uint16_t port)
{
	struct ibv_comp_channel *completions;
	struct rdma_cm_id *id;

	channel = open_channel();
	id = own_id(new_id());
	assert_works(rdma_bind_addr(id, address_on(this_host(), port)));
	assert_works(rdma_listen(id, 0));
	completions = own(ibv_create_comp_channel(id->verbs));
	cq = own(ibv_create_cq(id->verbs, CQ_SIZE, NULL, completions, 0));
	assert_ok(ibv_req_notify_cq(cq, false));
	for (int i = 0; rank < FIRST_VICTIM && i < BUSY_BINDINGS; i++) {
		struct rdma_cm_id *member = own_id(new_id());

		set_flag(member, RDMA_OPTION_ID_REUSEADDR, 1);
		assert_works(rdma_bind_addr(member, address_on(this_host(), BUSY_PORT)));
	}
	job->ranks[rank].ready = true;
	return id;
}

static void rearm(void)
{
	expect_cq_event(cq);
	assert_ok(ibv_req_notify_cq(cq, false));
}

static uint8_t *half(const struct session *session, uint32_t turn)
{
	return (uint8_t *)session->mr->addr + turn % 2 * LONGEST;
}

static void offer_half(struct session *session, uint32_t turn)
{
	struct ibv_sge sge = { (uintptr_t)half(session, turn), LONGEST, session->mr->lkey };
	struct ibv_recv_wr wr = { (uintptr_t)session, NULL, &sge, 1 }, *bad;

	assert_ok(ibv_post_recv(session->id->qp, &wr, &bad));
}

static void send_half(struct session *session, uint32_t turn, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)half(session, turn), length, session->mr->lkey };
	struct ibv_send_wr wr = { (uintptr_t)session | IS_SEND,
				  NULL,
				  &sge,
				  1,
				  IBV_WR_SEND,
				  IBV_SEND_SIGNALED },
			   *bad;

	assert_ok(ibv_post_send(session->id->qp, &wr, &bad));
}

/* Returns NULL, and leaves the id alone, if its connection has already ended. */
static struct session *open_session(struct rdma_cm_id *id, const struct greeting *greeting)
{
	struct ibv_qp_init_attr init = qp_attributes(IBV_QPT_RC);
	struct session *session;

	init.send_cq = init.recv_cq = cq;
	if (rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
			    &(uint8_t){ ACK_TIMEOUT }, 1) ||
	    rdma_create_qp(id, NULL, &init)) {
		if (!was_killed(greeting->incarnation))
			fail_at(HERE, "no QP for incarnation %u: %s", greeting->incarnation,
				strerror(errno));
		return NULL;
	}
	session = malloc(sizeof(*session));
	assert_non_null(session);
	*session = (struct session){ .id = id, .greeting = *greeting };
	session->mr = ibv_reg_mr(id->pd, malloc(2 * LONGEST), 2 * LONGEST, ACCESS_ALL);
	assert_non_null(session->mr);
	id->context = session;
	LIST_INSERT_HEAD(&sessions, session, link);
	return session;
}

static void close_session(struct session *session)
{
	void *buffer = session->mr->addr;

	/* rdma_destroy_qp() would not say if it failed. */
	assert_ok(ibv_destroy_qp(session->id->qp));
	session->id->qp = NULL;
	assert_ok(ibv_dereg_mr(session->mr));
	assert_works(rdma_destroy_id(session->id));
	LIST_REMOVE(session, link);
	free(buffer);
	free(session);
}

static struct rdma_conn_param *parameters(const struct greeting *greeting)
{
	static struct rdma_conn_param all = { .retry_count = 7, .rnr_retry_count = 7 };

	all.private_data = greeting;
	all.private_data_len = sizeof(*greeting);
	return &all;
}

static void excuse(const struct session *session, const char *what)
{
	if (!was_killed(session->greeting.incarnation))
		fail_at(HERE,
			"incarnation %u lives, but after %u of %u messages the server got: %s",
			session->greeting.incarnation, session->echoed, session->greeting.messages,
			what);
}

static void admit(struct rdma_cm_id *id, const struct greeting *greeting)
{
	struct session *session = open_session(id, greeting);

	if (!session) {
		assert_works(rdma_destroy_id(id));
		return;
	}
	offer_half(session, 0);
	if (rdma_accept(id, parameters(greeting))) {
		excuse(session, strerror(errno));
		close_session(session);
	}
}

static void serve_cm_event(void)
{
	struct rdma_cm_event *original, event;
	struct greeting greeting = { 0 };
	struct session *session;

	/* The event may have gone with its id. */
	if (rdma_get_cm_event(channel, &original)) {
		assert_int_equal(errno, EAGAIN);
		return;
	}
	event = *original;
	if (event.listen_id)
		memcpy(&greeting, event.param.conn.private_data, sizeof(greeting));
	assert_works(rdma_ack_cm_event(original));
	session = event.id->context;
	if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		admit(event.id, &greeting);
	} else if (event.event == RDMA_CM_EVENT_ESTABLISHED && !session->established) {
		session->established = true;
	} else if (event.event == RDMA_CM_EVENT_DISCONNECTED && !event.status &&
		   session->established && session->echoed == session->greeting.messages) {
		assert_works(rdma_disconnect(event.id));
		close_session(session);
		shared->connections++;
		job->ranks[SERVER].cycles++;
	} else {
		excuse(session, rdma_event_str(event.event));
		close_session(session);
		shared->broken++;
	}
}

static void serve_completion(const struct ibv_wc *wc)
{
	struct session *session = u64_to_ptr(wc->wr_id & ~(uint64_t)IS_SEND);

	if (wc->status) {
		excuse(session, ibv_wc_status_str(wc->status));
	} else if (!(wc->wr_id & IS_SEND)) {
		assert_true(session->echoed < session->greeting.messages);
		offer_half(session, session->echoed + 1);
		send_half(session, session->echoed++, wc->byte_len);
	}
}

/* On one host the server is told of a death. Another host may say nothing for a long time. */
static void drop_the_remote_dead(void)
{
	for (struct session *session = LIST_FIRST(&sessions), *next; session; session = next) {
		next = LIST_NEXT(session, link);
		if (session->greeting.host != this_host() &&
		    was_killed(session->greeting.incarnation)) {
			close_session(session);
			shared->broken++;
		}
	}
}

static void serve(void)
{
	open_home(SERVER, SERVER_PORT);
	assert_ok(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	while (!job->ranks[SERVER].retire || !LIST_EMPTY(&sessions)) {
		struct pollfd fds[] = { { cq->channel->fd, POLLIN, 0 },
					{ channel->fd, POLLIN, 0 } };
		struct ibv_wc wc;
		int count = 0;

		assert_return_code(poll(fds, ARRAY_SIZE(fds), NAP_MS), errno);
		if (fds[0].revents)
			rearm();
		while (fds[0].revents && (count = ibv_poll_cq(cq, 1, &wc)) == 1)
			serve_completion(&wc);
		assert_ok(count);
		if (fds[1].revents)
			serve_cm_event();
		drop_the_remote_dead();
	}
}

static void await_cm(struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	assert_works(rdma_get_cm_event(channel, &event));
	if (event->id != id || event->event != type || event->status)
		fail_at(HERE, "expected %s, got %s with status %d", rdma_event_str(type),
			rdma_event_str(event->event), event->status);
	assert_works(rdma_ack_cm_event(event));
}

static struct ibv_wc await_success(void)
{
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, &wc)))
		rearm();
	assert_int_equal(count, 1);
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	return wc;
}

static void exchange(struct session *session)
{
	const uint8_t *bytes = noise_at(pick(UINT32_MAX));
	uint32_t length = 1 + pick(one_in(2) ? DEFAULT_INLINE : LONGEST);

	memcpy(half(session, 0), bytes, length);
	offer_half(session, 1);
	send_half(session, 0, length);
	for (int i = 0; i < 2; i++) {
		struct ibv_wc wc = await_success();

		if (!(wc.wr_id & IS_SEND))
			assert_int_equal(wc.byte_len, length);
	}
	assert_memory_equal(half(session, 1), bytes, length);
}

static void visit(uint32_t incarnation)
{
	const struct greeting greeting = { incarnation, this_host(), 1 + pick(MOST_MESSAGES) };
	struct sockaddr *server = address_on(job->ranks[SERVER].host, SERVER_PORT);
	struct rdma_cm_id *id = new_id();
	struct session *session;

	assert_works(rdma_resolve_addr(id, NULL, server, RESOLVE_MS));
	await_cm(id, RDMA_CM_EVENT_ADDR_RESOLVED);
	assert_works(rdma_resolve_route(id, RESOLVE_MS));
	await_cm(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
	session = open_session(id, &greeting);
	assert_non_null(session);
	assert_works(rdma_connect(id, parameters(&greeting)));
	await_cm(id, RDMA_CM_EVENT_ESTABLISHED);
	for (uint32_t i = 0; i < greeting.messages; i++)
		exchange(session);
	assert_works(rdma_disconnect(id));
	await_cm(id, RDMA_CM_EVENT_DISCONNECTED);
	close_session(session);
}

static _Atomic uint32_t *holder_of(struct rdma_cm_id *id)
{
	return &shared->port_holders[this_host()][port_of(id)];
}

/* Returns NULL if another has the port. */
static struct rdma_cm_id *take_port(uint32_t incarnation, uint16_t port)
{
	struct rdma_cm_id *id = new_id();
	uint32_t previous;

	if (rdma_bind_addr(id, address_on(this_host(), port))) {
		assert_int_equal(errno, port ? EADDRINUSE : 0);
		assert_works(rdma_destroy_id(id));
		shared->binds_refused++;
		return NULL;
	}
	previous = atomic_exchange(holder_of(id), incarnation);
	/* One that was killed may be too old to be still in job->killed. */
	if (previous && job->ranks[previous % RANKS].incarnation == previous &&
	    !was_killed(previous))
		fail_at(HERE, "incarnations %u and %u both have port %u", previous, incarnation,
			port_of(id));
	shared->binds++;
	return id;
}

static void give_up_port(struct rdma_cm_id *id)
{
	if (!id)
		return;
	*holder_of(id) = 0;
	assert_works(rdma_destroy_id(id));
}

static void run(int rank)
{
	struct rank *place = &job->ranks[rank];

	if (rank == SERVER) {
		serve();
		return;
	}
	/* Its forerunner had this port until it died. */
	open_home(rank, FIRST_OWN_PORT + rank);
	while (!place->retire) {
		struct rdma_cm_id *id = NULL;

		/* The last is kept for a while, so that a second holder would meet us. */
		for (int i = 0; i < BINDS_PER_CYCLE; i++) {
			give_up_port(id);
			id = take_port(place->incarnation, one_in(4) ? 0 : CONTESTED_PORT);
		}
		visit(place->incarnation);
		give_up_port(id);
		place->cycles++;
	}
}

TEST(clients_connect_and_bind_whatever_befalls_the_others)
{
	shared = shared_zeroed(sizeof(*shared));
	supervise(&(struct scenario){ .first_stopped = FIRST_CLIENT,
				      .first_killed = FIRST_VICTIM,
				      .kills = 40,
				      .stops = 40,
				      .run = run });
	print_message("%" PRIu64 " connections, %" PRIu64 " more broken by a kill, %" PRIu64
		      " ports bound, %" PRIu64 " found taken\n",
		      shared->connections, shared->broken, shared->binds, shared->binds_refused);
}
