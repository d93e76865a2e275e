// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Steps that create, change and destroy. A slot that is empty keeps its stale key or number. */
#include "tests/random/oracle/world.h"

#define EVERY_RIGHT (ACCESS_ALL | IBV_ACCESS_MW_BIND)

/* Most objects share a domain, or little would succeed. */
static unsigned int pick_domain(void)
{
	return one_in(12);
}

static bool domain_is_used(const struct side *side, unsigned int domain)
{
	bool used = side->srq.exists && side->srq.domain == domain;

	for_each(region, side->regions)
		used |= region->grant.valid && region->grant.domain == domain;
	for_each(window, side->windows)
		used |= window->exists && window->grant.domain == domain;
	for_each(qp, side->qps)
		used |= qp->exists && qp->domain == domain;
	return used;
}

void renew_domain(struct side *side)
{
	unsigned int domain = pick(DOMAINS);
	bool used = domain_is_used(side, domain);

	if (!acts(side))
		return;
	agree(ibv_dealloc_pd(side->pds[domain]), used ? EBUSY : 0);
	if (!used)
		assert_non_null(side->pds[domain] = ibv_alloc_pd(world.context));
}

static void register_region(struct side *side, struct region *region)
{
	struct grant grant = { .domain = pick_domain() };

	grant.access = one_in(3) ? pick(EVERY_RIGHT + 1) : EVERY_RIGHT;
	grant.offset = pick(MEMORY_SIZE / 2);
	grant.length = 1 + pick(MEMORY_SIZE - grant.offset);
	grant.valid = grant.access & IBV_ACCESS_LOCAL_WRITE ||
		      !(grant.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC));
	if (acts(side)) {
		region->mr = ibv_reg_mr(side->pds[grant.domain], world.memory + grant.offset,
					grant.length, grant.access);
		agree(region->mr ? 0 : errno, grant.valid ? 0 : EINVAL);
	}
	if (!grant.valid)
		return;
	grant.key = from_actor(side, acts(side) ? region->mr->rkey : 0);
	region->grant = grant;
}

void toggle_region(struct side *side)
{
	struct region *region = pick_from(side->regions);
	bool has_window = false;

	if (!region->grant.valid)
		return register_region(side, region);
	if (!one_in(4))
		return;
	for_each(window, side->windows)
		has_window |= window->grant.valid && window->region == region;
	if (acts(side))
		agree(ibv_dereg_mr(region->mr), has_window ? EBUSY : 0);
	region->grant.valid = has_window;
}

void toggle_window(struct side *side)
{
	struct window *window = pick_from(side->windows);

	if (window->exists && !one_in(3))
		return;
	window->exists = !window->exists;
	window->grant.valid = false;
	if (!window->exists) {
		if (acts(side))
			agree(ibv_dealloc_mw(window->mw), 0);
		return;
	}
	window->type = one_in(2) ? IBV_MW_TYPE_1 : IBV_MW_TYPE_2;
	window->grant.domain = pick_domain();
	if (acts(side))
		assert_non_null(
			window->mw = ibv_alloc_mw(side->pds[window->grant.domain], window->type));
	window->former_key = window->grant.key;
	window->grant.key = from_actor(side, acts(side) ? window->mw->rkey : 0);
}

void toggle_srq(struct side *side)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = SRQ_DEPTH, .max_sge = 1 } };
	struct srq *srq = &side->srq;
	bool used = false;

	if (!srq->exists) {
		*srq = (struct srq){ .exists = true, .domain = pick_domain() };
		if (acts(side))
			assert_non_null(srq->srq = ibv_create_srq(side->pds[srq->domain], &init));
		agree(init.attr.max_wr, SRQ_DEPTH);
		return;
	}
	for_each(qp, side->qps)
		used |= qp->exists && qp->uses_srq;
	if (acts(side))
		agree(ibv_destroy_srq(srq->srq), used ? EBUSY : 0);
	srq->exists = used;
}

static void create_qp(struct side *side, struct qp *qp)
{
	static const enum ibv_qp_type types[QPS] = { IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC,
						     IBV_QPT_UD };
	struct ibv_qp_init_attr init = { .qp_type = types[qp - side->qps],
					 .cap = { 2, RQ_DEPTH, 1, 1, 0 } };

	*qp = (struct qp){ .exists = true, .type = init.qp_type, .expected_psn = qp->expected_psn };
	qp->domain = pick_domain();
	qp->uses_srq = side->srq.exists && qp->type != IBV_QPT_UC && one_in(2);
	if (acts(side)) {
		init.srq = qp->uses_srq ? side->srq.srq : NULL;
		assert_non_null(init.send_cq = ibv_create_cq(world.context, 2, NULL, NULL, 0));
		assert_non_null(init.recv_cq =
					ibv_create_cq(world.context, RQ_DEPTH + 1, NULL, NULL, 0));
		assert_non_null(qp->qp = ibv_create_qp(side->pds[qp->domain], &init));
	}
	qp->number = from_actor(side, acts(side) ? qp->qp->qp_num : 0);
}

static void destroy_with_cqs(struct ibv_qp *qp)
{
	struct ibv_cq *send_cq = qp->send_cq, *recv_cq = qp->recv_cq;

	agree(ibv_destroy_cq(send_cq), EBUSY);
	agree(ibv_destroy_qp(qp), 0);
	agree(ibv_destroy_cq(send_cq), 0);
	agree(ibv_destroy_cq(recv_cq), 0);
}

void toggle_qp(struct side *side)
{
	struct qp *qp = pick_from(side->qps);

	if (!qp->exists)
		return create_qp(side, qp);
	/* What becomes of its windows differs between types 2A and 2B. */
	for_each(window, side->windows)
		if (window->grant.valid && window->qp == qp)
			return;
	if (acts(side))
		destroy_with_cqs(qp->qp);
	qp->exists = false;
}

/* Leaves out an attribute that is required, or adds one that this type never has. */
static int spoil(int mask, enum ibv_qp_type type)
{
	int bit = (int)BIT(1 + pick(20));

	return mask & bit ? mask & ~bit : mask | (type == IBV_QPT_UD ? IBV_QP_AV : IBV_QP_QKEY);
}

static void move(struct side *side, struct qp *qp, enum ibv_qp_state to, bool spoilt)
{
	bool advances = to == qp->state + 1 && to <= IBV_QPS_RTS;
	int mask = IBV_QP_STATE | (advances ? required_attributes(qp->type, to) : 0);
	bool legal = transition_exists(qp->state, to) && !spoilt;
	struct ibv_qp_attr attr = {
		.qp_state = to,
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = one_in(8) ? pick(ACCESS_ALL) & ACCESS_REMOTE : ACCESS_REMOTE,
		.ah_attr = { .dlid = world.lid, .port_num = PORT },
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = partner(side, qp)->number,
		.rq_psn = qp->expected_psn,
		.sq_psn = partner(side, qp)->expected_psn,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = 1,
		.timeout = 1,
	};

	if (spoilt)
		mask = spoil(mask, qp->type);
	if (acts(side))
		agree(ibv_modify_qp(qp->qp, &attr, mask), legal ? 0 : EINVAL);
	if (!legal)
		return;
	if (mask & IBV_QP_ACCESS_FLAGS)
		qp->access = attr.qp_access_flags;
	if (mask & IBV_QP_DEST_QPN)
		qp->destination = attr.dest_qp_num;
	enter_state(side, qp, to);
}

void modify_qp(struct side *side)
{
	struct qp *qp = pick_from(side->qps);
	enum ibv_qp_state to = pick(IBV_QPS_ERR + 1);

	if (qp->exists)
		move(side, qp, to, one_in(2));
}

/* Takes a QP some of the way back to work. */
void mend_qp(struct side *side)
{
	struct qp *qp = pick_from(side->qps);
	bool is_stale = qp->type != IBV_QPT_UD && qp->state >= IBV_QPS_RTR &&
			(qp->psn_is_unknown || qp->destination != partner(side, qp)->number);

	if (!qp->exists)
		create_qp(side, qp);
	else if (qp->state == IBV_QPS_ERR || is_stale)
		move(side, qp, IBV_QPS_RESET, false);
	while (qp->state != IBV_QPS_RTS && !one_in(12))
		move(side, qp, min_u64(qp->state + 1, IBV_QPS_RTS), one_in(8));
}

void destroy_objects(void)
{
	struct side *side = world.mine;

	for_each(window, side->windows)
		assert_ok(window->exists ? ibv_dealloc_mw(window->mw) : 0);
	for_each(qp, side->qps)
		if (qp->exists)
			destroy_with_cqs(qp->qp);
	for_each(region, side->regions)
		assert_ok(region->grant.valid ? ibv_dereg_mr(region->mr) : 0);
	assert_ok(side->srq.exists ? ibv_destroy_srq(side->srq.srq) : 0);
	for_each(pd, side->pds)
		assert_ok(ibv_dealloc_pd(*pd));
}
