// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* From ibv_reg_mr(3), ibv_bind_mw(3), ibv_modify_qp(3), ibv_post_send(3) and IBA chapter 10. */
#include <string.h>

#include "tests/random/oracle/world.h"

bool grant_covers(const struct grant *grant, struct span span, unsigned int access)
{
	return grant->valid && grant->key == span.key && !(access & ~grant->access) &&
	       span.offset >= grant->offset &&
	       span.offset + span.length <= grant->offset + grant->length;
}

/* A window's key is never a local one. */
bool allows_locally(const struct side *side, unsigned int domain, struct span span,
		    unsigned int access)
{
	for_each(region, side->regions)
		if (region->grant.domain == domain && grant_covers(&region->grant, span, access))
			return true;
	return !span.length;
}

bool allows_remotely(const struct side *side, const struct qp *qp, struct span span,
		     unsigned int access)
{
	/* An empty request needs no key. */
	if (!span.length)
		return true;
	for_each(window, side->windows)
		if (window->grant.domain == qp->domain &&
		    grant_covers(&window->grant, span, access))
			return window->type == IBV_MW_TYPE_1 || window->qp == qp;
	return allows_locally(side, qp->domain, span, access);
}

bool transition_exists(enum ibv_qp_state from, enum ibv_qp_state to)
{
	static const unsigned int sources[] = {
		[IBV_QPS_RESET] = ~0u,
		[IBV_QPS_INIT] = BIT(IBV_QPS_RESET) | BIT(IBV_QPS_INIT),
		[IBV_QPS_RTR] = BIT(IBV_QPS_INIT),
		[IBV_QPS_RTS] =
			BIT(IBV_QPS_RTR) | BIT(IBV_QPS_RTS) | BIT(IBV_QPS_SQD) | BIT(IBV_QPS_SQE),
		[IBV_QPS_SQD] = BIT(IBV_QPS_RTS) | BIT(IBV_QPS_SQD),
		[IBV_QPS_SQE] = 0,
		[IBV_QPS_ERR] = ~BIT(IBV_QPS_RESET),
	};

	return sources[to] & BIT(from);
}

bool has_opcode(enum ibv_qp_type type, enum ibv_wr_opcode opcode)
{
	if (type == IBV_QPT_UD)
		return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
	return type == IBV_QPT_RC || opcode < IBV_WR_RDMA_READ || opcode >= IBV_WR_LOCAL_INV;
}

bool is_receiving(const struct qp *qp)
{
	return qp->exists && qp->state >= IBV_QPS_RTR && qp->state != IBV_QPS_ERR;
}

struct receives *receives_of(struct side *side, struct qp *qp)
{
	return qp->uses_srq ? &side->srq.receives : &qp->receives;
}

void complete_receive(struct side *side, struct qp *qp, struct ibv_wc wc)
{
	struct receives *receives = receives_of(side, qp);

	wc.wr_id = receives->oldest_first[0].id;
	qp->due[qp->due_count++] = wc;
	memmove(receives->oldest_first, receives->oldest_first + 1,
		--receives->count * sizeof(struct receive));
}

/* An SRQ's receives stay for its other QPs. */
void enter_state(struct side *side, struct qp *qp, enum ibv_qp_state state)
{
	qp->state = state;
	while (state == IBV_QPS_ERR && qp->receives.count)
		complete_receive(side, qp, (struct ibv_wc){ .status = IBV_WC_WR_FLUSH_ERR });
	if (state == IBV_QPS_RESET) {
		qp->receives.count = 0;
		qp->psn_is_unknown = false;
	}
}
