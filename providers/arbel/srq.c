// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "providers/arbel/srq.h"

#include <stdlib.h>

#include "providers/arbel/alloc.h"
#include "providers/arbel/recv.h"

static void free_srq(struct arbel_srq *srq)
{
	free(srq->order);
	free(srq->queue.wr_ids);
	free(srq);
}

static struct arbel_srq *alloc_srq(const struct ibv_srq_attr *attr)
{
	struct arbel_srq *srq = arbel_alloc_lines(sizeof(*srq));
	uint32_t depth;

	if (!srq)
		return NULL;
	srq->queue.geometry = arbel_srq_geometry(attr->max_wr, attr->max_sge);
	depth = srq->queue.geometry.depth;
	srq->queue.wr_ids = reallocarray(NULL, depth, sizeof(*srq->queue.wr_ids));
	srq->order = reallocarray(NULL, depth, sizeof(*srq->order));
	if (!srq->queue.wr_ids || !srq->order) {
		free_srq(srq);
		return NULL;
	}
	for (uint32_t slot = 0; slot < depth; slot++)
		srq->order[slot] = slot;
	return srq;
}

static int create_on_device(struct arbel_srq *srq, struct ibv_pd *pd,
			    struct ibv_srq_init_attr *attr)
{
	struct arbel_ring *ring = &srq->ring;
	struct {
		struct ibv_create_srq core;
		struct arbel_create_srq driver;
	} cmd = { .driver = {
			  .lkey = ring->own.mr.ibv_mr.lkey,
			  .db_index = ring->record_index[ARBEL_GROUP_HIGH],
			  .db_page = arbel_record_page_address(ring->record[ARBEL_GROUP_HIGH]),
		  } };
	struct {
		struct ib_uverbs_create_srq_resp core;
		struct arbel_create_srq_resp driver;
	} resp = {};
	int error = ibv_cmd_create_srq(pd, &srq->ibv, attr, &cmd.core, sizeof(cmd), &resp.core,
				       sizeof(resp));

	if (error)
		return error;
	srq->srqn = resp.driver.srqn;
	arbel_queue_set_limits(&srq->queue, attr->attr.max_wr, attr->attr.max_sge,
			       arbel_ring_is_own(ring));
	if (arbel_ring_is_own(ring))
		arbel_format_recv_queue(&srq->queue, ring->buffer, true);
	arbel_ring_attach(ring, ARBEL_RING_SRQ, srq->srqn, &resp.driver.ring);
	return 0;
}

struct ibv_srq *arbel_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct arbel_context *context = to_arbel_context(pd->context);
	struct arbel_srq *srq;
	int error;

	if (attr->attr.max_wr >= ARBEL_MAX_WRS || attr->attr.max_sge > ARBEL_MAX_SGES)
		return null_with_errno(EINVAL);
	srq = alloc_srq(&attr->attr);
	if (!srq)
		return null_with_errno(ENOMEM);
	error = arbel_ring_prepare(&srq->ring, context, pd, ARBEL_RING_SRQ,
				   arbel_queue_end(&srq->queue.geometry));
	if (error)
		goto err_free;
	error = create_on_device(srq, pd, attr);
	if (error)
		goto err_release_ring;
	error = arbel_remember(context, ARBEL_OBJECT_SRQ, srq->srqn, &srq->ibv);
	if (error)
		goto err_destroy;
	return &srq->ibv;

err_destroy:
	ibv_cmd_destroy_srq(&srq->ibv);
err_release_ring:
	arbel_ring_release(&srq->ring, context);
err_free:
	free_srq(srq);
	return null_with_errno(error);
}

int arbel_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int attr_mask)
{
	struct ibv_modify_srq cmd = {};

	return ibv_cmd_modify_srq(srq, attr, attr_mask, &cmd, sizeof(cmd));
}

int arbel_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	struct ibv_query_srq cmd = {};

	return ibv_cmd_query_srq(srq, attr, &cmd, sizeof(cmd));
}

int arbel_destroy_srq(struct ibv_srq *ibsrq)
{
	struct arbel_context *context = to_arbel_context(ibsrq->context);
	struct arbel_srq *srq = to_arbel_srq(ibsrq);
	int error;

	pthread_mutex_lock(&context->mutex);
	error = ibv_cmd_destroy_srq(ibsrq);
	if (!error)
		arbel_forget(context, ARBEL_OBJECT_SRQ, srq->srqn);
	pthread_mutex_unlock(&context->mutex);
	if (error)
		return error;

	arbel_ring_release(&srq->ring, context);
	free_srq(srq);
	return 0;
}
