// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* QPs to one host share a congestion window. All sockets here are as small as Linux's default. */
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/wire/script.h"

#define DEFAULT_RMEM_MAX 212992
#define MOST_QPS 4096

static struct endpoint *ends[MOST_QPS];

/* The device calls this one, since a namespace cannot lower net.core.rmem_max. */
__attribute__((visibility("default"))) int setsockopt(int fd, int level, int optname,
						      const void *optval, socklen_t optlen)
{
	static const int most = DEFAULT_RMEM_MAX;

	if (level == SOL_SOCKET && (optname == SO_RCVBUF || optname == SO_SNDBUF))
		optval = &most;
	return (int)syscall(SYS_setsockopt, fd, level, optname, optval, optlen);
}

/* Another QP, with the CQ and the buffer of `first`. */
static struct endpoint *open_sibling(const struct endpoint *first)
{
	struct endpoint *ep = memcpy(own_zeroed(sizeof(*ep)), first, sizeof(*ep));
	struct ibv_qp_init_attr init = {
		.send_cq = ep->cq, .recv_cq = ep->cq, .cap = { 2, 1, 1, 1 }, .qp_type = IBV_QPT_RC
	};

	ep->qp = own(ibv_create_qp(ep->pd, &init));
	ep->local.qpn = ep->qp->qp_num;
	return ep;
}

/* Returns the CQ that they share. */
static struct ibv_cq *connect_many(struct peer *peer, int count, uint8_t timeout)
{
	struct endpoint *first = endpoint_open(OPTIONS(.cqe = 2 * count));

	first->attr.timeout = timeout;
	for (int i = 0; i < count; i++)
		ends[i] = open_sibling(first);
	/* Without an exchange for each, which would cost a time slice on a loaded machine. */
	for (int from = 0; from < count; from += 64) {
		struct address addresses[64];
		int batch = (int)min_u64(count - from, ARRAY_SIZE(addresses));

		for (int i = 0; i < batch; i++)
			addresses[i] = ends[from + i]->local;
		peer_send(peer, addresses, batch * sizeof(addresses[0]));
		peer_receive(peer, addresses, batch * sizeof(addresses[0]));
		for (int i = 0; i < batch; i++) {
			endpoint_aim(ends[from + i], &addresses[i]);
			endpoint_advance(ends[from + i], IBV_QPS_RTS);
		}
	}
	peer_sync(peer);
	return first->cq;
}

static void post_on_all(int count, enum ibv_wr_opcode opcode, uint32_t length)
{
	for (int i = 0; i < count; i++)
		post(ends[i], opcode, .length = length);
}

static void expect_all(struct ibv_cq *cq, int count, enum ibv_wc_status status)
{
	for (int i = 0; i < count; i++)
		expect_wc(cq, 0, status);
}

TEST(thousands_of_qps_in_both_directions_see_no_error)
{
	const uint32_t length = 8 * KIB;
	struct peer *peer = peer_fork();
	struct ibv_cq *cq = connect_many(peer, MOST_QPS, 14);

	fill_pattern(ends[0]->buffer, length, in_parent());
	for (int i = 0; i < MOST_QPS; i++) {
		post(ends[i], IBV_WR_RDMA_WRITE, .length = length, .remote_offset = length);
		post(ends[i], IBV_WR_RDMA_READ, .offset = (size_t)2 * length, .length = length,
		     .remote_offset = length);
	}
	expect_all(cq, 2 * MOST_QPS, IBV_WC_SUCCESS);
	peer_sync(peer);
	assert_pattern(ends[0]->buffer + length, length, in_child());
	assert_pattern(ends[0]->buffer + (size_t)2 * length, length, in_parent());
}

/* False where the kernel lacks that queueing discipline. */
#define shape(words) (!system("tc qdisc " words)) /* NOLINT(cert-env33-c): a fixed text */

/* The last QP's turn comes after two seconds, which is twice what its retries allow. */
TEST(time_spent_queued_is_not_a_timeout)
{
	const int count = 512;
	struct ibv_cq *cq;

	if (!shape("add dev eth0 root tbf rate 16mbit burst 20k limit 100k"))
		skip();
	cq = connect_many(peer_fork(), count, 14);
	if (in_child())
		return;
	post_on_all(count, IBV_WR_RDMA_WRITE, 8 * KIB);
	expect_all(cq, count, IBV_WC_SUCCESS);
	assert_true(shape("delete dev eth0 root"));
}

static const struct operation {
	const char *name;
	enum ibv_wr_opcode opcode;
} operations[] = { { "write", IBV_WR_RDMA_WRITE }, { "read", IBV_WR_RDMA_READ } };

TEST_EACH(qps_to_a_stopped_process_leave_the_window_to_others, operations)
{
	const int count = 256;
	struct peer *sleeper = peer_fork(), *other;
	struct endpoint *ep;
	struct ibv_cq *cq;

	if (in_child()) {
		connect_many(sleeper, count, 0);
		return;
	}
	other = peer_fork();
	ep = endpoint_to(other, NULL);
	if (in_child())
		return;
	cq = connect_many(sleeper, count, 0);
	peer_stop(sleeper);
	post_on_all(count, row->opcode, 32 * KIB);
	for (int i = 0; i < 20; i++)
		complete(ep, row->opcode, .length = ep->size);
	peer_continue(sleeper);
	expect_all(cq, count, IBV_WC_SUCCESS);
}

/* One window's worth each second would take minutes. */
TEST_EACH(qps_to_a_dead_process_fail_together, operations)
{
	const int count = 512;
	struct peer *peer = peer_fork();
	struct ibv_cq *cq = connect_many(peer, count, 14);
	uint64_t start;

	if (in_child())
		return;
	peer_kill(peer);
	start = monotonic_ns();
	post_on_all(count, row->opcode, 32 * KIB);
	expect_all(cq, count, IBV_WC_RETRY_EXC_ERR);
	assert_in_range((monotonic_ns() - start) / NSEC_PER_MSEC, 0, PATIENCE_MS);
}

/* The script tells them apart by their PSNs. */
#define PSN_SPACING 1000

static struct endpoint *connect_sibling(const struct script *script, uint32_t index)
{
	struct endpoint *ep = open_sibling(script->ep);

	ep->attr.sq_psn = PSN(FIRST_PSN + index * PSN_SPACING);
	endpoint_connect(ep);
	return ep;
}

TEST(silent_host_gets_one_window_and_then_a_packet_from_each_qp)
{
	const uint32_t count = 64, initial_window = 32;
	struct script *script = script_open(IBV_QPT_RC);
	struct frame frame = {};

	for (uint32_t i = 0; i < count; i++)
		ends[i] = connect_sibling(script, i);
	post_on_all((int)count, IBV_WR_RDMA_WRITE, SCRIPT_SIZE);
	while (frame.psn < (count - 1) * PSN_SPACING) {
		assert_true(script_listen(script, PATIENCE_MS, &frame));
		assert_true(frame.psn < initial_window || frame.psn % PSN_SPACING == 0);
	}
}

static const struct ending {
	const char *name;
	enum ibv_qp_state state;
} endings[] = { { "error", IBV_QPS_ERR }, { "reset", IBV_QPS_RESET } };

/* A QP that is moved waits for its first timeouts, so this one is failed by its responder. */
TEST(failed_qp_gives_its_share_back)
{
	struct script *script = script_connect(IBV_QPT_RC);
	struct endpoint *next = connect_sibling(script, 1);
	struct frame frame = {};

	post(script->ep, IBV_WR_RDMA_WRITE, .length = SCRIPT_SIZE);
	say(script, ACKNOWLEDGE, .syndrome = NAK_ACCESS);
	post(next, IBV_WR_SEND);
	expect_wc(script->ep->cq, 0, IBV_WC_REM_ACCESS_ERR);
	while (frame.psn != PSN_SPACING)
		assert_true(script_listen(script, PATIENCE_MS, &frame));
}

TEST_EACH(qp_may_be_ended_while_it_is_queued, endings)
{
	const uint32_t count = 64;
	struct script *script = script_open(IBV_QPT_RC);
	struct frame frame = {};

	for (uint32_t i = 0; i < count; i++)
		ends[i] = connect_sibling(script, i);
	post_on_all((int)count, IBV_WR_RDMA_WRITE, SCRIPT_SIZE);
	for (uint32_t i = count - 1; i--;)
		assert_ok(endpoint_modify(ends[i], row->state, 0));
	post(connect_sibling(script, count), IBV_WR_SEND);
	while (frame.psn != count * PSN_SPACING)
		assert_true(script_listen(script, PATIENCE_MS, &frame));
}

/* The kernel doubles the size that is asked for, and charges a packet twice its MTU. */
TEST(window_grows_no_larger_than_the_socket)
{
	const uint32_t mtu = 4096, packets = 1000;
	struct script *script = script_open(IBV_QPT_RC);
	size_t size = (size_t)packets * mtu;
	struct ibv_mr *mr =
		own(ibv_reg_mr(script->ep->pd, buffer_alloc(BUFFER_PAGES, size), size, 0));
	struct ibv_sge all = { (uintptr_t)mr->addr, mr->length, mr->lkey };

	script->ep->attr.path_mtu = IBV_MTU_4096;
	endpoint_connect(script->ep);
	post(script->ep, IBV_WR_RDMA_WRITE, .sges = &all, .sge_count = 1);
	for (uint32_t acked = 0; acked < packets; acked = script->new_psn) {
		struct frame frame;

		assert_true(script_listen(script, PATIENCE_MS, &frame));
		while (script_listen(script, 1, &frame))
			;
		assert_in_range(script->new_psn - acked, 1, DEFAULT_RMEM_MAX / mtu);
		say(script, ACKNOWLEDGE, .syndrome = ACK, .psn = script->new_psn - 1);
	}
	expect_wc(script->ep->cq, 0, IBV_WC_SUCCESS);
}
