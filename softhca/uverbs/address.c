// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Commands on address handles and multicast groups. */
#include <errno.h>
#include <string.h>

#include "softhca/config.h"
#include "softhca/device/path.h"
#include "softhca/device/qp.h"
#include "softhca/fabric/multicast.h"
#include "softhca/profile.h"
#include "softhca/uverbs/command.h"
#include "softhca/uverbs/context.h"
#include "softhca/wire/wire.h"

#define PERMISSIVE_LID 0xffff

/* The address itself travels in each WQE, so the handle only pins its domain. */
int uverbs_create_ah(struct command *command)
{
	const struct ib_uverbs_create_ah *request = command->request;
	struct object *pd = command_object(command, OBJECT_PD, request->pd_handle);
	struct ib_uverbs_qp_dest path = { .dlid = request->attr.dlid,
					  .sl = request->attr.sl,
					  .is_global = request->attr.is_global,
					  .port_num = request->attr.port_num,
					  .sgid_index = request->attr.grh.sgid_index };
	struct ah *ah;
	int error;

	if (profile_is_card())
		return EOPNOTSUPP;
	memcpy(path.dgid, request->attr.grh.dgid, sizeof(path.dgid));
	error = pd ? path_check(command->context->device, &path) : ENOENT;
	if (error)
		return error;
	ah = object_create(OBJECT_AH, sizeof(*ah), command->context);
	if (!ah)
		return ENOMEM;
	ah->pd = pd;
	pd->users++;
	((struct ib_uverbs_create_ah_resp *)command->response)->ah_handle = ah->object.index;
	return 0;
}

int uverbs_destroy_ah(struct command *command)
{
	const struct ib_uverbs_destroy_ah *request = command->request;

	return context_destroy_object(command->context, OBJECT_AH, request->ah_handle, NULL);
}

int uverbs_attach_mcast(struct command *command)
{
	const struct ib_uverbs_attach_mcast *request = command->request;
	struct qp *qp = command_object(command, OBJECT_QP, request->qp_handle);
	int error;

	if (!qp)
		return ENOENT;
	if (qp->shared->type != TRANSPORT_UD || !gid_is_multicast(request->gid))
		return EINVAL;
	if (config_get()->link == LINK_IB &&
	    (request->mlid < MULTICAST_FIRST_LID || request->mlid == PERMISSIVE_LID))
		return EINVAL;
	error = multicast_attach(request->gid, qp->shared->number);
	if (!error) {
		error = wire_follow_group(request->gid);
		if (error)
			multicast_detach(request->gid, qp->shared->number);
	}
	qp->multicast_groups += !error;
	return error == EEXIST ? 0 : error;
}

int uverbs_detach_mcast(struct command *command)
{
	const struct ib_uverbs_detach_mcast *request = command->request;
	struct qp *qp = command_object(command, OBJECT_QP, request->qp_handle);

	if (!qp)
		return ENOENT;
	if (!multicast_detach(request->gid, qp->shared->number))
		return EINVAL;
	wire_follow_group(request->gid);
	qp->multicast_groups--;
	return 0;
}
