// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What is adopted, what has pages given back, and what happens behind libc's back. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "tests/support/client.h"
#include "tests/support/process.h"
#include "tests/support/seccomp.h"
#include "tests/support/uring.h"

#define SIZE (16 * PAGE)

static void start_thread(uint8_t *data)
{
	start_idle_thread();
}

static void start_aio(uint8_t *data)
{
	unsigned long context = 0;

	assert_ok(syscall(SYS_io_setup, 1, &context));
}

static void stop_dumping(uint8_t *data)
{
	assert_ok(prctl(PR_SET_DUMPABLE, 0));
}

static void limit_data(uint8_t *data)
{
	assert_ok(setrlimit(RLIMIT_DATA, &(struct rlimit){ RLIM_INFINITY - 1, RLIM_INFINITY }));
}

static void lock(uint8_t *data)
{
	/* By number, since AddressSanitizer makes mlock() do nothing. */
	assert_ok(syscall(SYS_mlock, data, SIZE));
}

static void hide_from_cores(uint8_t *data)
{
	assert_ok(madvise(data, SIZE, MADV_DONTDUMP));
}

static void wipe_on_fork(uint8_t *data)
{
	assert_ok(madvise(data, SIZE, MADV_WIPEONFORK));
}

static void keep_from_children(uint8_t *data)
{
	assert_ok(madvise(data, SIZE, MADV_DONTFORK));
}

static void make_executable(uint8_t *data)
{
	assert_ok(mprotect(data, SIZE, PROT_READ | PROT_WRITE | PROT_EXEC));
}

static void expect_sequential_use(uint8_t *data)
{
	assert_ok(posix_madvise(data, SIZE, POSIX_MADV_SEQUENTIAL));
}

static const struct obstacle {
	const char *name;
	void (*raise)(uint8_t *data);
	const char *flag;
} obstacles[] = {
	{ "thread", start_thread },
	{ "aio", start_aio },
	{ "undumpable", stop_dumping },
	{ "limit", limit_data },
	{ "mlock", lock, "lo" },
	{ "dontdump", hide_from_cores, "dd" },
	{ "wipeonfork", wipe_on_fork, "wf" },
	{ "dontfork", keep_from_children, "dc" },
	{ "posix_madvise", expect_sequential_use, "sr" },
	{ "mprotect", make_executable, "ex" },
};

TEST_EACH(pages_are_given_back_before_and_not_adopted_after, obstacles)
{
	struct client *client;
	struct ibv_mr *mr;
	uint8_t *data;

	if (!in_disposable_process())
		return;
	client = client_start(NULL);
	data = buffer_alloc(BUFFER_PAGES, SIZE);
	mr = expose(client->server, data, SIZE);
	assert_shared(client, mr, 1);
	assert_true(is_adopted(data));
	row->raise(data);
	assert_false(is_adopted(data));
	assert_pattern(data, SIZE, 1);
	assert_shared(client, mr, 2);

	assert_ok(release(mr));
	mr = expose(client->server, data, SIZE);
	assert_false(is_adopted(data));
	assert_shared(client, mr, 3);
	assert_true(!row->flag || has_vm_flag(data, row->flag));
}

TEST(attribute_that_was_set_by_a_bare_call_counts)
{
	struct ibv_pd *pd = open_pd();
	uint8_t *data = buffer_alloc(BUFFER_PAGES, SIZE);

	assert_ok(release(own(ibv_reg_mr(pd, data, SIZE, ACCESS_ALL))));
	assert_ok(bare_call(SYS_madvise, data, SIZE, MADV_DONTDUMP));
	own(ibv_reg_mr(pd, data, SIZE, ACCESS_ALL));
	assert_false(is_adopted(data));
}

TEST(process_that_is_still_simple_after_a_fork_adopts_again)
{
	struct ibv_pd *pd = open_pd();
	uint8_t *data = buffer_alloc(BUFFER_PAGES, SIZE);

	own(ibv_reg_mr(pd, data, SIZE, ACCESS_ALL));
	if (in_disposable_process())
		return;
	assert_false(is_adopted(data));
	own(ibv_reg_mr(pd, data, SIZE, ACCESS_ALL));
	assert_true(is_adopted(data));
}

/* The kernel joins a new mapping to none that a fork has passed on. */
TEST(mapping_is_whole_again_afterwards_even_in_a_child)
{
	uint8_t *data = buffer_alloc(BUFFER_PAGES, 3 * SIZE);

	fill_pattern(data, 2 * SIZE, 1);
	if (!in_disposable_process())
		return;
	assert_ok(release(own(ibv_reg_mr(open_pd(), data + PAGE, SIZE, ACCESS_ALL))));
	data = u64_to_ptr(bare_call(SYS_mremap, data, 3 * SIZE, 4 * SIZE, MREMAP_MAYMOVE));
	assert_true(data != MAP_FAILED);
	assert_pattern(data, 2 * SIZE, 1);
}

TEST(pages_stay_under_a_ring_that_appears_and_outlast_the_device)
{
	int zeros = own_fd(open("/dev/zero", O_RDONLY | O_CLOEXEC));
	uint8_t *data = buffer_alloc(BUFFER_PAGES, SIZE);
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;

	if (!in_disposable_process())
		return;
	pd = open_pd();
	context = pd->context;
	mr = own(ibv_reg_mr(pd, data, SIZE, ACCESS_ALL));
	if (!uring_open())
		return;
	assert_true(uring_pin(data, PAGE));
	assert_ok(release(mr) ?: release(pd) ?: release(context));
	assert_true(is_adopted(data));
	fill_pattern(data, SIZE, 1);
	if (in_disposable_process()) {
		assert_pattern(data, SIZE, 1);
		memset(data, BLANK, SIZE);
		_Exit(EXIT_SUCCESS);
	}
	assert_pattern(data, SIZE, 1);
	assert_int_equal(uring_read_fixed(zeros, data, PAGE), PAGE);
	assert_filled(data, PAGE, 0);
	assert_ok(madvise(data + PAGE, PAGE, MADV_DONTNEED));
	assert_filled(data + PAGE, PAGE, 0);
}

#ifndef __SANITIZE_ADDRESS__
static struct ibv_mr *coroutines_region;

static void deregister_own_stack(void)
{
	volatile int local = 42;

	assert_ok(release(coroutines_region));
	assert_int_equal(local, 42);
}

TEST(coroutine_may_deregister_its_own_stack)
{
	uint8_t *stack = buffer_alloc(BUFFER_PAGES, MIB);
	ucontext_t caller, coroutine;

	coroutines_region = own(ibv_reg_mr(open_pd(), stack, MIB, ACCESS_ALL));
	assert_true(is_adopted(stack));
	assert_ok(getcontext(&coroutine));
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = MIB };
	coroutine.uc_link = &caller;
	makecontext(&coroutine, deregister_own_stack, 0);
	assert_ok(swapcontext(&caller, &coroutine));
	assert_false(is_adopted(stack + MIB - 1));
}

/* fork() itself writes to every stream in the child. */
TEST(child_has_the_streams_in_heap_pages_that_stayed_adopted)
{
	struct ibv_mr *mr;
	void *block;
	int status;

	if (!in_disposable_process())
		return;
	block = malloc(100 * KIB);
	mr = own(ibv_reg_mr(open_pd(), block, 100 * KIB, ACCESS_ALL));
	if (!uring_open())
		_Exit(EXIT_SUCCESS);
	assert_ok(release(mr));
	free(block);
	for (int i = 0; i < 300; i++)
		assert_non_null(fmemopen(NULL, 1, "w"));
	if (!fork())
		_exit(0);
	wait(&status);
	assert_int_equal(status, 0);
}
#endif

TEST(growth_in_place_is_refused_and_not_risked_under_a_ring)
{
	uint8_t *data = buffer_alloc(BUFFER_PAGES, 2 * SIZE);

	if (!in_disposable_process())
		return;
	own(ibv_reg_mr(open_pd(), data, 2 * SIZE, ACCESS_ALL));
	if (!uring_open())
		return;
	assert_ptr_equal(mremap(data, 2 * SIZE, SIZE, 0), data);
	assert_ptr_equal(mremap(data, SIZE, 2 * SIZE, 0), MAP_FAILED);
	assert_int_equal(errno, ENOMEM);
	assert_true(is_adopted(data));
}

TEST(filter_that_kills_for_io_uring_is_not_provoked)
{
	uint8_t *data = buffer_alloc(BUFFER_PAGES, SIZE);

	if (!in_disposable_process())
		return;
	forbid_system_call(SYS_io_uring_enter);
	forbid_system_call(SYS_get_mempolicy);
	own(ibv_reg_mr(open_pd(), data, SIZE, ACCESS_ALL));
	assert_true(is_adopted(data));
}

TEST(bare_fork_cannot_write_to_its_parent)
{
	uint8_t *data = buffer_alloc(BUFFER_PAGES, SIZE);
	pid_t child;

	own(ibv_reg_mr(open_pd(), data, SIZE, ACCESS_ALL));
	child = (pid_t)bare_call(SYS_clone, SIGCHLD, 0L, 0L, 0L, 0L);
	if (!child) {
		signal(SIGSEGV, SIG_DFL);
		prctl(PR_SET_DUMPABLE, 0);
		*data = 1;
		_exit(0);
	}
	assert_int_equal(waitpid(child, NULL, 0), child);
	assert_filled(data, SIZE, 0);
}

TEST(bare_discard_and_bare_growth_fail_loudly)
{
	uint8_t *data = buffer_alloc(BUFFER_PAGES, 2 * PAGE);

	own(ibv_reg_mr(open_pd(), data, 2 * PAGE, ACCESS_ALL));
	assert_int_equal(bare_call(SYS_madvise, data, PAGE, MADV_DONTNEED), -1);
	assert_int_equal(bare_call(SYS_madvise, data, PAGE, MADV_FREE), -1);
	assert_int_equal(bare_call(SYS_mremap, data, 2 * PAGE, 4 * PAGE, MREMAP_MAYMOVE), -1);
}

TEST(old_key_does_not_reach_a_new_region_after_a_bare_munmap)
{
	struct endpoint *a, *b;
	uint8_t *data = buffer_alloc(BUFFER_PAGES, SIZE);

	endpoint_loopback(NULL, &a, &b);
	a->remote.rkey = own(ibv_reg_mr(b->pd, data, SIZE, ACCESS_ALL))->rkey;
	a->remote.buffer = (uintptr_t)data;
	assert_int_equal(bare_call(SYS_mmap, data, SIZE, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1L, 0L),
			 (uintptr_t)data);
	own(ibv_reg_mr(b->pd, data, SIZE, ACCESS_ALL));
	post(a, IBV_WR_RDMA_WRITE, .length = PAGE);
	expect_wc(a->cq, 0, IBV_WC_REM_ACCESS_ERR);
	assert_filled(data, SIZE, 0);
}

/* Each pass of the peer's needs our agent, so many of them show that it was not kept waiting. */
TEST(agent_serves_peers_while_pages_move)
{
	uint64_t *passes = (void *)buffer_alloc(BUFFER_FILE, 2 * sizeof(uint64_t)),
		 *stop = passes + 1;
	struct endpoint *ep = endpoint_pair(OPTIONS(.kind = BUFFER_STACK));
	size_t size = 256 * MIB;
	struct ibv_mr *mr;
	uint64_t before;
	uint8_t *data;

	while (in_child() && !load_acquire(stop)) {
		complete(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .compare_add = 1);
		store_release(passes, *passes + 1);
	}
	if (in_child())
		return;
	data = memset(buffer_alloc(BUFFER_PAGES, size), 1, size);
	wait_until((before = load_acquire(passes)));
	mr = own(ibv_reg_mr(ep->pd, data, size, ACCESS_ALL));
	assert_true(is_adopted(data + size - 1));
	assert_ok(release(mr));
	store_release(stop, true);
	assert_true(load_acquire(passes) - before > 10);
}
