// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "providers/arbel/comp-cntr.h"

#include <stdlib.h>

#include "providers/arbel/dv.h"
#include "providers/arbel/sync.h"

#ifdef VERBS_HAS_COMP_CNTRS

#define SAME_BIT(theirs, ours) (IBV_QP_ATTACH_COMP_CNTR_OP_##theirs == BIT(ARBEL_COUNT_##ours))

static_assert(SAME_BIT(SEND, SEND) && SAME_BIT(RECV, RECEIVE) && SAME_BIT(RDMA_READ, READ) &&
		      SAME_BIT(REMOTE_RDMA_READ, REMOTE_READ) && SAME_BIT(RDMA_WRITE, WRITE) &&
		      SAME_BIT(REMOTE_RDMA_WRITE, REMOTE_WRITE),
	      "op_mask goes to the device as it is");

struct arbel_comp_cntr {
	struct ibv_comp_cntr ibv;
	struct arbeldv_sync *successes; /* NULL once a destruction has got halfway */
	struct arbeldv_sync *errors;
	bool of_bytes;
};

static struct arbel_comp_cntr *to_counter(struct ibv_comp_cntr *counter)
{
	return container_of(counter, struct arbel_comp_cntr, ibv);
}

static int query_caps(struct ibv_context *context, struct ibv_comp_cntr_caps *caps, size_t size)
{
	const struct ibv_comp_cntr_caps result = {
		.max_value = UINT64_MAX,
		.max_counters = ARBEL_MAX_SYNCS / 2,
		.supported_qp_attach_ops = BIT(ARBEL_COUNT_KINDS) - 1,
	};

	return arbel_dv_copy_out(caps, size, &result, sizeof(result));
}

static struct ibv_comp_cntr *create(struct ibv_context *context,
				    struct ibv_comp_cntr_init_attr *attr)
{
	struct arbel_comp_cntr *counter;
	int error;

	if (attr->comp_mask || attr->flags ||
	    (attr->type != IBV_COMP_CNTR_TYPE_WRS && attr->type != IBV_COMP_CNTR_TYPE_BYTES))
		return null_with_errno(arbel_refuse(context, "ibv_create_comp_cntr", EINVAL,
						    "its type, a flag or comp_mask is unknown"));
	counter = calloc(1, sizeof(*counter));
	if (!counter)
		return NULL;
	error = arbel_create_keyless_sync(context, &counter->successes);
	if (error)
		goto err_free;
	error = arbel_create_keyless_sync(context, &counter->errors);
	if (error)
		goto err_destroy_successes;
	counter->ibv = (struct ibv_comp_cntr){ context, arbel_sync_handle(counter->successes) };
	counter->of_bytes = attr->type == IBV_COMP_CNTR_TYPE_BYTES;
	return &counter->ibv;

err_destroy_successes:
	arbel_destroy_sync(counter->successes);
err_free:
	free(counter);
	return null_with_errno(error);
}

/* An attached QP makes the first destruction fail. Only a stopped peer delays the second. */
static int destroy(struct ibv_comp_cntr *ibcounter)
{
	struct arbel_comp_cntr *counter = to_counter(ibcounter);
	int error = counter->successes ? arbel_destroy_sync(counter->successes) : 0;

	if (error)
		return error;
	counter->successes = NULL;
	error = arbel_destroy_sync(counter->errors);
	if (!error)
		free(counter);
	return error;
}

static int attach(struct ibv_qp *qp, struct ibv_comp_cntr *ibcounter,
		  struct ibv_qp_attach_comp_cntr_attr *attr)
{
	const struct arbel_comp_cntr *counter = to_counter(ibcounter);
	struct arbel_attach_counter request = { .qp_handle = qp->handle,
						.operations = attr->op_mask };

	if (attr->comp_mask || ibcounter->context != qp->context)
		return arbel_refuse(qp->context, "ibv_qp_attach_comp_cntr", EINVAL,
				    "comp_mask is not 0, or the counter is another context's");
	request.successes_handle = arbel_sync_handle(counter->successes);
	request.errors_handle = arbel_sync_handle(counter->errors);
	request.of_bytes = counter->of_bytes;
	return arbel_dv_command(qp->context, ARBEL_METHOD_ATTACH_COUNTER, &request, sizeof(request),
				NULL, 0);
}

/* EBUSY says only that the arms will be tested late. A caller that tried again would add twice. */
static int updated(int error)
{
	return error == EBUSY ? 0 : error;
}

static int set_successes(struct ibv_comp_cntr *counter, uint64_t value)
{
	return updated(arbeldv_sync_set(to_counter(counter)->successes, value));
}

static int set_errors(struct ibv_comp_cntr *counter, uint64_t value)
{
	return updated(arbeldv_sync_set(to_counter(counter)->errors, value));
}

static int add_successes(struct ibv_comp_cntr *counter, uint64_t amount)
{
	return updated(arbeldv_sync_add(to_counter(counter)->successes, amount, NULL));
}

static int add_errors(struct ibv_comp_cntr *counter, uint64_t amount)
{
	return updated(arbeldv_sync_add(to_counter(counter)->errors, amount, NULL));
}

static int read_successes(struct ibv_comp_cntr *counter, uint64_t *value)
{
	*value = arbeldv_sync_get(to_counter(counter)->successes);
	return arbel_check_owner(counter->context, "ibv_read_comp_cntr");
}

static int read_errors(struct ibv_comp_cntr *counter, uint64_t *value)
{
	*value = arbeldv_sync_get(to_counter(counter)->errors);
	return arbel_check_owner(counter->context, "ibv_read_err_comp_cntr");
}

const struct verbs_context_ops arbel_comp_cntr_ops = {
	.create_comp_cntr = create,
	.destroy_comp_cntr = destroy,
	.inc_comp_cntr = add_successes,
	.inc_err_comp_cntr = add_errors,
	.qp_attach_comp_cntr = attach,
	.query_comp_cntr_caps = query_caps,
	.read_comp_cntr = read_successes,
	.read_err_comp_cntr = read_errors,
	.set_comp_cntr = set_successes,
	.set_err_comp_cntr = set_errors,
};

struct arbeldv_sync *arbeldv_comp_cntr_sync(struct ibv_comp_cntr *counter,
					    enum arbeldv_comp_cntr_value which, struct ibv_cq *cq)
{
	struct arbeldv_sync *sync;
	int error;

	if (!arbel_dv_supports(counter->context, ARBEL_CAP_COMPLETION_COUNTERS))
		return null_with_errno(EOPNOTSUPP);
	if ((unsigned int)which > ARBELDV_COMP_CNTR_ERRORS ||
	    (cq && cq->context != counter->context))
		return null_with_errno(EINVAL);
	sync = which == ARBELDV_COMP_CNTR_ERRORS ? to_counter(counter)->errors :
						   to_counter(counter)->successes;
	error = cq ? arbel_bind_sync(sync, cq) : 0;
	return error ? null_with_errno(error) : sync;
}

#else

const struct verbs_context_ops arbel_comp_cntr_ops;

struct arbeldv_sync *arbeldv_comp_cntr_sync(struct ibv_comp_cntr *counter,
					    enum arbeldv_comp_cntr_value which, struct ibv_cq *cq)
{
	return null_with_errno(EOPNOTSUPP);
}

#endif
