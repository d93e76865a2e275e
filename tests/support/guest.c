// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/guest.h"

#include <stdlib.h>
#include <sys/socket.h>

#define HALF_THE_PSNS 0x800000

struct errand {
	enum {
		POST,
		RECEIVE,
		POLL,
		POLL_IN_VAIN,
		RECONNECT
	} kind;
	uint32_t key;
	struct request request;
};

int post_atomic_write(struct endpoint *ep, uint32_t key, uint64_t address, uint64_t value)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(ep->qp);

	ibv_wr_start(qp);
	qp->wr_id = 0;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_atomic_write(qp, key, address, &value);
	return ibv_wr_complete(qp);
}

static void start_afresh(struct endpoint *ep)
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

static struct ibv_wc run_errand(struct endpoint *ep, const struct errand *errand)
{
	const struct request *request = &errand->request;

	ep->remote.buffer = 0;
	ep->remote.rkey = errand->key;
	switch (errand->kind) {
	case POST:
		if (request->opcode == IBV_WR_ATOMIC_WRITE)
			assert_ok(post_atomic_write(ep, errand->key, request->remote_offset,
						    request->swap));
		else
			assert_ok(post_request(ep, request));
		break;
	case RECEIVE:
		assert_ok(post_receive(ep, request));
		break;
	case POLL:
		return next_wc(ep->cq);
	case POLL_IN_VAIN:
		expect_no_wc(ep->cq);
		break;
	case RECONNECT:
		start_afresh(ep);
		break;
	}
	return (struct ibv_wc){ 0 };
}

static void serve(struct peer *host, uint8_t *buffer, const struct endpoint_options *options)
{
	struct endpoint *ep =
		endpoint_open(OPTIONS(.type = options->type, .send_ops = options->send_ops));
	struct errand errand;

	ep->buffer = buffer;
	ep->mr = own(ibv_reg_mr(ep->pd, buffer, GUEST_BUFFER_SIZE, ACCESS_ALL));
	ep->local.buffer = (uintptr_t)buffer;
	ep->local.rkey = ep->mr->rkey;
	endpoint_meet(ep, host);
	endpoint_connect(ep);
	while (recv(host->socket, &errand, sizeof(errand), 0) == sizeof(errand)) {
		struct ibv_wc wc = run_errand(ep, &errand);

		peer_send(host, &wc, sizeof(wc));
	}
	_Exit(EXIT_SUCCESS);
}

struct guest *guest_start(const struct endpoint_options *options)
{
	struct guest *guest = own_zeroed(sizeof(*guest));
	pid_t host = getpid(); /* which may be a child itself */
	struct peer *peer;

	guest->buffer = buffer_alloc(BUFFER_FILE, GUEST_BUFFER_SIZE);
	peer = peer_fork();
	if (getpid() != host)
		serve(peer, guest->buffer, options ?: OPTIONS(0));
	guest->host = endpoint_to(peer, options);
	return guest;
}

static struct ibv_wc order(struct guest *guest, struct errand errand)
{
	struct ibv_wc wc;

	peer_send(guest->host->peer, &errand, sizeof(errand));
	if (errand.kind == RECONNECT)
		start_afresh(guest->host);
	peer_receive(guest->host->peer, &wc, sizeof(wc));
	return wc;
}

void guest_reconnect(struct guest *guest)
{
	order(guest, (struct errand){ .kind = RECONNECT });
}

void guest_post_request(struct guest *guest, uint32_t key, const struct request *request)
{
	order(guest, (struct errand){ POST, key, *request });
}

void guest_post_recv(struct guest *guest, uint32_t length)
{
	order(guest, (struct errand){ .kind = RECEIVE, .request.length = length });
}

struct ibv_wc guest_next_wc(struct guest *guest)
{
	return order(guest, (struct errand){ .kind = POLL });
}

void guest_expect_no_wc(struct guest *guest)
{
	order(guest, (struct errand){ .kind = POLL_IN_VAIN });
}

enum ibv_wc_status visit(struct guest *guest, enum ibv_wr_opcode opcode, uint32_t key,
			 uint64_t address, uint32_t length)
{
	enum ibv_wc_status status;

	guest_post(guest, key, opcode, .remote_offset = address, .length = length,
		   .compare_add = 1);
	status = guest_next_wc(guest).status;
	if (status != IBV_WC_SUCCESS)
		guest_reconnect(guest);
	return status;
}

void host_expect_at(struct site site, struct guest *guest, enum ibv_wc_status status)
{
	expect_wc_at(site, guest->host->cq, 0, status);
	if (status != IBV_WC_SUCCESS)
		guest_reconnect(guest);
}
