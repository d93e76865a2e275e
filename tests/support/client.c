// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/client.h"

#include <stdlib.h>
#include <sys/socket.h>

#define HALF_THE_PSNS 0x800000

struct command {
	enum {
		POST,
		RECEIVE,
		POLL,
		POLL_EMPTY,
		RECONNECT
	} kind;
	uint32_t key;
	struct request request;
};

#if RDMA_CORE_RELEASE >= 44
int post_atomic_write(struct endpoint *ep, uint32_t key, uint64_t address, uint64_t value)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(ep->qp);

	ibv_wr_start(qp);
	qp->wr_id = 0;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_atomic_write(qp, key, address, &value);
	return ibv_wr_complete(qp);
}
#endif

static void reset_connection(struct endpoint *ep)
{
	struct ibv_wc wc;

	/* A request that is being retried or in flight must not reach the other QP's next life. */
	ep->attr.sq_psn ^= HALF_THE_PSNS;
	ep->attr.rq_psn ^= HALF_THE_PSNS;
	assert_ok(endpoint_modify(ep, IBV_QPS_RESET, 0));
	reconnect(ep);
	while (ibv_poll_cq(ep->cq, 1, &wc) > 0)
		;
}

static struct ibv_wc run_command(struct endpoint *ep, const struct command *command)
{
	const struct request *request = &command->request;

	ep->remote.buffer = 0;
	ep->remote.rkey = command->key;
	switch (command->kind) {
	case POST:
#if RDMA_CORE_RELEASE >= 44
		if (request->opcode == IBV_WR_ATOMIC_WRITE) {
			assert_ok(post_atomic_write(ep, command->key, request->remote_offset,
						    request->swap));
			break;
		}
#endif
		assert_ok(post_request(ep, request));
		break;
	case RECEIVE:
		assert_ok(post_receive(ep, request));
		break;
	case POLL:
		return next_wc(ep->cq);
	case POLL_EMPTY:
		expect_no_wc(ep->cq);
		break;
	case RECONNECT:
		reset_connection(ep);
		break;
	}
	return (struct ibv_wc){ 0 };
}

static void serve(struct peer *server, uint8_t *buffer, const struct endpoint_options *options)
{
	struct endpoint *ep =
		endpoint_open(OPTIONS(.type = options->type, .send_ops = options->send_ops));
	struct command command;

	ep->buffer = buffer;
	ep->mr = own(ibv_reg_mr(ep->pd, buffer, CLIENT_BUFFER_SIZE, ACCESS_ALL));
	ep->local.buffer = (uintptr_t)buffer;
	ep->local.rkey = ep->mr->rkey;
	endpoint_meet(ep, server);
	endpoint_connect(ep);
	while (recv(server->socket, &command, sizeof(command), 0) == sizeof(command)) {
		struct ibv_wc wc = run_command(ep, &command);

		peer_send(server, &wc, sizeof(wc));
	}
	_Exit(release_all() ? EXIT_SUCCESS : EXIT_FAILURE);
}

struct client *client_start(const struct endpoint_options *options)
{
	struct client *client = own_zeroed(sizeof(*client));
	pid_t server = getpid(); /* which may be a child itself */
	struct peer *peer;

	client->buffer = buffer_alloc(BUFFER_FILE, CLIENT_BUFFER_SIZE);
	peer = peer_fork();
	if (getpid() != server)
		serve(peer, client->buffer, options ?: OPTIONS(0));
	client->server = endpoint_to(peer, options);
	return client;
}

static struct ibv_wc send_command(struct client *client, struct command command)
{
	struct ibv_wc wc;

	peer_send(client->server->peer, &command, sizeof(command));
	if (command.kind == RECONNECT)
		reset_connection(client->server);
	peer_receive(client->server->peer, &wc, sizeof(wc));
	return wc;
}

void client_reconnect(struct client *client)
{
	send_command(client, (struct command){ .kind = RECONNECT });
}

void client_post_request(struct client *client, uint32_t key, const struct request *request)
{
	send_command(client, (struct command){ POST, key, *request });
}

void client_post_recv(struct client *client, uint32_t length)
{
	send_command(client, (struct command){ .kind = RECEIVE, .request.length = length });
}

struct ibv_wc client_next_wc(struct client *client)
{
	return send_command(client, (struct command){ .kind = POLL });
}

void client_expect_no_wc(struct client *client)
{
	send_command(client, (struct command){ .kind = POLL_EMPTY });
}

enum ibv_wc_status client_access(struct client *client, enum ibv_wr_opcode opcode, uint32_t key,
				 uint64_t address, uint32_t length)
{
	enum ibv_wc_status status;

	client_post(client, key, opcode, .remote_offset = address, .length = length,
		    .compare_add = 1);
	status = client_next_wc(client).status;
	if (status != IBV_WC_SUCCESS)
		client_reconnect(client);
	return status;
}

void server_expect_at(struct site site, struct client *client, enum ibv_wc_status status)
{
	expect_wc_at(site, client->server->cq, 0, status);
	if (status != IBV_WC_SUCCESS)
		client_reconnect(client);
}

static void access_whole(struct site site, struct client *client, enum ibv_wr_opcode opcode,
			 const struct ibv_mr *mr)
{
	enum ibv_wc_status status =
		client_access(client, opcode, mr->rkey, (uintptr_t)mr->addr, mr->length);

	if (status != IBV_WC_SUCCESS)
		fail_at(site, "the client's request failed: %s", ibv_wc_status_str(status));
}

void assert_shared_at(struct site site, struct client *client, const struct ibv_mr *mr,
		      uint32_t seed)
{
	assert_true(mr->length <= CLIENT_BUFFER_SIZE);
	fill_pattern(mr->addr, mr->length, ~seed);
	memset(client->buffer, BLANK, mr->length);
	access_whole(site, client, IBV_WR_RDMA_READ, mr);
	assert_pattern_at(site, client->buffer, mr->length, ~seed);

	fill_pattern(client->buffer, mr->length, seed);
	access_whole(site, client, IBV_WR_RDMA_WRITE, mr);
	assert_pattern_at(site, mr->addr, mr->length, seed);
}
