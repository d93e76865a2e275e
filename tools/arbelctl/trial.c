// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Under arbel-run: two processes use the device as any program does. A failure ends the process. */
#include <infiniband/verbs.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "softhca/base/config.h"
#include "tools/arbelctl/arbelctl.h"
#include "tools/arbelctl/doctor.h"
#include "tools/arbelctl/objects.h"

#define DEVICE "arbel0"
#define PORT 1
#define BUFFER_SIZE (1 << 20)
#define RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)
#define TIMEOUT_SECONDS 30

/* What each end tells the other. */
struct endpoint {
	uint64_t address;
	uint32_t rkey, qpn;
	struct ibv_ah_attr path;
};

static void require(bool holds, const char *call, int error)
{
	if (holds)
		return;
	report("%s failed: %s", call, strerror(error));
	exit(EXIT_FAILURE);
}

#define CREATE(function, ...)                                \
	({                                                   \
		__auto_type created = function(__VA_ARGS__); \
		require(created, #function, errno);          \
		created;                                     \
	})

#define CALL(function, ...)                        \
	do {                                       \
		int error = function(__VA_ARGS__); \
		require(!error, #function, error); \
	} while (0)

static struct ibv_pd *open_device(void)
{
	struct ibv_device **list = CREATE(ibv_get_device_list, NULL), **device = list;
	struct ibv_context *context;

	while (*device && strcmp(ibv_get_device_name(*device), DEVICE) != 0)
		device++;
	require(*device, "finding " DEVICE, ENODEV);
	context = CREATE(ibv_open_device, *device);
	ibv_free_device_list(list);
	return CREATE(ibv_alloc_pd, context);
}

static struct ibv_mr *register_pages(struct ibv_pd *pd, int fill)
{
	void *pages =
		mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(pages != MAP_FAILED, "mmap", errno);
	return CREATE(ibv_reg_mr, pd, memset(pages, fill, BUFFER_SIZE), BUFFER_SIZE, RIGHTS);
}

/* Also a barrier. If the other end has failed, it has said why. */
static struct endpoint swap(int socket, struct endpoint endpoint)
{
	if (send(socket, &endpoint, sizeof(endpoint), MSG_NOSIGNAL) < 0 ||
	    recv(socket, &endpoint, sizeof(endpoint), 0) != sizeof(endpoint))
		exit(EXIT_FAILURE);
	return endpoint;
}

static void connect_qp(struct ibv_qp *qp, const struct endpoint *other)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT,
	};
	struct ibv_qp_attr attr = { .port_num = PORT,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = other->qpn,
				    .ah_attr = other->path,
				    .timeout = 14 };

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		CALL(ibv_modify_qp, qp, &attr, IBV_QP_STATE | masks[attr.qp_state]);
}

static void write_to(struct ibv_qp *qp, const struct ibv_mr *source, const struct endpoint *other)
{
	struct ibv_sge sge = { (uintptr_t)source->addr, BUFFER_SIZE, source->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { other->address, other->rkey } },
			   *bad;
	struct ibv_wc wc = { .status = IBV_WC_GENERAL_ERR };

	CALL(ibv_post_send, qp, &wr, &bad);
	while (!ibv_poll_cq(qp->send_cq, 1, &wc))
		usleep(100);
	if (wc.status) {
		report("a write failed: %s", ibv_wc_status_str(wc.status));
		exit(EXIT_FAILURE);
	}
}

/* Each end writes to the other. Returns the region that was written to. */
static struct ibv_mr *exchange(int socket)
{
	struct ibv_pd *pd = open_device();
	struct ibv_mr *source = register_pages(pd, 1), *target = register_pages(pd, 0);
	struct ibv_cq *cq = CREATE(ibv_create_cq, pd->context, 2, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = CREATE(ibv_create_qp, pd, &init);
	struct endpoint endpoint = {
		(uintptr_t)target->addr, target->rkey, qp->qp_num, { .port_num = PORT }
	};
	struct ibv_port_attr port;

	CALL(ibv_query_port, pd->context, PORT, &port);
	endpoint.path.dlid = port.lid;
	endpoint = swap(socket, endpoint);
	connect_qp(qp, &endpoint);
	swap(socket, endpoint);
	write_to(qp, source, &endpoint);
	swap(socket, endpoint);
	require(!memcmp(source->addr, target->addr, BUFFER_SIZE), "comparing the bytes", EIO);
	return target;
}

/* The device itself says whether it has adopted the pages. */
static void judge_region(const struct ibv_mr *mr, const char *subject, bool has_threads)
{
	const char *whose = has_threads ? "a program with threads" : "a program with one thread";
	static const char *const remedies[UNMAPPED_REASONS] = {
		[UNMAPPED_FORCED] = "Unset ARBEL_MEMORY and ARBEL_PROFILE.",
		[UNMAPPED_UNDUMPABLE] = "Run a program that is readable and not set-user-id.",
		[UNMAPPED_LIMITS] = "Lift ulimit -d, ulimit -f and ulimit -v.",
		[UNMAPPED_RESOURCES] = "Mount /proc, and raise ulimit -n.",
	};
	struct process *process = processes;
	struct region region;

	require(members_refresh(), "reading the fabric", EPROTO);
	while (process < processes + FABRIC_MEMBERS - 1 && !process_matches(process, getpid()))
		process++;
	require(process_matches(process, getpid()), "finding this process in the fabric", ESRCH);
	CALL(process_open, process);
	for_each_entry(process, regions, index, &region)
	{
		uint8_t reason;

		if (region.tag != (REGION_OPEN | mr->lkey))
			continue;
		read_entry(process, unmapped_reasons, index, &reason);
		if (reason == MAPPED)
			finding(VERDICT_OK, subject, NULL, "peers map the buffers of %s", whose);
		else if (reason == UNMAPPED_THREADS && has_threads)
			finding(VERDICT_OK, subject, NULL,
				"peers map only the shared memory of %s, as from arbeldv_alloc_buf",
				whose);
		else
			finding(VERDICT_SLOW, subject, remedies[reason % ARRAY_SIZE(remedies)],
				"peers cannot map the buffers of %s: %s", whose,
				why_not_mapped(&region, reason));
	}
}

static void *idle(void *unused)
{
	for (;;)
		pause();
	return NULL;
}

int trial_command(const struct options *options)
{
	struct ibv_mr *target;
	pthread_t thread;
	int sockets[2];
	pid_t child;

	require(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), "socketpair", errno);
	child = fork();
	require(child >= 0, "fork", errno);
	alarm(TIMEOUT_SECONDS);
	close(sockets[!child]);
	target = exchange(sockets[!!child]);
	swap(sockets[!!child], (struct endpoint){ 0 });
	/* The device is left open, which is no leak to look for. */
	if (!child)
		_exit(EXIT_SUCCESS);
	waitpid(child, NULL, 0);
	finding(VERDICT_OK, "device", NULL, "two processes wrote to each other through " DEVICE);

	judge_region(target, "mapping", false);
	CALL(pthread_create, &thread, NULL, idle, NULL);
	judge_region(register_pages(target->pd, 1), "threads", true);
	_exit(EXIT_SUCCESS);
}
