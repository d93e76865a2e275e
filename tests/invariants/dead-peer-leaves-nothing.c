// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Invariant 6. A death is known at once, and what the dead held is given back. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/support/chance.h"
#include "tests/support/client.h"
#include "tests/support/process.h"

#define VICTIMS 12

static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_SEND, IBV_WR_RDMA_READ,
					      IBV_WR_ATOMIC_FETCH_AND_ADD };

/* Leaves the parent with everything mapped that it needs for one more such request. */
static struct endpoint *warm_pair(struct ibv_pd *pd, enum ibv_wr_opcode opcode)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_open(OPTIONS(.pd = in_parent() ? pd : NULL));

	endpoint_meet(ep, peer);
	ep->attr.timeout = 4;
	endpoint_connect(ep);
	if (in_child()) {
		post_recv(ep, .length = 8);
		post_recv(ep, .length = 8);
		post(ep, IBV_WR_RDMA_WRITE, .length = 8);
	} else {
		post(ep, opcode, .length = 8);
	}
	/* The child's may be a receive. */
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	peer_sync(peer);
	return ep;
}

static void expect_no_answer(struct endpoint *ep, enum ibv_wr_opcode opcode)
{
	post(ep, opcode, .id = 1, .length = 8, .unsignalled = true);
	post(ep, opcode, .id = 2, .length = 8);
	expect_wc(ep->cq, 1, IBV_WC_RETRY_EXC_ERR);
	expect_wc(ep->cq, 2, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(qp_state(ep->qp), IBV_QPS_ERR);
}

TEST(request_posted_after_a_death_fails)
{
	struct ibv_pd *pd = open_pd();

	for (int round = 0; round < VICTIMS; round++) {
		enum ibv_wr_opcode opcode = opcodes[round % ARRAY_SIZE(opcodes)];
		struct endpoint *ep = warm_pair(pd, opcode);

		if (in_child())
			return;
		peer_kill(ep->peer);
		expect_no_answer(ep, opcode);
	}
}

/* The orphan has copies of whatever descriptors and mappings a fork passes on. */
TEST(surviving_child_does_not_keep_its_parent_alive)
{
	int leash[2];
	struct endpoint *ep;

	assert_ok(pipe2(leash, O_CLOEXEC));
	own_fd(leash[0]);
	own_fd(leash[1]);
	ep = warm_pair(open_pd(), IBV_WR_RDMA_WRITE);
	if (in_child() && !fork()) {
		close(leash[1]);
		_Exit((int)read(leash[0], leash, 1));
	}
	peer_sync(ep->peer);
	if (in_child())
		return;
	peer_kill(ep->peer);
	expect_no_answer(ep, IBV_WR_RDMA_WRITE);
}

/* The pid lives on, and the old addresses may well be mapped again. */
TEST(exec_is_a_death)
{
	struct endpoint *ep = warm_pair(open_pd(), IBV_WR_RDMA_WRITE);

	if (in_child())
		assert_ok(execlp("sleep", "sleep", "60", NULL));
	assert_true(readable_within(ep->peer->socket, PATIENCE_MS));
	expect_no_answer(ep, IBV_WR_RDMA_WRITE);
	peer_kill(ep->peer);
}

/* On the mapped way the sender does the copying, so a page that it cannot read kills it there. */
static void die_inside_a_send(struct endpoint *ep)
{
	signal(SIGSEGV, SIG_DFL);
	assert_ok(bare_call(SYS_mprotect, ep->buffer + PAGE, PAGE, PROT_NONE));
	post(ep, IBV_WR_SEND, .length = ep->size);
	next_wc(ep->cq);
	fail();
}

TEST(receive_that_a_dead_sender_had_begun_is_flushed)
{
	struct ibv_srq_init_attr init = { .attr = { 4, 1, 0 } };
	struct endpoint *ep;
	struct peer *peer;
	struct ibv_pd *pd;
	int status;

	if (!way_is("auto"))
		skip();
	peer = peer_fork();
	pd = open_pd();
	ep = endpoint_to(peer, OPTIONS(.pd = pd, .srq = own(ibv_create_srq(pd, &init))));
	post_recv(ep, .id = 7, .length = ep->size);
	post_recv(ep, .id = 8, .length = ep->size);
	peer_sync(peer);
	if (in_child())
		die_inside_a_send(ep);
	assert_int_equal(waitpid(peer->pid, &status, 0), peer->pid);
	peer->pid = 0;
	assert_int_equal(WTERMSIG(status), SIGSEGV);

	assert_ok(release(ep->mr));
	assert_ok(endpoint_modify(ep, IBV_QPS_ERR, 0));
	expect_wc(ep->cq, 7, IBV_WC_WR_FLUSH_ERR);
	expect_event(ep->qp, IBV_EVENT_QP_LAST_WQE_REACHED);
	expect_no_wc(ep->cq);
}

TEST(descriptors_mappings_and_files_are_reclaimed)
{
	struct client *client = client_start(NULL);
	size_t descriptors, mappings, files;

	assert_shared(client, client->server->mr, 1);
	post(client->server, IBV_WR_RDMA_WRITE, .length = 8);
	expect_wc(client->server->cq, 0, IBV_WC_SUCCESS);
	descriptors = count_descriptors();
	mappings = count_mappings("-s ");
	files = count_fabric_files();

	for (int round = 0; round < VICTIMS; round++) {
		struct endpoint *ep =
			warm_pair(client->server->pd, opcodes[round % ARRAY_SIZE(opcodes)]);

		if (in_child())
			return;
		peer_kill(ep->peer);
		descriptors++; /* the harness's socket */
		assert_ok(release(ep->qp));
		assert_ok(release(ep->cq));
		assert_ok(release(ep->mr));
	}
	wait_until(count_descriptors() <= descriptors);
	wait_until(count_mappings("-s ") <= mappings);
	wait_until(count_fabric_files() <= files);
	assert_shared(client, client->server->mr, 2);
}

static __attribute__((noreturn)) void come_and_go(struct peer *parent)
{
	peer_sync(parent);
	for (;;) {
		struct endpoint *a, *b;

		endpoint_loopback(NULL, &a, &b);
		assert_true(release_all());
	}
}

TEST(death_while_joining_or_leaving_spoils_nothing)
{
	struct client *client = client_start(NULL);
	size_t files = count_fabric_files();

	chance_seed(1);
	for (int round = 0; round < 4 * VICTIMS; round++) {
		struct peer *peer = peer_fork();

		if (in_child())
			come_and_go(peer);
		peer_sync(peer);
		usleep(pick(4000));
		peer_kill(peer);
	}
	assert_shared(client, client->server->mr, 1);
	client = client_start(NULL);
	assert_shared(client, client->server->mr, 2);
	peer_join(client->server->peer);
	wait_until(count_fabric_files() <= files);
}
