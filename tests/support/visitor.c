// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/visitor.h"

#include <stdlib.h>
#include <sys/socket.h>

struct visit {
	struct site site;
	enum ibv_wr_opcode opcode;
	uint64_t address;
	uint32_t rkey, length, seed;
};

static void pay(struct endpoint *ep, const struct visit *visit)
{
	ep->remote.buffer = visit->address;
	ep->remote.rkey = visit->rkey;
	if (visit->opcode == IBV_WR_RDMA_WRITE)
		fill_pattern(ep->buffer, visit->length, visit->seed);
	post(ep, visit->opcode, .length = visit->length, .compare_add = 1);
	expect_wc_at(visit->site, ep->cq, 0, IBV_WC_SUCCESS);
	if (visit->opcode == IBV_WR_RDMA_READ)
		assert_pattern_at(visit->site, ep->buffer, visit->length, visit->seed);
}

static __attribute__((noreturn)) void serve(struct endpoint *ep)
{
	struct visit visit;

	while (recv(ep->peer->socket, &visit, sizeof(visit), 0) == sizeof(visit)) {
		pay(ep, &visit);
		peer_sync(ep->peer);
	}
	_Exit(release_all() ? EXIT_SUCCESS : EXIT_FAILURE);
}

struct endpoint *visitor_start(void)
{
	pid_t host = getpid();
	struct peer *peer = peer_fork();

	if (getpid() != host)
		serve(endpoint_to(peer, OPTIONS(.size = VISIT_LIMIT)));
	return endpoint_to(peer, OPTIONS(.size = PAGE));
}

static void ask(struct site site, struct endpoint *host, enum ibv_wr_opcode opcode,
		const struct ibv_mr *mr, uint32_t seed)
{
	struct visit visit = { site, opcode, (uintptr_t)mr->addr, mr->rkey, mr->length, seed };

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		visit.length = sizeof(uint64_t);
	assert_true(visit.length <= VISIT_LIMIT);
	peer_send(host->peer, &visit, sizeof(visit));
	peer_swap_at(site, host->peer, 0);
}

void visitor_increment(struct endpoint *host, const struct ibv_mr *mr)
{
	ask(HERE, host, IBV_WR_ATOMIC_FETCH_AND_ADD, mr, 0);
}

void assert_shared_at(struct site site, struct endpoint *host, const struct ibv_mr *mr,
		      uint32_t seed)
{
	fill_pattern(mr->addr, mr->length, ~seed);
	ask(site, host, IBV_WR_RDMA_READ, mr, ~seed);
	ask(site, host, IBV_WR_RDMA_WRITE, mr, seed);
	assert_pattern_at(site, mr->addr, mr->length, seed);
}
