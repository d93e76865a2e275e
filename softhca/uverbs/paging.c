/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Our own commands for on-demand regions. */
#include <errno.h>

#include "softhca/transport/page-fault.h"
#include "softhca/uverbs/command.h"
#include "softhca/verbs/prefetch.h"

int uverbs_advise_mr(struct command *command)
{
	const struct arbel_advise_mr *request = command->request;
	const struct object *pd = command_object(command, OBJECT_PD, request->pd_handle);

	return pd ? prefetch_advise(pd, request) : ENOENT;
}

int uverbs_answer_fault(struct command *command)
{
	const struct arbel_answer_fault *request = command->request;

	return fault_answer(command->context, request->qpn, request->ticket, request->length);
}

int uverbs_query_paging(struct command *command)
{
	*(struct arbel_query_paging_resp *)command->response = fault_counts;
	return 0;
}
