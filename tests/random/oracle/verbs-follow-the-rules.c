// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Two processes play a seeded series of verbs, legal and not. After each, every result,
 * completion, QP state and byte must be what the rules in this directory predict.
 */
#include <string.h>

#include "tests/random/oracle/world.h"

#define STEPS 2000

struct world world;

static const struct {
	step *take;
	unsigned int weight;
} steps[] = {
	{ post_a_request, 36 }, { post_a_receive, 14 },	  { mend_qp, 26 },     { bind_window, 5 },
	{ toggle_region, 8 },	{ invalidate_window, 2 }, { modify_qp, 3 },    { toggle_window, 3 },
	{ toggle_qp, 1 },	{ toggle_srq, 1 },	  { renew_domain, 1 },
};

static step *pick_step(void)
{
	unsigned int total = 0, rest;
	size_t i = 0;

	for_each(row, steps)
		total += row->weight;
	for (rest = pick(total); rest >= steps[i].weight; i++)
		rest -= steps[i].weight;
	return steps[i].take;
}

static void check_receive(const struct qp *qp, const struct ibv_wc *due)
{
	struct ibv_wc wc = next_wc(qp->qp->recv_cq);

	agree(wc.status, due->status);
	agree(wc.wr_id, due->wr_id);
	agree(wc.qp_num, qp->number);
	if (wc.status)
		return;
	agree(wc.opcode, due->opcode);
	agree(wc.byte_len, due->byte_len);
	agree(wc.wc_flags, due->wc_flags);
	if (wc.wc_flags)
		agree(wc.imm_data, due->imm_data);
	if (qp->type == IBV_QPT_UD)
		agree(wc.src_qp, partner(world.mine, qp)->number);
}

static void check_my_side(void)
{
	struct ibv_wc wc;

	for_each(qp, world.mine->qps) {
		if (!qp->exists)
			continue;
		for (unsigned int i = 0; i < qp->due_count; i++)
			check_receive(qp, &qp->due[i]);
		agree(ibv_poll_cq(qp->qp->recv_cq, 1, &wc), 0);
		agree(ibv_poll_cq(qp->qp->send_cq, 1, &wc), 0);
		agree(qp_state(qp->qp), qp->state);
	}
	agree(memcmp(world.memory, world.mine->memory, MEMORY_SIZE) != 0, false);
}

static void create_world(enum buffer_kind kind)
{
	memset(&world, 0, sizeof(world));
	world.peer = peer_fork();
	world.mine = &world.sides[in_child()];
	world.context = open_device();
	world.lid = port_attr(world.context).lid;
	world.memory = buffer_alloc(kind, MEMORY_SIZE);
	for_each(side, world.sides) {
		fill_pattern(side->memory, MEMORY_SIZE, side - world.sides);
		side->base = from_actor(side, (uintptr_t)world.memory);
	}
	memcpy(world.memory, world.mine->memory, MEMORY_SIZE);
	for_each(pd, world.mine->pds)
		assert_non_null(*pd = ibv_alloc_pd(world.context));
}

TEST_EACH(series_of_verbs_goes_as_the_rules_say, buffer_kinds)
{
	static const enum ibv_wc_status usual[] = { IBV_WC_SUCCESS, IBV_WC_LOC_PROT_ERR,
						    IBV_WC_WR_FLUSH_ERR, IBV_WC_REM_ACCESS_ERR,
						    IBV_WC_RETRY_EXC_ERR };

	create_world(row->kind);
	chance_seed(row->kind);
	memset(outcomes, 0, sizeof(outcomes));
	for (world.step = 0; world.step < STEPS; world.step++) {
		step *take = pick_step();

		take(pick_from(world.sides));
		peer_sync(world.peer);
		check_my_side();
		for_each(side, world.sides)
			for_each(qp, side->qps)
				qp->due_count = 0;
		peer_sync(world.peer);
	}
	destroy_objects();
	/* A series that had stopped reaching the device would pass unnoticed. */
	for_each(status, usual)
		assert_int_not_equal(outcomes[*status], 0);
}
