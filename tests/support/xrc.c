// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/xrc.h"

#include <stdlib.h>

int destroy_xrcd(void *xrcd)
{
	return ibv_close_xrcd(xrcd);
}

int domain_file(void)
{
	return own_fd(open(getenv("TMPDIR") ?: "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
}

struct ibv_xrcd *try_domain(struct ibv_context *context, int fd, int flags)
{
	struct ibv_xrcd_init_attr attr = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd,
					   flags };

	return ibv_open_xrcd(context, &attr);
}

struct ibv_qp *try_target(struct ibv_xrcd *xrcd)
{
	struct ibv_qp_init_attr_ex attr = { .qp_type = IBV_QPT_XRC_RECV,
					    .comp_mask = IBV_QP_INIT_ATTR_XRCD,
					    .xrcd = xrcd };

	return ibv_create_qp_ex(xrcd->context, &attr);
}

struct ibv_qp *try_opening(struct ibv_xrcd *xrcd, uint32_t qpn)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = qpn,
		.xrcd = xrcd,
		.qp_type = IBV_QPT_XRC_RECV,
	};

	return ibv_open_qp(xrcd->context, &attr);
}

struct inbox *inbox_create(struct endpoint *ep, struct ibv_xrcd *xrcd)
{
	struct inbox *inbox = own_zeroed(sizeof(*inbox));
	struct ibv_srq_init_attr_ex attr = {
		.attr = { .max_wr = DEFAULT_DEPTH, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = ep->pd,
		.xrcd = xrcd,
		.cq = ep->cq,
	};

	*inbox = (struct inbox){ ep,
				 xrcd,
				 own(ibv_create_srq_ex(ep->context, &attr)),
				 { .rkey = ep->mr->rkey, .buffer = (uintptr_t)ep->buffer } };
	assert_ok(ibv_get_srq_num(inbox->srq, &inbox->address.srq_num));
	return inbox;
}

struct inbox *inbox_open(int domain_fd, size_t size)
{
	struct endpoint *ep = endpoint_open(OPTIONS(.size = size));

	return inbox_create(ep, open_domain(ep->context, domain_fd));
}

void inbox_post(struct inbox *inbox, uint64_t id, size_t offset, uint32_t length)
{
	struct ibv_sge sge = sge_at(inbox->ep, offset, length);
	struct ibv_recv_wr *bad, wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	assert_ok(ibv_post_srq_recv(inbox->srq, &wr, &bad));
}

struct endpoint *sender_open(size_t size)
{
	struct endpoint *ep = endpoint_open(OPTIONS(.size = size));
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_XRC_SEND,
		.send_cq = ep->cq,
		.cap = { .max_send_wr = DEFAULT_DEPTH,
			 .max_send_sge = DEFAULT_SGES,
			 .max_inline_data = DEFAULT_INLINE },
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = ep->pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE,
	};

	assert_ok(release(ep->qp));
	ep->qp = own(ibv_create_qp_ex(ep->context, &attr));
	ep->cap = attr.cap;
	return ep;
}

void xrc_connect(struct ibv_qp *qp, uint32_t peer_qpn)
{
	const int for_targets = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	bool is_target = qp->qp_type == IBV_QPT_XRC_RECV;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RESET,
		.port_num = PORT,
		.qp_access_flags = ACCESS_REMOTE,
		.ah_attr = own_port(qp->context),
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer_qpn,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 12,
		.timeout = 8,
		.retry_cnt = 2,
		.rnr_retry = 7,
	};

	assert_ok(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	while (++attr.qp_state <= (is_target ? IBV_QPS_RTR : IBV_QPS_RTS)) {
		int mask = required_attributes(IBV_QPT_RC, attr.qp_state);

		assert_ok(ibv_modify_qp(qp, &attr,
					IBV_QP_STATE | (is_target ? mask : mask & ~for_targets)));
	}
}

struct ibv_qp *xrc_link(struct endpoint *sender, struct ibv_xrcd *xrcd)
{
	struct ibv_qp *target = own(try_target(xrcd));

	xrc_connect(target, sender->qp->qp_num);
	xrc_connect(sender->qp, target->qp_num);
	return target;
}

void xrc_post_request(struct endpoint *sender, struct inbox_address to,
		      const struct request *request)
{
	struct ibv_send_wr *bad, wr;
	struct ibv_sge sge;

	sender->remote = (struct address){ .rkey = to.rkey, .buffer = to.buffer };
	wr = build_send_wr(sender, request, &sge);
	wr.qp_type.xrc.remote_srqn = to.srq_num;
	assert_ok(ibv_post_send(sender->qp, &wr, &bad));
}
