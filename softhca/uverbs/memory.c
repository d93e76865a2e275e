// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Commands on protection domains and memory regions. */
#include <errno.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <unistd.h>

#include "softhca/device/request.h"
#include "softhca/memory/region.h"
#include "softhca/uverbs/command.h"
#include "softhca/uverbs/context.h"

#define GRANTED_ACCESS (ACCESS_LOCAL_WRITE | ACCESS_REMOTE)
/* Hints, and a right that nothing here can use. */
#define IGNORED_ACCESS \
	(IB_UVERBS_ACCESS_MW_BIND | IB_UVERBS_ACCESS_HUGETLB | IB_UVERBS_ACCESS_OPTIONAL_RANGE)
#define UNSUPPORTED_ACCESS (IB_UVERBS_ACCESS_ZERO_BASED | IB_UVERBS_ACCESS_ON_DEMAND)

int uverbs_alloc_pd(struct command *command)
{
	struct object *pd = object_create(OBJECT_PD, sizeof(*pd), command->context);

	if (!pd)
		return ENOMEM;
	((struct ib_uverbs_alloc_pd_resp *)command->response)->pd_handle = pd->index;
	((struct arbel_alloc_pd_resp *)command->driver_response)->pdn = pd->index;
	return 0;
}

int uverbs_dealloc_pd(struct command *command)
{
	const struct ib_uverbs_dealloc_pd *request = command->request;

	return context_destroy_object(command->context, OBJECT_PD, request->pd_handle, NULL);
}

int uverbs_reg_mr(struct command *command)
{
	const struct ib_uverbs_reg_mr *request = command->request;
	struct ib_uverbs_reg_mr_resp *response = command->response;
	struct object *pd = command_object(command, OBJECT_PD, request->pd_handle);
	const struct region_attributes attributes = { .address = request->start,
						      .length = request->length,
						      .iova = request->hca_va,
						      .access = request->access_flags &
								GRANTED_ACCESS,
						      .sync = NO_INDEX };
	struct mr *mr;
	int error;

	if (!pd || !request->length || (request->start - request->hca_va) % getpagesize() ||
	    request->access_flags & ~(GRANTED_ACCESS | IGNORED_ACCESS | UNSUPPORTED_ACCESS))
		return EINVAL;
	if (request->access_flags & UNSUPPORTED_ACCESS)
		return EOPNOTSUPP;
	error = mr_create(command->context, pd, &attributes, &mr);
	if (error)
		return error;
	response->mr_handle = mr->object.index;
	response->lkey = response->rkey = mr->key;
	return 0;
}

int uverbs_dereg_mr(struct command *command)
{
	const struct ib_uverbs_dereg_mr *request = command->request;

	return context_destroy_object(command->context, OBJECT_MR, request->mr_handle, NULL);
}
