/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "providers/arbel/xrc.h"

#include <stdlib.h>

#include "providers/arbel/qp.h"

struct target_resp {
	struct ib_uverbs_create_qp_resp core;
	struct arbel_create_qp_resp driver;
};

struct ibv_xrcd *arbel_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	struct verbs_xrcd *xrcd = calloc(1, sizeof(*xrcd));
	struct ib_uverbs_open_xrcd_resp resp = {};
	struct ibv_open_xrcd cmd = {};
	int error;

	if (!xrcd)
		return NULL;
	error = ibv_cmd_open_xrcd(context, xrcd, sizeof(*xrcd), attr, &cmd, sizeof(cmd), &resp,
				  sizeof(resp));
	if (error) {
		free(xrcd);
		return null_with_errno(error);
	}
	return &xrcd->xrcd;
}

int arbel_close_xrcd(struct ibv_xrcd *ibxrcd)
{
	struct verbs_xrcd *xrcd = container_of(ibxrcd, struct verbs_xrcd, xrcd);
	int error = ibv_cmd_close_xrcd(xrcd);

	if (!error)
		free(xrcd);
	return error;
}

/* `error` is the command's. */
static struct ibv_qp *finish(struct arbel_qp *qp, const struct target_resp *resp, int error)
{
	struct ibv_qp *ibqp = &qp->verbs.qp;

	if (!error) {
		qp->ring.owner = to_arbel_context(ibqp->context)->owner;
		qp->event_number = resp->driver.event_number;
		error = arbel_store_object(to_arbel_context(ibqp->context), ARBEL_OBJECT_QP,
					   qp->event_number, ibqp);
		if (error)
			ibv_cmd_destroy_qp(ibqp);
	}
	if (error) {
		free(qp);
		return null_with_errno(error);
	}
	return ibqp;
}

struct ibv_qp *arbel_create_target(struct ibv_context *context,
				   struct ibv_qp_init_attr_ex *user_attr)
{
	struct ibv_qp_init_attr_ex attr = { .qp_context = user_attr->qp_context,
					    .qp_type = IBV_QPT_XRC_RECV,
					    .comp_mask = IBV_QP_INIT_ATTR_XRCD };
	struct ibv_create_qp cmd = {};
	struct target_resp resp = {};
	struct arbel_qp *qp;

	if (!(user_attr->comp_mask & IBV_QP_INIT_ATTR_XRCD) || !user_attr->xrcd ||
	    user_attr->xrcd->context != context)
		return null_with_errno(EINVAL);
	attr.xrcd = user_attr->xrcd;
	qp = arbel_alloc_lines(sizeof(*qp));
	if (!qp)
		return NULL;
	user_attr->cap = attr.cap;
	return finish(qp, &resp,
		      ibv_cmd_create_qp_ex(context, &qp->verbs, &attr, &cmd, sizeof(cmd),
					   &resp.core, sizeof(resp)));
}

struct ibv_qp *arbel_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	struct ibv_open_qp cmd = {};
	struct target_resp resp = {};
	struct arbel_qp *qp;

	if (attr->comp_mask & IBV_QP_OPEN_ATTR_XRCD &&
	    (!attr->xrcd || attr->xrcd->context != context))
		return null_with_errno(EINVAL);
	qp = arbel_alloc_lines(sizeof(*qp));
	if (!qp)
		return NULL;
	return finish(qp, &resp,
		      ibv_cmd_open_qp(context, &qp->verbs, sizeof(qp->verbs), attr, &cmd,
				      sizeof(cmd), &resp.core, sizeof(resp)));
}
