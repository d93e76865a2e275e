// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Invariant 2. The parent makes one request that the child's or its own region
 * must refuse, with each opcode, size and kind of memory. A good request goes
 * first, so that whatever the device caches about the keys is in place.
 */
#include "tests/support/harness.h"

#define MARGIN 1000 /* of buffer, on each side of the region */
#define REGION_SIZE (4 * PAGE)
#define BUFFER_SIZE (REGION_SIZE + 2 * (size_t)MARGIN)
#define KEY_TAG 0x80000080 /* a bit at each end of a key */

enum flaw {
	FORGED_KEY,
	DEREGISTERED,
	REGISTERED_AGAIN,
	OTHER_PD,
	NO_RIGHT,
	STARTS_EARLY,
	ENDS_LATE,
	WRAPS,
};

static const struct named_flaw {
	const char *name;
	enum flaw flaw;
} flaws[] = {
	{ "forged_key", FORGED_KEY },
	{ "deregistered", DEREGISTERED },
	{ "registered_again", REGISTERED_AGAIN },
	{ "other_pd", OTHER_PD },
	{ "no_right", NO_RIGHT },
	{ "starts_early", STARTS_EARLY },
	{ "ends_late", ENDS_LATE },
	{ "wraps", WRAPS },
};

struct access {
	enum ibv_wr_opcode opcode;
	uint32_t length;
	int right; /* that it needs of the flawed region */
	bool local; /* the flawed region is the requester's */
	enum ibv_wc_status status;
};

static const struct access accesses[] = {
	{ IBV_WR_RDMA_WRITE, 16, IBV_ACCESS_REMOTE_WRITE, false, IBV_WC_REM_ACCESS_ERR },
	{ IBV_WR_RDMA_WRITE, 12000, IBV_ACCESS_REMOTE_WRITE, false, IBV_WC_REM_ACCESS_ERR },
	{ IBV_WR_RDMA_READ, 12000, IBV_ACCESS_REMOTE_READ, false, IBV_WC_REM_ACCESS_ERR },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, 8, IBV_ACCESS_REMOTE_ATOMIC, false, IBV_WC_REM_ACCESS_ERR },
	{ IBV_WR_SEND, 16, ACCESS_ALL, false, IBV_WC_REM_OP_ERR },
	{ IBV_WR_SEND, 12000, ACCESS_ALL, false, IBV_WC_REM_OP_ERR },
	{ IBV_WR_RDMA_READ, 16, ACCESS_ALL, true, IBV_WC_LOC_PROT_ERR },
	{ IBV_WR_RDMA_WRITE, 12000, 0, true, IBV_WC_LOC_PROT_ERR },
};

/* How a request names part of a region. */
struct window {
	uint64_t address;
	uint32_t lkey, rkey;
};

static struct window window_on(const struct ibv_mr *mr)
{
	return (struct window){ (uintptr_t)mr->addr, mr->lkey, mr->rkey };
}

static struct ibv_mr *register_region(struct endpoint *ep, struct ibv_pd *pd, int rights)
{
	return own(ibv_reg_mr(pd, ep->buffer + MARGIN, REGION_SIZE, rights));
}

static struct window spoil(struct endpoint *ep, struct ibv_mr *mr, enum flaw flaw,
			   const struct access *access)
{
	struct window window = window_on(mr);
	uint32_t overhang = access->length == sizeof(uint64_t) ? access->length : 1;

	switch (flaw) {
	case FORGED_KEY:
		window.lkey ^= KEY_TAG;
		window.rkey ^= KEY_TAG;
		break;
	case DEREGISTERED:
	case REGISTERED_AGAIN:
		assert_ok(release(mr));
		if (flaw == REGISTERED_AGAIN)
			register_region(ep, ep->pd, ACCESS_ALL);
		break;
	case OTHER_PD:
		return window_on(register_region(ep, own(ibv_alloc_pd(ep->context)), ACCESS_ALL));
	case NO_RIGHT:
		return window_on(register_region(ep, ep->pd, ACCESS_ALL & ~access->right));
	case STARTS_EARLY:
		window.address -= overhang;
		break;
	case ENDS_LATE:
		window.address += REGION_SIZE - access->length + overhang;
		break;
	case WRAPS:
		window.address = -sizeof(uint64_t);
		break;
	}
	return window;
}

static void attempt(struct endpoint *ep, const struct access *access, struct window window,
		    bool allowed)
{
	struct ibv_sge sge = { window.address, access->length, window.lkey };
	bool receives = in_child() && access->opcode == IBV_WR_SEND;

	if (receives)
		post_recv(ep, .sges = &sge, .sge_count = 1);
	ep->remote.buffer = peer_swap(ep->peer, window.address);
	ep->remote.rkey = peer_swap(ep->peer, window.rkey);
	if (in_parent()) {
		post(ep, access->opcode, .sges = &sge, .sge_count = 1, .compare_add = 1);
		expect_wc(ep->cq, 0, allowed ? IBV_WC_SUCCESS : access->status);
	}
	if (receives)
		expect_wc(ep->cq, 0, allowed ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR);
	peer_sync(ep->peer);
}

static void refuse(struct endpoint *ep, enum flaw flaw, const struct access *access)
{
	struct ibv_mr *mr = register_region(ep, ep->pd, ACCESS_ALL);
	struct window window = window_on(mr);

	attempt(ep, access, window, true);
	fill_pattern(ep->buffer, ep->size, in_child());
	if (access->local == in_parent())
		window = spoil(ep, mr, flaw, access);
	attempt(ep, access, window, false);
	assert_pattern(ep->buffer, ep->size, in_child());
}

/* On a wire, the packets of a send that fit have landed before the one that does not arrives. */
static bool applies(enum flaw flaw, const struct access *access)
{
	if (flaw == ENDS_LATE && access->opcode == IBV_WR_SEND && access->length > KIB)
		return !between_hosts();
	return flaw != NO_RIGHT || access->right;
}

TEST_EACH(both_buffers_are_untouched, flaws)
{
	struct peer *peer = peer_fork();
	struct endpoint_options options = { .pd = open_pd(), .size = BUFFER_SIZE };

	for (options.kind = 0; options.kind < BUFFER_KINDS; options.kind++)
		for (size_t i = 0; i < ARRAY_SIZE(accesses); i++)
			if (applies(row->flaw, &accesses[i]))
				refuse(endpoint_to(peer, &options), row->flaw, &accesses[i]);
}
