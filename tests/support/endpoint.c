// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/endpoint.h"

#include <string.h>

#include "tests/support/device.h"
#include "tests/support/host.h"
#include "tests/support/own.h"

#define PSN_MASK 0xffffff
#define RETRY_FOREVER 7

#define PORT_ATTRIBUTES (IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define PATH_ATTRIBUTES (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)

/* From ibv_modify_qp(3). */
static const int required[IBV_QPT_UD + 1][IBV_QPS_RTS + 1] = {
	[IBV_QPT_RC] = {
		[IBV_QPS_INIT] = PORT_ATTRIBUTES | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = PATH_ATTRIBUTES | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT,
	},
	[IBV_QPT_UC] = {
		[IBV_QPS_INIT] = PORT_ATTRIBUTES | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = PATH_ATTRIBUTES,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	},
	[IBV_QPT_UD] = {
		[IBV_QPS_INIT] = PORT_ATTRIBUTES | IBV_QP_QKEY,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	},
};

int required_attributes(enum ibv_qp_type type, enum ibv_qp_state state)
{
	return required[type][state];
}

static struct ibv_cq *create_cq(struct endpoint *ep, const struct endpoint_options *options)
{
	int cqe = options->cqe ?: (int)(ep->cap.max_send_wr + ep->cap.max_recv_wr);
	struct ibv_comp_channel *channel = NULL;

	if (options->channel)
		channel = own(ibv_create_comp_channel(ep->context));
	return own(ibv_create_cq(ep->context, cqe, ep, channel, 0));
}

static void create_queues(struct endpoint *ep, const struct endpoint_options *options)
{
	struct ibv_qp_init_attr_ex init = {
		.qp_context = ep,
		.qp_type = options->type ?: IBV_QPT_RC,
		.srq = options->srq,
		.sq_sig_all = options->signal_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = ep->pd,
		.send_ops_flags = options->send_ops,
	};

	if (options->send_ops)
		init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	init.cap = ep->cap = (struct ibv_qp_cap){
		.max_send_wr = options->cap.max_send_wr ?: DEFAULT_DEPTH,
		.max_recv_wr = options->cap.max_recv_wr ?: DEFAULT_DEPTH,
		.max_send_sge = options->cap.max_send_sge ?: DEFAULT_SGES,
		.max_recv_sge = options->cap.max_recv_sge ?: DEFAULT_SGES,
		.max_inline_data = options->cap.max_inline_data ?: DEFAULT_INLINE,
	};
	init.send_cq = ep->cq = options->cq ?: create_cq(ep, options);
	init.recv_cq = ep->recv_cq = options->recv_cq ?: ep->cq;
	ep->qp = own(ibv_create_qp_ex(ep->context, &init));
	ep->cap = init.cap;
}

static struct ibv_qp_attr default_attr(const struct endpoint_options *options, uint32_t psn)
{
	return (struct ibv_qp_attr){
		.port_num = PORT,
		.qp_access_flags = ACCESS_REMOTE,
		.qkey = DEFAULT_QKEY,
		.path_mtu = IBV_MTU_1024,
		.sq_psn = psn,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 12, /* 0.64 ms */
		.timeout = 14, /* 67 ms */
		.retry_cnt = 7,
		.rnr_retry = RETRY_FOREVER,
		.ah_attr = {
			.port_num = PORT,
			.is_global = options->by_gid,
			.grh = { .sgid_index = options->gid_index, .hop_limit = 1 },
		},
	};
}

/* A LID means nothing on another host. */
static struct endpoint_options settle(const struct endpoint_options *given)
{
	struct endpoint_options options = given ? *given : (struct endpoint_options){ 0 };

	if (between_hosts() && !options.by_gid) {
		options.by_gid = true;
		options.gid_index = host_gid_index();
	}
	return options;
}

struct endpoint *endpoint_open(const struct endpoint_options *given)
{
	const struct endpoint_options settled = settle(given), *options = &settled;
	struct endpoint *ep = own_zeroed(sizeof(*ep));

	ep->pd = options->pd ?: open_pd();
	ep->context = ep->pd->context;
	ep->size = options->size ?: DEFAULT_BUFFER_SIZE;
	ep->buffer = memset(buffer_alloc(options->kind, ep->size), BLANK, ep->size);
	ep->mr = own(ibv_reg_mr(ep->pd, ep->buffer, ep->size, ACCESS_ALL));
	create_queues(ep, options);
	ep->local = (struct address){
		.gid = port_gid(ep->context, options->gid_index),
		.lid = port_attr(ep->context).lid,
		.qpn = ep->qp->qp_num,
		.psn = (ep->qp->qp_num * 0x9e3779) & PSN_MASK,
		.rkey = ep->mr->rkey,
		.buffer = (uintptr_t)ep->buffer,
	};
	ep->attr = default_attr(options, ep->local.psn);
	return ep;
}

void endpoint_aim(struct endpoint *ep, const struct address *remote)
{
	ep->remote = *remote;
	ep->attr.dest_qp_num = remote->qpn;
	ep->attr.rq_psn = remote->psn;
	ep->attr.ah_attr.dlid = remote->lid;
	if (ep->attr.ah_attr.is_global)
		ep->attr.ah_attr.grh.dgid = remote->gid;
}

void endpoint_meet(struct endpoint *ep, struct peer *peer)
{
	struct address remote;

	peer_send(peer, &ep->local, sizeof(ep->local));
	peer_receive(peer, &remote, sizeof(remote));
	endpoint_aim(ep, &remote);
	ep->peer = peer;
}

int endpoint_modify(struct endpoint *ep, enum ibv_qp_state state, int mask)
{
	ep->attr.qp_state = state;
	return ibv_modify_qp(ep->qp, &ep->attr, IBV_QP_STATE | mask);
}

void endpoint_advance(struct endpoint *ep, enum ibv_qp_state state)
{
	assert_in_range(state, ep->qp->state, IBV_QPS_RTS);
	for (enum ibv_qp_state next = ep->qp->state + 1; next <= state; next++)
		assert_ok(endpoint_modify(ep, next, required_attributes(ep->qp->qp_type, next)));
}

void endpoint_connect(struct endpoint *ep)
{
	endpoint_advance(ep, IBV_QPS_RTS);
	if (ep->qp->qp_type == IBV_QPT_UD)
		ep->ah = own(ibv_create_ah(ep->pd, &ep->attr.ah_attr));
	if (ep->peer)
		peer_sync(ep->peer);
}

static struct endpoint *open_and_meet(struct peer *peer, const struct endpoint_options *options)
{
	struct endpoint *ep = endpoint_open(options);

	endpoint_meet(ep, peer);
	return ep;
}

struct endpoint *endpoint_fork(const struct endpoint_options *options)
{
	return open_and_meet(peer_fork(), options);
}

struct endpoint *endpoint_to(struct peer *peer, const struct endpoint_options *options)
{
	struct endpoint *ep = open_and_meet(peer, options);

	endpoint_connect(ep);
	return ep;
}

struct endpoint *endpoint_pair(const struct endpoint_options *options)
{
	return endpoint_to(peer_fork(), options);
}

void endpoint_loopback(const struct endpoint_options *options, struct endpoint **a,
		       struct endpoint **b)
{
	*a = endpoint_open(options);
	*b = endpoint_open(options);
	endpoint_aim(*a, &(*b)->local);
	endpoint_aim(*b, &(*a)->local);
	endpoint_connect(*a);
	endpoint_connect(*b);
}
