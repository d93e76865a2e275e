// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "providers/arbel/pd.h"

#include <rdma/arbel-abi.h>
#include <stdlib.h>

#include "providers/arbel/alloc.h"

struct ibv_pd *arbel_alloc_pd(struct ibv_context *context)
{
	struct ibv_alloc_pd cmd = {};
	struct {
		struct ib_uverbs_alloc_pd_resp core;
		struct arbel_alloc_pd_resp driver;
	} resp = {};
	struct arbel_pd *pd = calloc(1, sizeof(*pd));
	int error;

	if (!pd)
		return NULL;
	error = ibv_cmd_alloc_pd(context, &pd->ibv, &cmd, sizeof(cmd), &resp.core, sizeof(resp));
	if (error) {
		free(pd);
		return null_with_errno(error);
	}
	pd->pdn = resp.driver.pdn;
	return &pd->ibv;
}

int arbel_dealloc_pd(struct ibv_pd *pd)
{
	int error = ibv_cmd_dealloc_pd(pd);

	if (!error)
		free(container_of(pd, struct arbel_pd, ibv));
	return error;
}

int arbel_register(struct verbs_mr *mr, struct ibv_pd *pd, void *address, size_t length,
		   uint64_t iova, int access, uint32_t mr_attrs)
{
	struct {
		struct ibv_reg_mr core;
		struct arbel_reg_mr driver;
	} cmd = { .driver.mr_attrs = mr_attrs };
	struct ib_uverbs_reg_mr_resp resp = {};

	return ibv_cmd_reg_mr(pd, address, length, iova, access, mr, &cmd.core, sizeof(cmd), &resp,
			      sizeof(resp));
}

struct ibv_mr *arbel_reg_mr(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			    int access)
{
	struct arbel_mr *mr = calloc(1, sizeof(*mr));
	int error;

	if (!mr)
		return NULL;
	error = arbel_register(&mr->verbs, pd, address, length, iova, access, 0);
	if (error) {
		free(mr);
		return null_with_errno(error);
	}
	mr->iova = iova;
	return &mr->verbs.ibv_mr;
}

int arbel_dereg_mr(struct verbs_mr *mr)
{
	int error = ibv_cmd_dereg_mr(mr);

	if (!error)
		free(container_of(mr, struct arbel_mr, verbs));
	return error;
}
