/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "providers/arbel/mw.h"

#include <stdlib.h>

#include "providers/arbel/pd.h"
#include "providers/arbel/wqe.h"

struct ibv_mw *arbel_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ib_uverbs_alloc_mw_resp resp = {};
	struct ibv_alloc_mw cmd = {};
	struct ibv_mw *mw;
	int error;

	if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		return null_with_errno(EINVAL);
	mw = calloc(1, sizeof(*mw));
	if (!mw)
		return NULL;
	error = ibv_cmd_alloc_mw(pd, type, mw, &cmd, sizeof(cmd), &resp, sizeof(resp));
	if (error) {
		free(mw);
		return null_with_errno(error);
	}
	arbel_pd_get(pd);
	return mw;
}

int arbel_dealloc_mw(struct ibv_mw *mw)
{
	int error = ibv_cmd_dealloc_mw(mw);

	if (!error) {
		arbel_pd_put(mw->pd);
		free(mw);
	}
	return error;
}

int arbel_bind_mw(struct ibv_qp *ibqp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct arbel_qp *qp = to_arbel_qp(ibqp);
	uint32_t rkey = ibv_inc_rkey(mw->rkey);
	struct arbel_wqe_builder builder;
	int error;

	if (arbel_is_inherited(qp->ring.owner))
		return arbel_refuse_inherited(ibqp->context, "ibv_bind_mw");
	biased_lock(&qp->sq.lock);
	error = arbel_check_send(qp, qp->sq.head, IBV_WR_BIND_MW, bind->send_flags);
	if (!error) {
		builder = arbel_wqe_begin(qp, qp->sq.head, IBV_WR_BIND_MW, bind->send_flags,
					  bind->wr_id, 0);
		error = arbel_wqe_set_bind(&builder, qp, mw, IBV_MW_TYPE_1, rkey, &bind->bind_info);
	}
	if (!error)
		mw->rkey = rkey;
	arbel_send_and_unlock(qp, qp->sq.head + !error);
	return with_errno(error);
}
