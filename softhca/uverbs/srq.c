// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Commands on shared receive queues. */
#include <errno.h>

#include "softhca/device/qp.h"
#include "softhca/uverbs/command.h"
#include "softhca/uverbs/context.h"
#include "softhca/uverbs/host_ring.h"

/* The bits of enum ibv_srq_attr_mask. */
#define SRQ_LIMIT (1u << 1)

int uverbs_create_srq(struct command *command)
{
	const struct ib_uverbs_create_srq *request = command->request;
	struct ib_uverbs_create_srq_resp *response = command->response;
	struct arbel_create_srq_resp *driver_response = command->driver_response;
	struct object *pd = command_object(command, OBJECT_PD, request->pd_handle);
	const struct arbel_create_srq *driver = command->driver_request;
	const struct ring_name name = { driver->lkey, request->pd_handle, NULL,
					&(struct record_name){ driver->db_page,
							       driver->db_index } };
	struct ring given;
	struct srq *srq;
	int error;

	if (!pd || !request->max_wr || request->max_wr >= MAX_WRS || request->max_sge > MAX_SGES)
		return EINVAL;
	error = host_ring_find(command->context, &name, &given) ?:
			srq_create(command->context, pd, request->max_wr, request->max_sge, &given,
				   &srq);
	if (error)
		return error;
	srq->object.user_handle = request->user_handle;
	response->srq_handle = srq->object.index;
	response->max_wr = srq->shared->queue.depth - 1;
	response->max_sge = srq->shared->sges;
	response->srqn = driver_response->srqn = srq->shared->events.number;
	driver_response->ring = ring_describe(&srq->ring, srq);
	return 0;
}

int uverbs_query_srq(struct command *command)
{
	const struct ib_uverbs_query_srq *request = command->request;
	struct ib_uverbs_query_srq_resp *response = command->response;
	const struct srq *srq = command_object(command, OBJECT_SRQ, request->srq_handle);

	if (!srq)
		return EINVAL;
	response->max_wr = srq->shared->queue.depth - 1;
	response->max_sge = srq->shared->sges;
	response->srq_limit = atomic_load(&srq->shared->limit);
	return 0;
}

/* The card cannot resize an SRQ. */
int uverbs_modify_srq(struct command *command)
{
	const struct ib_uverbs_modify_srq *request = command->request;
	struct srq *srq = command_object(command, OBJECT_SRQ, request->srq_handle);

	if (!srq || request->attr_mask & ~SRQ_LIMIT)
		return EINVAL;
	if (!request->attr_mask)
		return 0;
	if (request->srq_limit >= srq->shared->queue.depth)
		return EINVAL;
	atomic_store(&srq->shared->limit, request->srq_limit);
	return 0;
}

int uverbs_destroy_srq(struct command *command)
{
	const struct ib_uverbs_destroy_srq *request = command->request;
	struct ib_uverbs_destroy_srq_resp *response = command->response;

	return context_destroy_object(command->context, OBJECT_SRQ, request->srq_handle,
				      &response->events_reported);
}
