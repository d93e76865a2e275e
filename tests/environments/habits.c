// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What programs do to their descriptors, signals and processes while the device is open. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <limits.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "tests/environments/exchange.h"

#define ENDPOINT OPTIONS(.channel = true, .size = EXCHANGE_SIZE)
#define FIRST_FREE 3
#define LAST_TRIED 1000

static void close_each(int first, int last)
{
	for (int fd = first; fd <= last && fd <= LAST_TRIED; fd++)
		close(fd);
}

static void close_each_bare(int first, int last)
{
	for (int fd = first; fd <= last && fd <= LAST_TRIED; fd++)
		syscall(SYS_close, fd);
}

static void close_by_range(int first, int last)
{
	assert_ok(close_range(first, last, 0));
}

static void close_by_bare_range(int first, int last)
{
	assert_ok(syscall(SYS_close_range, first, last, 0));
}

static void close_the_rest(int first, int last)
{
	if (last == INT_MAX)
		closefrom(first);
	else
		close_each(first, last);
}

static void overwrite_each(int first, int last)
{
	for (int fd = first; fd <= last && fd <= LAST_TRIED; fd++)
		if (dup2(STDERR_FILENO, fd) < 0)
			assert_int_equal(errno, EBUSY);
	close_each(first, last);
}

static const struct sweep {
	const char *name;
	void (*run)(int first, int last);
} sweeps[] = {
	{ "close", close_each },	   { "bare_close", close_each_bare },
	{ "close_range", close_by_range }, { "bare_close_range", close_by_bare_range },
	{ "closefrom", close_the_rest },   { "dup2", overwrite_each },
};

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/* Also shows that the sweep reaches the program's own, on both sides of the model's. */
static void sweep_except(const struct sweep *sweep, int *kept, size_t count)
{
	int low = dup(STDERR_FILENO), high = fcntl(low, F_DUPFD, LAST_TRIED), first = FIRST_FREE;

	qsort(kept, count, sizeof(*kept), compare);
	for (size_t i = 0; i < count; first = kept[i++] + 1)
		if (first < kept[i])
			sweep->run(first, kept[i] - 1);
	sweep->run(first, INT_MAX);
	assert_true(fcntl(low, F_GETFD) < 0 && high >= 0 && fcntl(high, F_GETFD) < 0);
}

TEST_EACH(unknown_descriptors_may_be_closed, sweeps)
{
	struct endpoint *ep = endpoint_pair(ENDPOINT);
	int kept[] = { ep->context->cmd_fd, ep->context->async_fd, ep->cq->channel->fd,
		       ep->peer->socket };

	exchange(ep, 1);
	sweep_except(row, kept, ARRAY_SIZE(kept));
	exchange(ep, 2);
	exchange(endpoint_to(ep->peer, ENDPOINT), 3);
}

/* With a short timeout, for a test in which the other end vanishes. */
static struct endpoint *impatient_pair(void)
{
	struct endpoint *ep = endpoint_fork(ENDPOINT);

	ep->attr.timeout = 8;
	endpoint_connect(ep);
	return ep;
}

static void abandon(struct endpoint *ep)
{
	void *objects[] = { ep->qp, ep->cq->channel, ep->cq, ep->mr, ep->pd, ep->context };

	for (size_t i = 0; i < ARRAY_SIZE(objects); i++)
		disown(objects[i]);
}

TEST_EACH(closing_the_device_too_ends_its_qps_and_it_opens_again, sweeps)
{
	struct endpoint *ep = impatient_pair();

	exchange(ep, 1);
	if (in_child()) {
		abandon(ep);
		sweep_except(row, &ep->peer->socket, 1);
	}
	peer_sync(ep->peer);
	if (in_parent()) {
		post(ep, IBV_WR_RDMA_WRITE, .length = 8);
		expect_wc(ep->cq, 0, IBV_WC_RETRY_EXC_ERR);
	}
	exchange(endpoint_to(ep->peer, ENDPOINT), 2);
}

TEST(the_connection_manager_survives_a_sweep)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct rdma_event_channel *channel;
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;
	struct peer *peer = peer_fork();

	if (in_parent())
		return;
	channel = rdma_create_event_channel();
	assert_non_null(channel);
	assert_ok(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	sweep_except(&sweeps[0], (int[]){ peer->socket, channel->fd }, 2);
	assert_ok(rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, PATIENCE_MS));
	assert_true(readable_within(channel->fd, PATIENCE_MS));
	assert_ok(rdma_get_cm_event(channel, &event));
	assert_int_equal(event->event, RDMA_CM_EVENT_ADDR_RESOLVED);
}

TEST(the_devices_descriptors_may_be_moved)
{
	struct endpoint *ep = endpoint_pair(ENDPOINT);
	int *fds[] = { &ep->context->cmd_fd, &ep->context->async_fd, &ep->cq->channel->fd };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		int copy = dup(*fds[i]);

		assert_ok(close(*fds[i]));
		*fds[i] = copy;
	}
	exchange(ep, 1);
}

/* What is then printed must not land in a segment or a socket of the model's. */
TEST(the_standard_descriptors_may_be_closed_first)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep;
	struct ibv_pd *pd;

	if (in_child())
		assert_ok(close_range(STDIN_FILENO, STDOUT_FILENO, 0));
	pd = open_pd();
	if (in_child())
		assert_true(pd->context->cmd_fd + pd->context->async_fd == STDOUT_FILENO);
	ep = endpoint_to(peer, OPTIONS(.pd = pd, .size = EXCHANGE_SIZE));
	exchange(ep, 1);
}

TEST(helpers_may_be_forked_and_spawned_amid_traffic)
{
	struct endpoint *ep = endpoint_pair(ENDPOINT);

	for (uint32_t round = 1; round <= 3; round++) {
		pid_t pid = fork();
		int status;

		if (!pid) {
			closefrom(FIRST_FREE);
			execlp("true", "true", NULL);
			_exit(EXIT_FAILURE);
		}
		assert_ok(
			system("ibv_devinfo >/dev/null")); /* NOLINT(cert-env33-c): a fixed text */
		exchange(ep, round);
		assert_int_equal(waitpid(pid, &status, 0), pid);
		assert_ok(status);
	}
}

TEST(exec_ends_the_qps_and_leaks_no_descriptor)
{
	struct endpoint *ep = impatient_pair();
	char listing[4096] = "";

	exchange(ep, 1);
	if (in_child()) {
		assert_int_equal(dup2(ep->peer->socket, STDOUT_FILENO), STDOUT_FILENO);
		assert_ok(execlp("ls", "ls", "-l", "/proc/self/fd/", NULL));
	}
	assert_in_range(recv(ep->peer->socket, listing, sizeof(listing) - 1, 0), 1, INT_MAX);
	assert_null(strstr(listing, "memfd:"));
	assert_null(strstr(listing, "anon_inode:"));
	assert_null(strstr(listing, getenv("ARBEL_FABRIC") ?: ""));
	post(ep, IBV_WR_RDMA_WRITE, .length = 8);
	expect_wc(ep->cq, 0, IBV_WC_RETRY_EXC_ERR);
}

/* As on hardware, what was open is of no use to the daemon, which opens the device anew. */
TEST(a_program_may_become_a_daemon)
{
	struct peer *peer = peer_fork();

	if (in_child()) {
		abandon(endpoint_open(ENDPOINT));
		assert_ok(daemon(false, true));
		sweep_except(&sweeps[0], &peer->socket, 1);
	}
	exchange(endpoint_to(peer, ENDPOINT), 1);
}

static volatile sig_atomic_t interruptions;

/* Only calls that are async-signal-safe, all of which pass through the shim. */
static void interrupt(int signal)
{
	int saved_errno = errno, fd = open("/dev/null", O_WRONLY | O_CLOEXEC);

	interruptions += write(fd, "", 1) == 1 && !close(dup(fd)) && !close(fd);
	errno = saved_errno;
}

/* With no SA_RESTART. The harness's own waits retry, and a verb must have no need to. */
TEST(signals_may_arrive_during_any_call)
{
	const struct itimerval often = { .it_interval.tv_usec = 100, .it_value.tv_usec = 100 };
	struct peer *peer = peer_fork();

	if (in_child()) {
		assert_ok(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, NULL));
		assert_ok(setitimer(ITIMER_REAL, &often, NULL));
	}
	for (uint32_t round = 1; round <= 20; round++) {
		struct endpoint *ep = endpoint_to(peer, ENDPOINT);
		void *objects[] = { ep->qp, ep->cq, ep->cq->channel, ep->mr, ep->pd, ep->context };

		exchange(ep, round);
		for (size_t i = 0; i < ARRAY_SIZE(objects); i++)
			assert_ok(release(objects[i]));
	}
	if (in_child()) {
		assert_ok(setitimer(ITIMER_REAL, &(struct itimerval){}, NULL));
		assert_true(interruptions > 0);
	}
}
