// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A hostile peer at either end of a request ring. No byte may change that the keys do not open to
 * it, nothing may hang, and the rings to and from another process must go on working.
 *
 * Two children are real members of the fabric. The bystander behaves. The partner's device is given
 * blank pages in place of its two rings, and the input plays its part in our mappings of them.
 */
#include "tests/fuzz/ring.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/find-ring.h"

#define NAP_US 20
#define MAX_TURNS 200000

struct milestone milestones[] = {
	[SLOT_DONE] = { "slots carried out" },
	[SLOT_REFUSED] = { "slots refused" },
	[SLOT_NOT_READY] = { "slots that found no receive" },
	[RECEIVED] = { "receives completed" },
	[LONG_RECEIVED] = { "receives of several fragments completed" },
	[SENT] = { "requests completed" },
	[FETCHED] = { "reads and atomics completed" },
	[FAILED] = { "requests failed by their answers" },
	[PIPELINED] = { "answers given with many slots filled" },
	{},
};

/* For a child, which replies with its end to all but SAY. */
struct order {
	enum {
		CONNECT,
		ADD,
		GO_BLIND,
		SAY
	} action;
	enum ibv_qp_type type;
	uint32_t value; /* a PSN, or a message's type */
	struct end parent;
};

struct end bystander_end;

static int partner, bystander;
static struct ibv_qp *sound;
/* Of each process: a counter for the other end, and room for the result of our own add. */
static struct ibv_mr *counter;
static uint64_t adds;

void keep_waiting(unsigned int *turns)
{
	require(*turns < MAX_TURNS);
	if ((*turns)++)
		usleep(NAP_US);
}

enum ibv_qp_state state_of(struct ibv_qp *qp, uint32_t *rq_psn)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	require(!ibv_query_qp(qp, &attr, IBV_QP_STATE | IBV_QP_RQ_PSN, &init));
	if (rq_psn)
		*rq_psn = attr.rq_psn;
	return attr.qp_state;
}

static void connect_qp(struct ibv_qp *qp, uint32_t qpn, uint32_t psn, uint8_t rnr_retry)
{
	loop_move(qp, IBV_QPS_RESET);
	loop_connect(qp, (struct ibv_qp_attr){ .path_mtu = IBV_MTU_1024,
					       .ah_attr = loop_address(qp->context),
					       .dest_qp_num = qpn,
					       .rq_psn = psn,
					       .sq_psn = psn,
					       .max_rd_atomic = LOOP_DEPTH,
					       .rnr_retry = rnr_retry });
}

/* Memory that is not adopted, so that a peer needs a ring to reach it. */
static struct ibv_mr *expose(struct ibv_pd *pd, size_t size)
{
	struct ibv_mr *mr =
		ibv_reg_mr(pd, calloc(1, size), size, IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS);

	require(mr);
	return mr;
}

static struct end end_of(const struct ibv_qp *qp)
{
	return (struct end){ qp->qp_num, counter->rkey, (uintptr_t)counter->addr };
}

/* Returns what the other end's counter held. */
static uint64_t add_one(struct ibv_qp *qp, struct end other)
{
	uint64_t *result = (uint64_t *)counter->addr + 1;
	struct ibv_sge sge = { (uintptr_t)result, sizeof(*result), counter->lkey };
	struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
					.send_flags = IBV_SEND_SIGNALED,
					.sg_list = &sge,
					.num_sge = 1,
					.wr.atomic = { other.address, 1, 0, other.rkey } };
	unsigned int turns = 0;
	struct ibv_wc wc;

	require(!ibv_post_send(qp, &wr, &bad));
	while (!ibv_poll_cq(qp->send_cq, 1, &wc))
		keep_waiting(&turns);
	require(wc.status == IBV_WC_SUCCESS);
	return *result;
}

/* The device's connection to the parent. */
static int find_member_socket(int orders)
{
	for (int fd = 0; fd < getdtablesize(); fd++) {
		struct ucred other;

		if (fd != orders &&
		    !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other,
				&(socklen_t){ sizeof(other) }) &&
		    other.pid == getppid())
			return fd;
	}
	abort();
}

static void go_blind(void)
{
	struct request_ring *rings[2];

	require(find_rings(rings, ARRAY_SIZE(rings)) == ARRAY_SIZE(rings));
	for (size_t i = 0; i < ARRAY_SIZE(rings); i++)
		require(mmap(rings[i], RING_AREA_SIZE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == rings[i]);
}

static void *idle(void *unused)
{
	for (;;)
		pause();
	return NULL;
}

static _Noreturn void obey(int orders)
{
	struct ibv_qp *qps[IBV_QPT_UD + 1] = {};
	int member_socket = -1;
	struct order order;
	struct ibv_pd *pd;
	pthread_t thread;

	require(!pthread_create(&thread, NULL, idle, NULL));
	pd = loop_open_pd();
	counter = expose(pd, PARTNER_BYTES);
	for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UD; type++)
		qps[type] = loop_create_qp(pd, type, NULL);
	while (recv(orders, &order, sizeof(order), 0) == sizeof(order)) {
		struct ibv_qp *qp = qps[order.type ?: IBV_QPT_RC];
		const struct message message = { .type = order.value };
		const struct end end = end_of(qp);

		if (order.action == SAY) {
			send(member_socket, &message, sizeof(message), MSG_NOSIGNAL);
			continue;
		}
		if (order.action == CONNECT) {
			connect_qp(qp, order.parent.qpn, order.value, 0);
		} else if (order.action == ADD) {
			require(add_one(qp, order.parent) == adds++);
		} else {
			member_socket = find_member_socket(orders);
			go_blind();
		}
		send(orders, &end, sizeof(end), MSG_NOSIGNAL);
	}
	_Exit(EXIT_SUCCESS);
}

static int start_child(void)
{
	int sockets[2];
	pid_t pid;

	require(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets));
	require((pid = fork()) >= 0);
	close(sockets[!!pid]);
	if (pid)
		return sockets[0];
	require(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	obey(sockets[1]);
}

static struct end ask(int child, struct order order)
{
	struct end end = {};

	require(TEMP_FAILURE_RETRY(send(child, &order, sizeof(order), 0)) == sizeof(order));
	require(order.action == SAY ||
		TEMP_FAILURE_RETRY(recv(child, &end, sizeof(end), 0)) == sizeof(end));
	return end;
}

static struct end connect_to(int child, struct ibv_qp *qp, uint32_t psn, uint8_t rnr_retry)
{
	struct end end = ask(child, (struct order){ CONNECT, qp->qp_type, psn, end_of(qp) });

	connect_qp(qp, end.qpn, psn, rnr_retry);
	return end;
}

struct end connect_to_partner(struct ibv_qp *qp, uint32_t psn, uint8_t rnr_retry)
{
	return connect_to(partner, qp, psn, rnr_retry);
}

void partner_says(enum message_type type)
{
	ask(partner, (struct order){ SAY, .value = type });
}

static void check_bystander(void)
{
	require(add_one(sound, bystander_end) == adds++);
	ask(bystander, (struct order){ ADD, .parent = end_of(sound) });
	require(*(uint64_t *)counter->addr == adds);
}

/* An atomic each way opens the two rings, one after the other. */
static void open_partners_rings(struct request_ring **ours, struct request_ring **theirs)
{
	struct ibv_qp *qp = loop_create_qp(counter->pd, IBV_QPT_RC, NULL);
	struct request_ring *rings[2];

	add_one(qp, connect_to_partner(qp, 0, 0));
	require(find_rings(ours, 1) == 1);
	ask(partner, (struct order){ ADD, .parent = end_of(qp) });
	require(find_rings(rings, ARRAY_SIZE(rings)) == ARRAY_SIZE(rings));
	*theirs = rings[rings[0] == *ours];
	ask(partner, (struct order){ GO_BLIND });
	*(uint64_t *)counter->addr = 0;
	loop_destroy_qp(qp);
}

void target_start(void)
{
	struct request_ring *ours, *theirs;
	struct ibv_pd *pd;

	partner = start_child();
	bystander = start_child();
	pd = loop_open_pd();
	counter = expose(ibv_alloc_pd(pd->context), 2 * sizeof(uint64_t));
	open_partners_rings(&ours, &theirs);
	sound = loop_create_qp(counter->pd, IBV_QPT_RC, NULL);
	bystander_end = connect_to(bystander, sound, 0, 0);
	owner_start(pd, theirs, sound);
	client_start(pd, ours);
}

void target_run(void)
{
	if (take_chance(2))
		client_run();
	else
		owner_run();
	check_bystander();
}
