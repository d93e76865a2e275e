// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/post.h"

#include <endian.h>
#include <string.h>

#include "tests/support/wait.h"

struct ibv_sge sge_at(const struct endpoint *ep, size_t offset, uint32_t length)
{
	return (struct ibv_sge){
		.addr = (uintptr_t)ep->buffer + offset,
		.length = length,
		.lkey = ep->mr->lkey,
	};
}

static int list_sges(const struct endpoint *ep, const struct request *request, struct ibv_sge *one,
		     struct ibv_sge **list)
{
	*list = request->sges ?: one;
	if (request->sges || !request->length)
		return request->sge_count;
	*one = sge_at(ep, request->offset, request->length);
	return 1;
}

static void set_target(const struct endpoint *ep, const struct request *request,
		       struct ibv_send_wr *wr)
{
	uint64_t address = ep->remote.buffer + request->remote_offset;

	if (ep->qp->qp_type == IBV_QPT_UD) {
		wr->wr.ud.ah = ep->ah;
		wr->wr.ud.remote_qpn = ep->remote.qpn;
		wr->wr.ud.remote_qkey = request->qkey ?: DEFAULT_QKEY;
	} else if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
		   wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr->wr.atomic.remote_addr = address;
		wr->wr.atomic.rkey = ep->remote.rkey;
		wr->wr.atomic.compare_add = request->compare_add;
		wr->wr.atomic.swap = request->swap;
	} else {
		wr->wr.rdma.remote_addr = address;
		wr->wr.rdma.rkey = ep->remote.rkey;
	}
}

struct ibv_send_wr build_send_wr(const struct endpoint *ep, const struct request *request,
				 struct ibv_sge *sge)
{
	struct ibv_send_wr wr = {
		.wr_id = request->id,
		.opcode = request->opcode,
		.send_flags = request->flags | (request->unsignalled ? 0 : IBV_SEND_SIGNALED),
		.imm_data = htobe32(request->immediate),
	};

	wr.num_sge = list_sges(ep, request, sge, &wr.sg_list);
	set_target(ep, request, &wr);
	return wr;
}

int post_request(struct endpoint *ep, const struct request *request)
{
	struct ibv_sge sge;
	struct ibv_send_wr wr = build_send_wr(ep, request, &sge), *bad = NULL;
	int error = ibv_post_send(ep->qp, &wr, &bad);

	if (error)
		assert_ptr_equal(bad, &wr);
	return error;
}

int post_receive(struct endpoint *ep, const struct request *request)
{
	struct ibv_recv_wr wr = { .wr_id = request->id }, *bad = NULL;
	struct ibv_sge sge;
	int error;

	wr.num_sge = list_sges(ep, request, &sge, &wr.sg_list);
	error = ep->qp->srq ? ibv_post_srq_recv(ep->qp->srq, &wr, &bad) :
			      ibv_post_recv(ep->qp, &wr, &bad);
	if (error)
		assert_ptr_equal(bad, &wr);
	return error;
}

struct ibv_wc complete_at(struct site site, struct endpoint *ep, const struct request *request)
{
	int error = post_request(ep, request);

	if (error)
		fail_at(site, "cannot post: %s", strerror(error));
	return expect_wc_at(site, ep->cq, request->id, IBV_WC_SUCCESS);
}

void post_recvs(struct endpoint *ep, unsigned int count, uint32_t length)
{
	for (size_t i = 0; i < count; i++)
		post_recv(ep, .id = i, .offset = i * length, .length = length);
}
