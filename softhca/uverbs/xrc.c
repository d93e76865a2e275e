/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Commands on XRC domains and targets. */
#include <errno.h>

#include "softhca/uverbs/command.h"
#include "softhca/uverbs/context.h"
#include "softhca/verbs/qp.h"

int uverbs_open_xrcd(struct command *command)
{
	const struct ib_uverbs_open_xrcd *request = command->request;
	struct xrcd *xrcd;
	int error = xrcd_open(command->context, (int)request->fd, (int)request->oflags, &xrcd);

	if (!error)
		((struct ib_uverbs_open_xrcd_resp *)command->response)->xrcd_handle =
			xrcd->object.index;
	return error;
}

int uverbs_close_xrcd(struct command *command)
{
	const struct ib_uverbs_close_xrcd *request = command->request;

	return context_destroy_object(command->context, OBJECT_XRCD, request->xrcd_handle, NULL);
}

int command_hold_target(struct command *command, uint32_t xrcd_handle, uint32_t number,
			uint64_t user_handle)
{
	struct ib_uverbs_create_qp_resp *response = command->response;
	struct xrcd *xrcd = command_object(command, OBJECT_XRCD, xrcd_handle);
	struct qp *qp;
	int error;

	/* For a bad XRCD handle Linux gives ENOENT, except that OPEN_QP gives EINVAL. */
	if (!xrcd)
		return number ? EINVAL : ENOENT;
	error = qp_hold_target(xrcd, number, &qp);
	if (error)
		return error;
	qp->object.user_handle = user_handle;
	response->qp_handle = qp->object.index;
	response->qpn = qp->target.number;
	((struct arbel_create_qp_resp *)command->driver_response)->event_number =
		qp->shared->number;
	return 0;
}

int uverbs_open_qp(struct command *command)
{
	const struct ib_uverbs_open_qp *request = command->request;

	if (request->qp_type != IBV_QPT_XRC_RECV || !request->qpn)
		return EINVAL;
	return command_hold_target(command, request->pd_handle, request->qpn, request->user_handle);
}
