/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "providers/arbel/paging.h"

#include <string.h>

#include "providers/arbel/dv.h"

static_assert((int)ARBELDV_FAULT_ATOMIC == ARBEL_FAULT_ATOMIC &&
		      (int)ARBELDV_FAULT_REMOTE_READ == ARBEL_FAULT_REMOTE_READ,
	      "the hardware's flags");
static_assert(sizeof(struct ibv_sge) == sizeof(struct ib_uverbs_sge), "passed as it is");

static int paging_command(struct ibv_context *context, enum arbel_method method,
			  const void *request, size_t request_size, void *response,
			  size_t response_size)
{
	if (!arbel_dv_supports(context, ARBEL_CAP_PAGING))
		return EOPNOTSUPP;
	return arbel_dv_command(context, method, request, request_size, response, response_size);
}

int arbel_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		    struct ibv_sge *sges, uint32_t count)
{
	struct arbel_advise_mr request = { .sges = (uintptr_t)sges,
					   .count = count,
					   .pd_handle = pd->handle,
					   .advice = advice,
					   .flags = flags };

	return paging_command(pd->context, ARBEL_METHOD_ADVISE_MR, &request, sizeof(request), NULL,
			      0);
}

void arbeldv_read_page_fault(const struct arbeldv_eqe *eqe, struct arbeldv_page_fault *fault)
{
	struct arbel_page_fault_eqe entry;

	memcpy(&entry, eqe, sizeof(entry));
	*fault = (struct arbeldv_page_fault){
		.addr = (uint64_t)be32toh(entry.address_high) << 32 | be32toh(entry.address_low),
		.key = be32toh(entry.key),
		.qp_num = FIELD_GET(ARBEL_FAULT_QPN, be32toh(entry.access_qpn)),
		.pd_handle = FIELD_GET(ARBEL_FAULT_PD, be32toh(entry.pd)),
		.access = FIELD_GET(ARBEL_FAULT_ACCESS, be32toh(entry.access_qpn)),
		.prefetch_len = be32toh(entry.prefetch_length),
		.ticket = FIELD_GET(ARBEL_FAULT_TICKET, be32toh(entry.pd)),
	};
}

static int answer(struct ibv_context *context, const struct arbeldv_page_fault *fault,
		  uint32_t length)
{
	struct arbel_answer_fault request = { .qpn = fault->qp_num,
					      .ticket = fault->ticket,
					      .length = length };

	return paging_command(context, ARBEL_METHOD_ANSWER_FAULT, &request, sizeof(request), NULL,
			      0);
}

int arbeldv_resume_page_fault(struct ibv_context *context, const struct arbeldv_page_fault *fault,
			      uint32_t length)
{
	return length ? answer(context, fault, length) : EINVAL;
}

int arbeldv_fail_page_fault(struct ibv_context *context, const struct arbeldv_page_fault *fault)
{
	return answer(context, fault, 0);
}

int arbeldv_query_paging(struct ibv_context *context, struct arbeldv_paging_stats *stats,
			 size_t stats_size)
{
	struct arbel_query_paging_resp resp = {};
	int error = paging_command(context, ARBEL_METHOD_QUERY_PAGING, &(struct arbel_handle){},
				   sizeof(struct arbel_handle), &resp, sizeof(resp));
	struct arbeldv_paging_stats result = { .faults = resp.faults,
					       .failed_faults = resp.failed_faults };

	return error ? error : arbel_dv_copy_out(stats, stats_size, &result, sizeof(result));
}
