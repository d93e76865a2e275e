// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/window.h"

#include "tests/support/client.h"

const struct window_type window_types[] = {
	{ "type_1", IBV_MW_TYPE_1 },
	{ "type_2", IBV_MW_TYPE_2 },
};

int destroy_mw(void *mw)
{
	return ibv_dealloc_mw(mw);
}

int post_bind(struct endpoint *ep, struct ibv_mw *mw, struct ibv_mw_bind_info view)
{
	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED, .bind_info = view };
	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_BIND_MW,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_mw = { mw, ibv_inc_rkey(mw->rkey), view },
	};
	int error;

	if (mw->type == IBV_MW_TYPE_1)
		return ibv_bind_mw(ep->qp, mw, &bind);
	error = ibv_post_send(ep->qp, &wr, &bad);
	if (!error)
		mw->rkey = wr.bind_mw.rkey;
	return error;
}

void bind_window(struct endpoint *ep, struct ibv_mw *mw, struct ibv_mw_bind_info view)
{
	assert_ok(post_bind(ep, mw, view));
	assert_int_equal(expect_wc(ep->cq, 0, IBV_WC_SUCCESS).opcode, IBV_WC_BIND_MW);
}

void unbind_window(struct endpoint *ep, struct ibv_mw *mw)
{
	if (mw->type == IBV_MW_TYPE_1)
		bind_window(ep, mw, VIEW(NULL, 0, 0, 0));
	else
		assert_int_equal(complete(ep, IBV_WR_LOCAL_INV, INVALIDATING(mw->rkey)).opcode,
				 IBV_WC_LOCAL_INV);
}
