/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * One process sleeps on a sync event; another wakes it with a plain RDMA
 * fetch-and-add. The waker uses nothing but standard verbs and the exported handle.
 *
 *	cc sync-wakeup.c -larbel -libverbs && arbel-run ./a.out
 */
#include <err.h>
#include <errno.h>
#include <infiniband/arbeldv.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PORT 1
#define INITIAL_VALUE UINT64_C(40)
#define INCREMENT UINT64_C(2)
#define AWAITED_VALUE (INITIAL_VALUE + INCREMENT)
#define PATIENCE_MS 10000

struct endpoint {
	int socket; /* to the other process, for set-up only */
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
};

struct qp_address {
	union ibv_gid gid;
	uint32_t qpn;
	uint32_t lid;
};

/* Most verbs return 0 or an errno. */
static void check(int error, const char *what)
{
	errno = error;
	if (error)
		err(EXIT_FAILURE, "%s", what);
}

/* Constructors return NULL and set errno. */
static void *created(void *object, const char *what)
{
	if (!object)
		err(EXIT_FAILURE, "%s", what);
	return object;
}

static void tell_peer(const struct endpoint *self, const void *message, size_t size)
{
	if (send(self->socket, message, size, MSG_NOSIGNAL) < 0)
		err(EXIT_FAILURE, "writing to the other process");
}

static void hear_peer(const struct endpoint *self, void *message, size_t size)
{
	if (recv(self->socket, message, size, 0) != (ssize_t)size)
		errx(EXIT_FAILURE, "the other process has gone");
}

static struct ibv_context *open_arbel(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	for (int i = 0; devices && devices[i] && !context; i++)
		if (arbeldv_is_supported(devices[i]))
			context = created(ibv_open_device(devices[i]), "ibv_open_device");
	if (!context)
		errx(EXIT_FAILURE, "no Arbel device; run this under arbel-run");
	ibv_free_device_list(devices);
	return context;
}

static void open_endpoint(struct endpoint *self)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_send_sge = 1 },
	};

	self->context = open_arbel();
	self->pd = created(ibv_alloc_pd(self->context), "ibv_alloc_pd");
	self->channel = created(ibv_create_comp_channel(self->context), "ibv_create_comp_channel");
	self->cq =
		created(ibv_create_cq(self->context, 1, NULL, self->channel, 0), "ibv_create_cq");
	check(ibv_req_notify_cq(self->cq, 0), "ibv_req_notify_cq");
	attr.send_cq = self->cq;
	attr.recv_cq = self->cq;
	self->qp = created(ibv_create_qp(self->pd, &attr), "ibv_create_qp");
}

static void close_endpoint(const struct endpoint *self)
{
	check(ibv_destroy_qp(self->qp), "ibv_destroy_qp");
	check(ibv_destroy_cq(self->cq), "ibv_destroy_cq");
	check(ibv_destroy_comp_channel(self->channel), "ibv_destroy_comp_channel");
	check(ibv_dealloc_pd(self->pd), "ibv_dealloc_pd");
	if (ibv_close_device(self->context))
		err(EXIT_FAILURE, "ibv_close_device");
}

static struct qp_address swap_addresses(const struct endpoint *self)
{
	struct qp_address address = { .qpn = self->qp->qp_num };
	struct ibv_port_attr port;

	check(ibv_query_port(self->context, PORT, &port), "ibv_query_port");
	address.lid = port.lid;
	if (ibv_query_gid(self->context, PORT, 0, &address.gid))
		err(EXIT_FAILURE, "ibv_query_gid");

	tell_peer(self, &address, sizeof(address));
	hear_peer(self, &address, sizeof(address));
	return address;
}

static void move_qp(struct ibv_qp *qp, enum ibv_qp_state state, struct ibv_qp_attr attr, int mask)
{
	attr.qp_state = state;
	check(ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask), "ibv_modify_qp");
}

static void connect_endpoint(const struct endpoint *self)
{
	struct qp_address peer = swap_addresses(self);
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qp_access_flags = IBV_ACCESS_REMOTE_ATOMIC,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer.qpn,
		.ah_attr.port_num = PORT,
		.ah_attr.dlid = peer.lid,
		.ah_attr.is_global = 1,
		.ah_attr.grh = { .dgid = peer.gid, .hop_limit = 1 },
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.timeout = 14,
		.retry_cnt = 7,
	};

	move_qp(self->qp, IBV_QPS_INIT, attr,
		IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS);
	move_qp(self->qp, IBV_QPS_RTR, attr,
		IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_AV | IBV_QP_MAX_DEST_RD_ATOMIC |
			IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER);
	move_qp(self->qp, IBV_QPS_RTS, attr,
		IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_SQ_PSN);
}

/* Sleeps in the kernel until the CQ has a completion. A sync event needs nothing special here. */
static struct ibv_wc sleep_for_completion(const struct endpoint *self)
{
	struct pollfd channel = { .fd = self->channel->fd, .events = POLLIN };
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *cq_context;

	if (poll(&channel, 1, PATIENCE_MS) != 1)
		errx(EXIT_FAILURE, "no completion event came");
	if (ibv_get_cq_event(self->channel, &cq, &cq_context))
		err(EXIT_FAILURE, "ibv_get_cq_event");
	ibv_ack_cq_events(cq, 1);

	if (ibv_poll_cq(cq, 1, &wc) != 1)
		errx(EXIT_FAILURE, "an event came without a completion");
	if (wc.status != IBV_WC_SUCCESS)
		errx(EXIT_FAILURE, "the completion failed: %s", ibv_wc_status_str(wc.status));
	return wc;
}

static void sleeper(const struct endpoint *self)
{
	struct arbeldv_sync_init_attr attr = { .cq = self->cq, .access = IBV_ACCESS_REMOTE_ATOMIC };
	struct arbeldv_sync_handle handle;
	struct arbeldv_sync *sync;
	struct ibv_wc wc;

	sync = created(arbeldv_create_sync(self->pd, &attr, sizeof(attr)), "arbeldv_create_sync");
	check(arbeldv_sync_set(sync, INITIAL_VALUE), "arbeldv_sync_set");
	check(arbeldv_sync_arm(sync, UINT64_MAX, ARBELDV_SYNC_GE, AWAITED_VALUE, 0),
	      "arbeldv_sync_arm");
	check(arbeldv_sync_export(sync, &handle), "arbeldv_sync_export");

	printf("sleeper: the counter is %" PRIu64 "; sleeping until it reaches %" PRIu64 "\n",
	       arbeldv_sync_get(sync), AWAITED_VALUE);
	tell_peer(self, &handle, sizeof(handle));
	wc = sleep_for_completion(self);

	printf("sleeper: woken with the counter at %" PRIu64 "\n", arbeldv_wc_sync_value(&wc));
	if (wc.opcode != ARBELDV_WC_SYNC || arbeldv_wc_sync_value(&wc) != AWAITED_VALUE ||
	    arbeldv_sync_get(sync) != AWAITED_VALUE)
		errx(EXIT_FAILURE, "expected a sync event with the value %" PRIu64, AWAITED_VALUE);

	/* The counter and the QP must last until the waker has its answer. */
	hear_peer(self, &(char){ 0 }, 1);
	check(arbeldv_destroy_sync(sync), "arbeldv_destroy_sync");
}

/* Returns the counter's previous value. */
static uint64_t fetch_and_add(const struct endpoint *self, const struct arbeldv_sync_handle *handle,
			      uint64_t amount)
{
	uint64_t previous = 0;
	struct ibv_mr *mr =
		created(ibv_reg_mr(self->pd, &previous, sizeof(previous), IBV_ACCESS_LOCAL_WRITE),
			"ibv_reg_mr");
	struct ibv_sge result = { (uintptr_t)&previous, sizeof(previous), mr->lkey };
	struct ibv_send_wr *bad_wr;
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &result,
		.num_sge = 1,
		.wr.atomic.compare_add = amount,
	};

	check(arbeldv_sync_import(handle, &wr.wr.atomic.remote_addr, &wr.wr.atomic.rkey),
	      "arbeldv_sync_import");
	check(ibv_post_send(self->qp, &wr, &bad_wr), "ibv_post_send");
	sleep_for_completion(self);
	check(ibv_dereg_mr(mr), "ibv_dereg_mr");
	return previous;
}

static void waker(const struct endpoint *self)
{
	struct arbeldv_sync_handle handle;
	uint64_t previous;

	hear_peer(self, &handle, sizeof(handle));
	/* Only so that the sleeper really is asleep: an earlier add would not be lost. */
	usleep(100000);

	printf("waker:   adding %" PRIu64 " with a remote fetch-and-add\n", INCREMENT);
	previous = fetch_and_add(self, &handle, INCREMENT);
	if (previous != INITIAL_VALUE)
		errx(EXIT_FAILURE, "fetched %" PRIu64 ", not %" PRIu64, previous, INITIAL_VALUE);
	tell_peer(self, "", 1);
}

static void play(void (*role)(const struct endpoint *), int socket)
{
	struct endpoint self = { .socket = socket };

	open_endpoint(&self);
	connect_endpoint(&self);
	role(&self);
	close_endpoint(&self);
}

int main(void)
{
	int sockets[2];
	int status;
	pid_t child;

	setlinebuf(stdout);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets))
		err(EXIT_FAILURE, "socketpair");

	/* Each process opens the device for itself, after the fork. */
	child = fork();
	if (child < 0)
		err(EXIT_FAILURE, "fork");
	if (child == 0) {
		close(sockets[0]);
		play(waker, sockets[1]);
		return EXIT_SUCCESS;
	}

	close(sockets[1]);
	play(sleeper, sockets[0]);
	if (waitpid(child, &status, 0) < 0 || status)
		errx(EXIT_FAILURE, "the waker failed");
	return EXIT_SUCCESS;
}
