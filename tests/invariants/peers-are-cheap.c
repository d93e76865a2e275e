// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A job of many processes fits the usual limit on descriptors, and starts all at once. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "softhca/layout/fabric.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"

#define RANKS 24
/* With this limit, the adoption files of only some of the peers are kept open. */
#define DESCRIPTOR_LIMIT 64
#define KEPT_FILES (DESCRIPTOR_LIMIT / 8)

struct job {
	pthread_barrier_t barrier;
	struct address addresses[RANKS][RANKS];
};

/* Each rank takes its peers in the order that has most pairs connect to each other at once. */
static void run_rank(struct job *job, unsigned int rank)
{
	struct endpoint *ends[RANKS];
	struct ibv_pd *pd = open_pd();
	size_t before;

	assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT }));
	for (unsigned int other = 0; other < RANKS; other++) {
		ends[other] = endpoint_open(OPTIONS(.pd = pd));
		job->addresses[rank][other] = ends[other]->local;
	}
	before = count_descriptors();
	pthread_barrier_wait(&job->barrier);
	for (unsigned int round = 0; round < RANKS; round++) {
		unsigned int other = (RANKS + round - rank) % RANKS;

		endpoint_aim(ends[other], &job->addresses[other][rank]);
		endpoint_connect(ends[other]);
	}
	pthread_barrier_wait(&job->barrier);
	for (unsigned int other = 0; other < RANKS; other++) {
		fill_pattern(ends[other]->buffer, PAGE, rank);
		complete(ends[other], IBV_WR_RDMA_WRITE, .length = PAGE, .remote_offset = PAGE);
	}
	wait_until(count_mappings("/memfd:arbel-segment") == RANKS &&
		   count_descriptors() <= before + RANKS - 1 + KEPT_FILES);
	pthread_barrier_wait(&job->barrier);
	for (unsigned int other = 0; other < RANKS; other++)
		assert_pattern(ends[other]->buffer + PAGE, PAGE, other);
}

TEST(peer_costs_one_descriptor)
{
	struct job *job = (void *)buffer_alloc(BUFFER_FILE, sizeof(*job));
	pthread_barrierattr_t shared;

	assert_ok(pthread_barrierattr_init(&shared));
	assert_ok(pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED));
	assert_ok(pthread_barrier_init(&job->barrier, &shared, RANKS));
	for (unsigned int rank = 0; rank < RANKS; rank++) {
		peer_fork();
		if (in_child()) {
			run_rank(job, rank);
			return;
		}
	}
}

TEST(channel_costs_one_descriptor_and_survives_renumbering)
{
	struct ibv_context *context = open_device();
	size_t before = count_descriptors();
	struct ibv_comp_channel *channel = own(ibv_create_comp_channel(context));
	int cm = own_fd(open("/dev/infiniband/rdma_cm", O_RDWR | O_CLOEXEC));
	struct endpoint *a, *b;
	int old, ends[2];

	assert_int_equal(count_descriptors(), before + 2);
	assert_true(cm > channel->fd);

	endpoint_loopback(OPTIONS(.channel = true), &a, &b);
	old = a->cq->channel->fd;
	a->cq->channel->fd = dup(old);
	assert_ok(pipe(ends));
	own_fd(ends[0]);
	assert_int_equal(own_fd(dup2(own_fd(ends[1]), old)), old);
	assert_ok(ibv_req_notify_cq(a->cq, 0));
	complete(a, IBV_WR_RDMA_WRITE, .length = 8);
	expect_cq_event(a->cq);
	assert_false(readable_within(ends[0], 0));
}

/* It holds what a process holds that is stopped on its way in. */
TEST(process_that_is_stopped_while_it_joins_keeps_nobody_out)
{
	struct flock lock = { .l_type = F_RDLCK, .l_start = FABRIC_JOIN_BYTE, .l_len = 1 };
	int directory, file;

	assert_ok(release(open_device()));
	directory = own_fd(open(fabric_path(), O_PATH | O_CLOEXEC));
	file = own_fd(openat(directory, FABRIC_FILE, O_RDWR | O_CLOEXEC));
	assert_ok(fcntl(file, F_OFD_SETLK, &lock));
	open_device();
}
