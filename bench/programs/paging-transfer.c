/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * RDMA writes from one on-demand region to another, and process_vm_writev() between
 * the same buffers. Each way is timed once into untouched pages, then many times over.
 */
#include <infiniband/arbeldv.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "common/buffer.h"
#include "common/endpoint.h"
#include "common/program.h"
#include "common/team.h"

#define ACCESS (IBV_ACCESS_ON_DEMAND | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

enum {
	WRITER,
	TARGET
};

static uint32_t size;
static uint64_t repeats;
static struct {
	uint32_t qpns[2];
	struct remote_buffer region;
	pid_t pid;
} * shared;

static void write_by_rdma(struct ibv_qp *qp, const struct ibv_mr *mr)
{
	post_rdma(qp, IBV_WR_RDMA_WRITE, local_slice(mr, 0, size), shared->region);
	wait_completion(qp->send_cq);
}

static void write_by_system_call(struct ibv_qp *qp, const struct ibv_mr *mr)
{
	struct iovec from = { mr->addr, size }, to = { u64_to_ptr(shared->region.address), size };

	if (process_vm_writev(shared->pid, &from, 1, &to, 1, 0) != (ssize_t)size)
		err(EXIT_FAILURE, "process_vm_writev");
}

static const struct way {
	const char *cold, *resident;
	void (*write)(struct ibv_qp *qp, const struct ibv_mr *mr);
} ways[] = {
	{ "bare_cold", "bare_resident", write_by_system_call },
	{ "cold", "resident", write_by_rdma },
};

/* Both members call it. The target sleeps while the writer works, and then checks the data. */
static void time_writes(unsigned int rank, struct ibv_qp *qp, const struct ibv_mr *mr,
			const struct way *way, bool cold)
{
	uint64_t count = cold ? 1 : repeats, seed = 2 * (way - ways) + cold;

	if (rank == WRITER)
		pattern_fill(mr->addr, size, seed);
	else if (cold && madvise(mr->addr, size, MADV_DONTNEED))
		err(EXIT_FAILURE, "madvise");
	team_barrier();
	if (rank == WRITER) {
		uint64_t start = monotonic_ns();

		for (uint64_t i = 0; i < count; i++)
			way->write(qp, mr);
		print_figure(cold ? way->cold : way->resident,
			     size / GIB * count / (ns_since(start) / NSEC_PER_SEC));
	}
	team_barrier();
	pattern_verify(mr->addr, size, seed);
}

static void measure(unsigned int rank)
{
	struct endpoint endpoint = endpoint_open();
	struct ibv_mr *mr = CREATED(ibv_reg_mr(endpoint.pd, buffer_map(size), size, ACCESS));
	struct ibv_qp *qp = endpoint_pair(&endpoint, rank, 1, shared->qpns);
	struct arbeldv_paging_stats stats;

	if (rank == TARGET) {
		shared->region = remote_slice(mr, 0);
		shared->pid = getpid();
	}
	for (const struct way *way = ways; way < ways + ARRAY_SIZE(ways); way++) {
		time_writes(rank, qp, mr, way, true);
		time_writes(rank, qp, mr, way, false);
	}
	CHECK(arbeldv_query_paging(endpoint.context, &stats, sizeof(stats)));
	print_figure(rank == WRITER ? "writer_faults" : "target_faults", stats.faults);
	team_barrier();
	endpoint_close(&endpoint);
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 2, "BYTES REPEATS");
	size = parse_number(argv[1], sizeof(uint64_t), UINT64_C(1) << 30);
	repeats = parse_number(argv[2], 1, UINT32_MAX);
	shared = team_share(sizeof(*shared));
	team_run(2, measure);
	return EXIT_SUCCESS;
}
