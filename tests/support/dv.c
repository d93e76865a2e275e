// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/dv.h"

#include <inttypes.h>
#include <stdlib.h>

int destroy_eq(void *eq)
{
	return arbeldv_destroy_eq(eq);
}

int destroy_sync(void *sync)
{
	return arbeldv_destroy_sync(sync);
}

struct arbeldv_eq_attr eq_attr(struct arbeldv_eq *eq)
{
	struct arbeldv_eq_attr attr;

	assert_ok(arbeldv_query_eq(eq, &attr, sizeof(attr)));
	return attr;
}

static int unbind(void *binding)
{
	return arbeldv_unbind_cq(*(struct ibv_cq **)binding);
}

void bind_until_the_end(struct ibv_cq *cq, struct arbeldv_eq *eq)
{
	/* The harness knows an object by its address, so the binding lies inside a larger one. */
	struct ibv_cq **binding = (struct ibv_cq **)own_zeroed(2 * sizeof(void *)) + 1;

	*binding = cq;
	assert_ok(arbeldv_bind_cq(cq, eq));
	own_at(HERE, binding, unbind);
}

struct ibv_cq *make_ready_cq(struct ibv_pd *pd, struct arbeldv_eq *eq)
{
	struct ibv_cq *cq = own(ibv_create_cq(pd->context, 1, NULL, NULL, 0));
	struct arbeldv_sync *sync = make_sync(pd, .cq = cq);

	assert_ok(arbeldv_sync_arm(sync, ALL_BITS, ARBELDV_SYNC_GE, 0, 0));
	assert_ok(release(sync));
	assert_ok(arbeldv_bind_cq(cq, eq));
	return cq;
}

struct arbeldv_event expect_eq_event_at(struct site site, struct arbeldv_eq *eq,
					enum arbeldv_event_type type, const void *object)
{
	struct patience patience = patience_for(PATIENCE_MS);
	struct arbeldv_event event;

	while (arbeldv_poll_eq(eq, 1, &event) != 1)
		if (!keep_waiting(&patience))
			fail_at(site, "no event of type %#x came", type);
	if (event.type != type || event.eqe.type != type || (void *)event.element.cq != object)
		fail_at(site, "expected event %#x of %p, got %#x of %p", type, object, event.type,
			(void *)event.element.cq);
	return event;
}

void expect_met_at(struct site site, struct ibv_cq *cq, uint64_t id, uint64_t value)
{
	struct ibv_wc wc = expect_wc_at(site, cq, id, IBV_WC_SUCCESS);

	if (wc.opcode != ARBELDV_WC_SYNC || wc.qp_num || arbeldv_wc_sync_value(&wc) != value)
		fail_at(site,
			"expected a sync value of %#" PRIx64 ", got %#" PRIx64 " with opcode %d",
			value, arbeldv_wc_sync_value(&wc), wc.opcode);
}

void jitter(unsigned int *seed)
{
	for (int spins = rand_r(seed) % 128; spins; spins--)
		cpu_relax();
}
