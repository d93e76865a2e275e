/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* One rdma_cm connection after another between two processes, each with a new QP at both ends. */
#include <dirent.h>
#include <rdma/rdma_cma.h>

#include "common/program.h"
#include "common/team.h"

/* For a call that returns 0, or -1 with errno set. */
#define CHECK_CM(call) CHECK((call) ? errno : 0)

/* Enough for every table and ring that is used in rotation to have been touched. */
#define WARM_UP 2048
#define RESOLVE_MS 2000

struct usage {
	double kib, descriptors;
};

static struct {
	struct sockaddr_in address;
	struct usage server_growth;
} * shared;

static uint64_t cycles;
static struct rdma_event_channel *channel;
static struct ibv_cq *cq;

static struct rdma_cm_id *await_event(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	CHECK_CM(rdma_get_cm_event(channel, &event));
	if (event->event != type || event->status)
		errx(EXIT_FAILURE, "expected %s, got %s with status %d", rdma_event_str(type),
		     rdma_event_str(event->event), event->status);
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static void create_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attributes = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 16,
			 .max_recv_wr = 16,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};

	CHECK_CM(rdma_create_qp(id, NULL, &attributes));
}

static void destroy(struct rdma_cm_id *id)
{
	rdma_destroy_qp(id);
	CHECK_CM(rdma_destroy_id(id));
}

static void serve_once(void)
{
	struct rdma_cm_id *id = await_event(RDMA_CM_EVENT_CONNECT_REQUEST);

	create_qp(id);
	CHECK_CM(rdma_accept(id, NULL));
	await_event(RDMA_CM_EVENT_ESTABLISHED);
	await_event(RDMA_CM_EVENT_DISCONNECTED);
	CHECK_CM(rdma_disconnect(id));
	destroy(id);
}

static void connect_once(void)
{
	struct rdma_cm_id *id;

	CHECK_CM(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	CHECK_CM(rdma_resolve_addr(id, NULL, (struct sockaddr *)&shared->address, RESOLVE_MS));
	await_event(RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK_CM(rdma_resolve_route(id, RESOLVE_MS));
	await_event(RDMA_CM_EVENT_ROUTE_RESOLVED);
	create_qp(id);
	CHECK_CM(rdma_connect(id, NULL));
	await_event(RDMA_CM_EVENT_ESTABLISHED);
	CHECK_CM(rdma_disconnect(id));
	await_event(RDMA_CM_EVENT_DISCONNECTED);
	destroy(id);
}

static struct usage usage_since(struct usage before)
{
	DIR *directory = CREATED(opendir("/proc/self/fd"));
	struct usage usage = { -before.kib, -before.descriptors };

	while (readdir(directory))
		usage.descriptors++;
	closedir(directory);
	usage.kib += memory_kib();
	return usage;
}

/* The client has one too, though it does not listen: it keeps librdmacm's protection domain. */
static struct rdma_cm_id *bind_to_loopback(void)
{
	struct sockaddr_in address = { AF_INET, 0, { htobe32(INADDR_LOOPBACK) }, {} };
	struct rdma_cm_id *id;

	channel = CREATED(rdma_create_event_channel());
	CHECK_CM(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	CHECK_CM(rdma_bind_addr(id, (struct sockaddr *)&address));
	cq = CREATED(ibv_create_cq(id->verbs, 32, NULL, NULL, 0));
	return id;
}

static void measure(unsigned int rank)
{
	void (*cycle)(void) = rank ? connect_once : serve_once;
	struct rdma_cm_id *id = bind_to_loopback();
	struct usage usage = {};
	uint64_t start;
	double seconds;

	if (!rank) {
		CHECK_CM(rdma_listen(id, 0));
		shared->address = id->route.addr.src_sin;
	}
	team_barrier();
	usage_since(usage); /* its own first use takes memory */
	for (uint64_t i = 0; i < WARM_UP; i++)
		cycle();
	usage = usage_since(usage);
	start = monotonic_ns();
	for (uint64_t i = 0; i < cycles; i++)
		cycle();
	seconds = ns_since(start) / NSEC_PER_SEC;
	usage = usage_since(usage);
	if (!rank)
		shared->server_growth = usage;
	team_barrier();
	if (rank) {
		print_figure("rate", (double)cycles / seconds);
		print_figure("memory", usage.kib + shared->server_growth.kib);
		print_figure("descriptors", usage.descriptors + shared->server_growth.descriptors);
	}
	team_barrier();
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 1, "CYCLES");
	cycles = parse_number(argv[1], 1, UINT32_MAX);
	shared = team_share(sizeof(*shared));
	team_run(2, measure);
	return EXIT_SUCCESS;
}
