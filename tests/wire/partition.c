// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The network parts, and neither host's link goes down to tell it. */
#include "tests/support/cm.h"
#include "tests/wire/counter.h"

#define LENGTH 2000

static int heal(void *unused)
{
	run_ip("-n", "switch", "link", "set", "port2", "master", "bridge0");
	return 0;
}

/* Until it is released, or the test ends. */
static void *partition(void)
{
	run_ip("-n", "switch", "link", "set", "port2", "nomaster");
	return own_with(own_zeroed(1) + 1, heal);
}

static void write_and_read_back(struct endpoint *ep, uint32_t seed)
{
	fill_pattern(ep->buffer, LENGTH, seed);
	complete(ep, IBV_WR_RDMA_WRITE, .length = LENGTH);
	complete(ep, IBV_WR_RDMA_READ, .offset = LENGTH, .length = LENGTH);
	assert_pattern(ep->buffer + LENGTH, LENGTH, seed);
}

static void run_into_partition(struct endpoint *ep, enum ibv_wr_opcode opcode)
{
	void *cut = partition();

	post(ep, opcode, .id = 1, .length = 8);
	post(ep, IBV_WR_RDMA_WRITE, .id = 2, .length = LENGTH);
	expect_wc(ep->cq, 1, IBV_WC_RETRY_EXC_ERR);
	expect_wc(ep->cq, 2, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(qp_state(ep->qp), IBV_QPS_ERR);
	assert_ok(release(cut));
}

static const struct victim {
	const char *name;
	enum ibv_wr_opcode opcode;
} victims[] = { { "write", IBV_WR_RDMA_WRITE }, { "read", IBV_WR_RDMA_READ } };

TEST_EACH(partition_exhausts_the_retries_and_a_reconnect_works, victims)
{
	struct endpoint *ep = endpoint_pair(NULL);

	if (in_parent()) {
		write_and_read_back(ep, 1);
		run_into_partition(ep, row->opcode);
	}
	peer_sync(ep->peer);
	assert_ok(endpoint_modify(ep, IBV_QPS_RESET, 0));
	ep->attr.sq_psn = ep->attr.rq_psn = 5;
	endpoint_connect(ep);
	if (in_parent())
		write_and_read_back(ep, 2);
}

TEST(short_partition_costs_only_time)
{
	struct endpoint *ep = endpoint_fork(NULL);
	uint64_t before = counter(RETRANSMITTED), *words = (uint64_t *)ep->buffer;

	words[0] = 0;
	ep->attr.timeout = 19;
	endpoint_connect(ep);
	if (in_parent()) {
		void *cut;

		complete(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .compare_add = 1);
		cut = partition();
		post(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .compare_add = 1);
		wait_until(counter(RETRANSMITTED) > before + 1);
		expect_no_wc(ep->cq);
		assert_ok(release(cut));
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	}
	peer_sync(ep->peer);
	assert_int_equal(words[0], in_parent() ? 1 : 2);
}

static struct endpoint *connect_by_cm(struct peer *peer, struct rdma_cm_id *listener, uint16_t port)
{
	struct rdma_cm_id *id;
	struct endpoint *ep;

	if (listener) {
		id = accept_next(listener);
	} else {
		id = routed_id(RDMA_PS_TCP, host_address(PEER_HOST), port);
		assert_ok(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
					  &(uint8_t){ 14 }, 1));
		give_qp(id);
		assert_ok(rdma_connect(id, PARAMETERS(.initiator_depth = 1, .retry_count = 7)));
	}
	expect_cm(id, ESTABLISHED, 0);
	ep = endpoint_of(id);
	ep->remote.buffer = peer_swap(peer, (uintptr_t)ep->buffer);
	ep->remote.rkey = peer_swap(peer, ep->mr->rkey);
	return ep;
}

TEST(rdma_cm_connects_again_after_a_partition)
{
	struct peer *peer = peer_fork();
	struct rdma_cm_id *listener =
		in_child() ? listener_at(RDMA_PS_TCP, host_address(PEER_HOST), 1) : NULL;
	uint16_t port = peer_swap(peer, listener ? port_of(listener) : 0);
	struct endpoint *ep = connect_by_cm(peer, listener, port);

	if (in_parent())
		run_into_partition(ep, IBV_WR_RDMA_WRITE);
	ep = connect_by_cm(peer, listener, port);
	if (in_parent())
		write_and_read_back(ep, 1);
}
