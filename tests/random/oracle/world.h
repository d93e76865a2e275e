/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What the InfiniBand rules say that two processes must now have. Both keep all of it
 * and draw the same steps; a step's actor also calls the verb. Pointers to verbs
 * objects are valid only in their own process.
 */
#ifndef TESTS_RANDOM_ORACLE_WORLD_H
#define TESTS_RANDOM_ORACLE_WORLD_H

#include "tests/support/chance.h"
#include "tests/support/harness.h"

#define MEMORY_SIZE (24 * KIB)
#define DOMAINS 2
#define REGIONS 4
#define WINDOWS 3
#define QPS 4 /* each connects to the one in the same slot of the other side */
#define RQ_DEPTH 4
#define SRQ_DEPTH 7
#define MTU 1024
#define QKEY 0x1234

/* What a key lets be done. Offsets are from the start of the side's memory. */
struct grant {
	bool valid;
	uint32_t key, offset, length;
	unsigned int domain, access;
};

struct span {
	uint32_t key, offset, length;
};

struct region {
	struct grant grant;
	struct ibv_mr *mr;
};

struct window {
	bool exists;
	enum ibv_mw_type type;
	struct grant grant;
	uint32_t former_key;
	const struct region *region;
	const struct qp *qp; /* that a window of type 2 was bound through */
	struct ibv_mw *mw;
};

struct receives {
	unsigned int count;
	struct receive {
		uint64_t id;
		struct span span;
	} oldest_first[SRQ_DEPTH];
};

struct srq {
	bool exists;
	unsigned int domain;
	struct receives receives;
	struct ibv_srq *srq;
};

struct qp {
	bool exists, uses_srq;
	bool psn_is_unknown; /* the one that it expects */
	enum ibv_qp_type type;
	enum ibv_qp_state state;
	unsigned int domain, access;
	uint32_t number, destination;
	uint32_t expected_psn; /* survives the QP, so that both ends always agree on it */
	struct receives receives;
	unsigned int due_count;
	struct ibv_wc due[RQ_DEPTH + 1]; /* from the receive CQ */
	struct ibv_qp *qp;
};

struct side {
	uint8_t memory[MEMORY_SIZE];
	uint64_t base;
	struct region regions[REGIONS];
	struct window windows[WINDOWS];
	struct srq srq;
	struct qp qps[QPS];
	struct ibv_pd *pds[DOMAINS];
};

extern struct world {
	struct side sides[2], *mine;
	struct peer *peer;
	struct ibv_context *context;
	uint8_t *memory;
	uint16_t lid;
	unsigned int step; /* also the wr_id of its request */
} world;

#define pick_from(array) (&(array)[pick(ARRAY_SIZE(array))])
#define for_each(item, array)                                                                \
	for (__typeof__ (&(array)[0])(item) = (array); (item) < (array) + ARRAY_SIZE(array); \
	     (item)++)

static inline bool acts(const struct side *side)
{
	return side == world.mine;
}

static inline struct side *other(const struct side *side)
{
	return &world.sides[side == world.sides];
}

static inline struct qp *partner(const struct side *side, const struct qp *qp)
{
	return &other(side)->qps[qp - side->qps];
}

/* Both sides get the actor's value. */
static inline uint64_t from_actor(const struct side *side, uint64_t value)
{
	uint64_t theirs = peer_swap(world.peer, value);

	return acts(side) ? value : theirs;
}

#define agree(found, expected) agree_at(HERE, #found, found, expected)
static inline void agree_at(struct site site, const char *what, uint64_t found, uint64_t expected)
{
	if (found != expected)
		fail_at(site, "step %u: %s is %lu, and the rules say %lu", world.step, what, found,
			expected);
}

/* rules.c, which calls no verb. */
bool grant_covers(const struct grant *grant, struct span span, unsigned int access);
bool allows_locally(const struct side *side, unsigned int domain, struct span span,
		    unsigned int access);
bool allows_remotely(const struct side *side, const struct qp *qp, struct span span,
		     unsigned int access);
bool transition_exists(enum ibv_qp_state from, enum ibv_qp_state to);
bool has_opcode(enum ibv_qp_type type, enum ibv_wr_opcode opcode);
bool is_receiving(const struct qp *qp);
struct receives *receives_of(struct side *side, struct qp *qp);
/* Completes the oldest receive, with its own wr_id. */
void complete_receive(struct side *side, struct qp *qp, struct ibv_wc wc);
void enter_state(struct side *side, struct qp *qp, enum ibv_qp_state state);

/* The steps: objects.c and requests.c. */
typedef void step(struct side *side);
step renew_domain, toggle_region, toggle_window, toggle_srq, toggle_qp, modify_qp, mend_qp;
step post_a_receive, post_a_request, bind_window, invalidate_window;

void destroy_objects(void);
/* How many requests have ended with each status. */
extern unsigned int outcomes[IBV_WC_GENERAL_ERR];

#endif
