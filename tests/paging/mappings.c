// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* An on-demand region follows the process's mappings, and losing one signals nobody. */
#include <stdlib.h>
#include <sys/syscall.h>

#include "tests/support/access.h"
#include "tests/support/chance.h"
#include "tests/support/paging.h"

#define SIZE (8 * PAGE)

static void move_pages(uint8_t *from, uint8_t *to, size_t size)
{
	assert_ptr_equal(mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to), to);
}

/* Each gets SIZE bytes and as many spare ones beyond them, and leaves zeros in the first. */
static void unmap_and_map(uint8_t *data)
{
	assert_ok(munmap(data, SIZE));
	assert_ptr_equal(
		mmap(data, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), data);
}

static void map_over(uint8_t *data)
{
	map_afresh(data, SIZE);
}

static void move_over(uint8_t *data)
{
	move_pages(data + SIZE, data, SIZE);
}

static void shrink_and_grow(uint8_t *data)
{
	assert_ok(munmap(data + SIZE, SIZE));
	assert_ptr_equal(mremap(data, SIZE, PAGE, 0), data);
	assert_ptr_equal(mremap(data, PAGE, SIZE, 0), data);
}

static void discard(uint8_t *data)
{
	assert_ok(madvise(data, SIZE, MADV_DONTNEED));
}

static const struct change {
	const char *name;
	void (*make)(uint8_t *data);
} changes[] = {
	{ "munmap", unmap_and_map },	      { "mmap", map_over },    { "mremap_over", move_over },
	{ "mremap_shrink", shrink_and_grow }, { "dontneed", discard },
};

TEST_EACH(new_pages_are_absent_and_then_used_after, changes)
{
	struct client *client = client_start(NULL);
	struct ibv_context *context = client->server->context;
	uint8_t *before = isolated_pages(PAGE + 2 * SIZE), *data = before + PAGE;
	uint32_t key = demand_region(client->server->pd, before, PAGE + SIZE)->rkey;
	uint64_t faults;

	fill_pattern(client->buffer, PAGE + SIZE, 1);
	expect_granted(client, IBV_WR_RDMA_WRITE, key, before, PAGE + SIZE);
	faults = faults_so_far(context);
	row->make(data);

	expect_granted(client, IBV_WR_RDMA_READ, key, before, PAGE);
	assert_int_equal(faults_so_far(context), faults);
	expect_granted(client, IBV_WR_RDMA_READ, key, data + PAGE, SIZE - PAGE);
	assert_int_equal(faults_so_far(context), faults + 1);
	assert_filled(client->buffer, SIZE - PAGE, 0);
	fill_pattern(client->buffer, SIZE, 2);
	expect_granted(client, IBV_WR_RDMA_WRITE, key, data, SIZE);
	assert_pattern(data, SIZE, 2);
}

TEST(a_page_comes_and_goes_whole)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(PAGE), *last = data + PAGE - 1;
	uint32_t key = demand_region(client->server->pd, data, PAGE)->rkey;
	uint64_t faults = faults_so_far(client->server->context);

	expect_granted(client, IBV_WR_RDMA_WRITE, key, last, 1);
	expect_granted(client, IBV_WR_RDMA_WRITE, key, data, 1);
	assert_int_equal(faults_so_far(client->server->context), faults + 1);
	assert_ok(madvise(data, 1, MADV_DONTNEED));
	expect_granted(client, IBV_WR_RDMA_WRITE, key, last, 1);
	assert_int_equal(faults_so_far(client->server->context), faults + 2);
}

TEST(moved_pages_are_found_at_their_new_address_only)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(2 * SIZE);
	uint32_t key = implicit_region(client->server->pd)->rkey;

	fill_pattern(data, SIZE, 1);
	expect_granted(client, IBV_WR_RDMA_READ, key, data, 2 * SIZE);
	move_pages(data, data + SIZE, SIZE);
	expect_denied(client, IBV_WR_RDMA_WRITE, key, data, SIZE);
	expect_granted(client, IBV_WR_RDMA_READ, key, data + SIZE, SIZE);
	assert_pattern(client->buffer, SIZE, 1);
}

TEST(deregistration_makes_pages_absent)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(SIZE);
	uint64_t faults = faults_so_far(client->server->context);

	for (uint64_t round = 1; round <= 2; round++) {
		struct ibv_mr *mr = demand_region(client->server->pd, data, SIZE);
		uint32_t key = mr->rkey;

		expect_granted(client, IBV_WR_RDMA_WRITE, key, data, SIZE);
		assert_int_equal(faults_so_far(client->server->context), faults + round);
		assert_ok(release(mr));
		expect_denied(client, IBV_WR_RDMA_WRITE, key, data, SIZE);
	}
}

static void unmap(uint8_t *data)
{
	assert_ok(munmap(data, SIZE));
}

/* As libc's own free() does. */
static void unmap_unseen(uint8_t *data)
{
	assert_ok(syscall(SYS_munmap, data, SIZE));
}

static void forbid(uint8_t *data)
{
	assert_ok(mprotect(data, SIZE, PROT_NONE));
}

/* The CPU would get SIGBUS. */
static void map_empty_file(uint8_t *data)
{
	int fd = own_fd(memfd_create("empty", MFD_CLOEXEC));

	assert_ptr_equal(mmap(data, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0),
			 data);
}

TEST_EACH(lost_pages_give_an_error_and_no_signal, accesses)
{
	static void (*const losses[])(uint8_t * data) = { unmap, unmap_unseen, forbid,
							  map_empty_file };
	struct attempt *attempt = attempt_open(row);
	uint8_t *data = isolated_pages(SIZE);
	uint32_t key = demand_region(attempt->client->server->pd, data, SIZE)->lkey;

	/* A short send would otherwise travel beside its completion. */
	for (size_t i = 0; i < 2 * ARRAY_SIZE(losses); i++) {
		map_afresh(data, SIZE);
		attempt_aim(attempt, key, data, i % 2 ? 16 : SIZE);
		attempt_succeed(attempt);
		losses[i / 2](data);
		attempt_post(attempt);
		attempt_expect_refused(attempt);
	}
}

TEST_EACH(read_only_pages_may_only_be_read, accesses)
{
	struct attempt *attempt = attempt_open(row);
	uint8_t *data = isolated_pages(SIZE);
	bool reads = row->kind & (ARBELDV_FAULT_LOCAL_READ | ARBELDV_FAULT_REMOTE_READ);
	uint32_t key = demand_region(attempt->client->server->pd, data, SIZE)->lkey;

	attempt_aim(attempt, key, data, SIZE);
	attempt_fill(attempt);
	assert_ok(mprotect(data, SIZE, PROT_READ));
	/* So the page is present, though not for writing. */
	assert_ok(ibv_advise_mr(attempt->client->server->pd, IBV_ADVISE_MR_ADVICE_PREFETCH,
				IBV_ADVISE_MR_FLAG_FLUSH,
				&(struct ibv_sge){ (uintptr_t)data, SIZE, key }, 1));
	attempt_post(attempt);
	if (reads) {
		attempt_complete(attempt);
		attempt_verify(attempt);
	} else {
		attempt_expect_refused(attempt);
	}
}

TEST(hole_spoils_only_the_requests_that_touch_it)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(3 * PAGE);
	uint32_t key = demand_region(client->server->pd, data, 3 * PAGE)->rkey;

	assert_ok(munmap(data + PAGE, PAGE));
	expect_granted(client, IBV_WR_RDMA_WRITE, key, data, PAGE);
	expect_granted(client, IBV_WR_RDMA_WRITE, key, data + 2 * PAGE, PAGE);
	fill_pattern(client->buffer, 3 * PAGE, 1);
	expect_denied(client, IBV_WR_RDMA_WRITE, key, data, 3 * PAGE);
	assert_filled(data + 2 * PAGE, PAGE, 0);

	/* A receive may be longer than its message. */
	post_recv(client->server, THROUGH(key, data, 3 * PAGE));
	expect_granted(client, IBV_WR_SEND, 0, 0, PAGE);
	server_expect(client, IBV_WC_SUCCESS);
	assert_pattern(data, PAGE, 1);
}

TEST(buffer_may_be_unmapped_before_its_receive_is_polled)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(SIZE);
	uint32_t key = demand_region(client->server->pd, data, SIZE)->lkey;

	for (int i = 0; i < 3; i++) {
		post_recv(client->server, .id = i, THROUGH(key, data, 16));
		expect_granted(client, IBV_WR_SEND, 0, 0, 16);
	}
	unmap(data);
	expect_wcs(client->server->cq, 0, 3, IBV_WC_SUCCESS);
}

#define TRAFFIC_SIZE (64 * PAGE)
#define TRAFFIC_ROUNDS 12

static const struct traffic {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length;
} traffics[] = {
	{ "short_write", IBV_WR_RDMA_WRITE, 8 }, { "write", IBV_WR_RDMA_WRITE, 200 * KIB },
	{ "read", IBV_WR_RDMA_READ, 200 * KIB }, { "atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, 8 },
	{ "short_send", IBV_WR_SEND, 8 },	 { "send", IBV_WR_SEND, 200 * KIB },
};

static struct endpoint *paged_pair(void)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_open(OPTIONS(.size = TRAFFIC_SIZE));

	page_on_demand(ep, false);
	endpoint_meet(ep, peer);
	endpoint_connect(ep);
	chance_seed(1);
	return ep;
}

/* Harmless changes, and then the loss of every page. */
static void churn_and_unmap(struct endpoint *ep)
{
	unsigned int seed = pick(1000);

	for (uint32_t left = pick(40); left; left--) {
		if (one_in(2))
			assert_ok(madvise(ep->buffer, ep->size, MADV_DONTNEED));
		else
			map_afresh(ep->buffer, ep->size);
		jitter(&seed);
		if (one_in(4))
			usleep(pick(100));
	}
	assert_ok(munmap(ep->buffer, ep->size));
}

/* A completion in error, if there is one among those that have come. */
static enum ibv_wc_status drain(struct ibv_cq *cq)
{
	enum ibv_wc_status first = IBV_WC_SUCCESS;
	struct ibv_wc wc;

	while (ibv_poll_cq(cq, 1, &wc) > 0)
		first = first ?: wc.status;
	return first;
}

static void start_round(struct endpoint *ep, const struct traffic *traffic, bool responder)
{
	reconnect(ep);
	drain(ep->cq);
	map_afresh(ep->buffer, ep->size);
	for (int i = 0; responder && i < DEFAULT_DEPTH; i++)
		post_recv(ep, .length = traffic->length);
	peer_sync(ep->peer);
}

static void post_burst(struct endpoint *ep, const struct traffic *traffic, int count)
{
	while (count--)
		post(ep, traffic->opcode, .length = traffic->length, .compare_add = 1);
}

static enum ibv_wc_status first_failure(struct ibv_cq *cq, int count)
{
	enum ibv_wc_status first = IBV_WC_SUCCESS;

	while (count--) {
		enum ibv_wc_status status = next_wc(cq).status;

		first = first ?: status;
	}
	return first;
}

TEST_EACH(responder_may_unmap_under, traffics)
{
	struct endpoint *ep = paged_pair();

	for (int round = 0; round < TRAFFIC_ROUNDS; round++) {
		enum ibv_wc_status status = IBV_WC_SUCCESS;

		start_round(ep, row, in_child());
		if (in_child()) {
			churn_and_unmap(ep);
			/* The sender may have used up the others. */
			if (!drain(ep->cq))
				try_post_recv(ep, .length = row->length);
		}
		while (in_parent() && !status) {
			post_burst(ep, row, 4);
			status = first_failure(ep->cq, 4);
		}
		if (in_parent())
			assert_int_equal(status, row->opcode == IBV_WR_SEND ?
							 IBV_WC_REM_OP_ERR :
							 IBV_WC_REM_ACCESS_ERR);
		peer_sync(ep->peer);
	}
}

TEST_EACH(requester_may_unmap_under, traffics)
{
	struct endpoint *ep = paged_pair();

	for (int round = 0; round < TRAFFIC_ROUNDS; round++) {
		start_round(ep, row, in_child());
		if (in_parent()) {
			/* The responder's fault leaves the burst to our device's thread. */
			post_burst(ep, row, 16);
			churn_and_unmap(ep);
			post_burst(ep, row, 1);
			assert_int_equal(first_failure(ep->cq, 17), IBV_WC_LOC_PROT_ERR);
		}
		peer_sync(ep->peer);
	}
}

static const struct list {
	const char *name;
	enum ibv_wr_opcode opcode;
	bool receives;
	uint32_t length; /* of each entry */
} lists[] = {
	{ "short_gather", IBV_WR_RDMA_WRITE, false, 100 },
	{ "long_gather", IBV_WR_RDMA_WRITE, false, 4000 },
	{ "read", IBV_WR_RDMA_READ, false, 100 },
	{ "receive", IBV_WR_SEND, true, 100 },
};

TEST_EACH(hole_behind_a_good_entry_fails_a, lists)
{
	struct client *client = client_start(NULL);
	uint8_t *data = isolated_pages(2 * PAGE);
	uint32_t key = demand_region(client->server->pd, data, 2 * PAGE)->lkey;
	struct ibv_sge sges[] = { sge_of(key, data, row->length),
				  sge_of(key, data + PAGE, row->length) };

	assert_ok(munmap(data + PAGE, PAGE));
	if (row->receives) {
		post_recv(client->server, .sges = sges, .sge_count = 2);
		client_post(client, 0, row->opcode, .length = 2 * row->length);
	} else {
		post(client->server, row->opcode, .sges = sges, .sge_count = 2);
	}
	server_expect(client, IBV_WC_LOC_PROT_ERR);
}
