// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Invariant 8. */
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "tests/support/harness.h"
#include "tests/support/process.h"

#define IDLE_MS 300
#define LONGEST_BACKOFF_MS 1000

#define SELF_PORTRAIT "grep -E '^(Threads|SigCgt|SigIgn):' /proc/$$/status && ls /proc/$$/fd && :"
/* The sanitizer's runtime is preloaded too, and has handlers of its own. */
#define QUIET_SANITIZER \
	"verify_asan_link_order=0:handle_segv=0:handle_sigbus=0:handle_sigfpe=0:detect_leaks=0"

static const char *describe_shell(bool preloaded)
{
	int output = own_fd(memfd_create("output", MFD_CLOEXEC));
	char *text = own_zeroed(PAGE);
	struct peer *shell = peer_fork();

	if (in_child()) {
		assert_ok(setenv("ASAN_OPTIONS", QUIET_SANITIZER, true));
		if (!preloaded)
			assert_ok(unsetenv("LD_PRELOAD"));
		assert_ok(setenv("ARBEL_FOLLOW_EXEC", "0", true));
		assert_return_code(dup2(output, STDOUT_FILENO), errno);
		assert_ok(execlp("sh", "sh", "-c", SELF_PORTRAIT, NULL));
	}
	peer_join(shell);
	assert_in_range(pread(output, text, PAGE, 0), 1, PAGE - 1);
	return text;
}

/* Must come first: the cases below make the fabric. */
TEST(program_that_opens_no_device_is_as_it_was)
{
	assert_non_null(strstr(getenv("LD_PRELOAD") ?: "", "arbel"));
	assert_string_equal(describe_shell(true), describe_shell(false));
	assert_int_equal(access(fabric_path(), F_OK), -1);
}

static void use_device(struct endpoint *ep)
{
	post_recv(ep, .length = ep->size);
	assert_ok(ibv_req_notify_cq(ep->cq, false));
	post(ep, IBV_WR_SEND, .length = ep->size);
	post(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8);
	for (int i = 0; i < 3; i++)
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	expect_cq_event(ep->cq);
	peer_sync(ep->peer);
}

static void list_handlers(sighandler_t handlers[NSIG])
{
	for (int signal = 0; signal < NSIG; signal++) {
		struct sigaction action = { 0 };

		/* A number that libc keeps for itself is refused, and stays null. */
		sigaction(signal, NULL, &action);
		handlers[signal] = action.sa_handler;
	}
}

TEST(closing_the_device_leaves_nothing)
{
	size_t descriptors = count_descriptors(), files;
	sighandler_t before[NSIG], during[NSIG];
	struct endpoint *ep;

	list_handlers(before);
	assert_ok(release(open_device()));
	files = count_fabric_files();
	ep = endpoint_pair(OPTIONS(.channel = true));
	use_device(ep);
	if (in_child())
		return;
	list_handlers(during);
	assert_memory_equal(before, during, sizeof(before));

	assert_true(peers_finish());
	assert_true(release_all());
	/* A thread that has been joined is listed a moment longer. */
	wait_until(count_threads() == 1);
	assert_int_equal(count_descriptors(), descriptors);
	assert_int_equal(count_mappings("/memfd:"), 0);
	assert_int_equal(count_mappings(fabric_path()), 0);
	assert_int_equal(count_fabric_files(), files);
}

/* The default action would end the process if the signal went to the agent. */
TEST(agent_takes_none_of_the_programs_signals)
{
	sigset_t wanted, before;

	open_device();
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGUSR1);
	assert_ok(sigprocmask(SIG_BLOCK, &wanted, &before));
	assert_ok(kill(getpid(), SIGUSR1));
	sleep_ms(QUIET_MS);
	assert_int_equal(sigtimedwait(&wanted, NULL, &(struct timespec){ 0 }), SIGUSR1);
	assert_ok(sigprocmask(SIG_SETMASK, &before, NULL));
}

TEST(idle_connection_wakes_no_thread)
{
	struct endpoint *ep = endpoint_pair(OPTIONS(.channel = true));

	use_device(ep);
	if (!others_stay_asleep(IDLE_MS)) {
		/* The timers that the last requests left may fire for this long. */
		sleep_ms(LONGEST_BACKOFF_MS);
		assert_true(others_stay_asleep(4 * IDLE_MS));
	}
	peer_sync(ep->peer);
}

TEST(idle_context_is_small)
{
	size_t before = committed_bytes();

	open_device();
	assert_true(committed_bytes() < before + 4 * MIB);
}

static long faults_of_one_use(void)
{
	struct rusage before, after;

	assert_ok(getrusage(RUSAGE_SELF, &before));
	endpoint_open(NULL);
	assert_true(release_all());
	assert_ok(getrusage(RUSAGE_SELF, &after));
	return after.ru_minflt - before.ru_minflt;
}

/* Must come last. A child faults on every page that it writes, even of a heap that was used. */
TEST(reopening_touches_little_memory)
{
	/* As when a live block lies above the freed ones. */
	mallopt(M_TRIM_THRESHOLD, INT_MAX);
	mallopt(M_MMAP_THRESHOLD, 16 * MIB);
	faults_of_one_use();
	faults_of_one_use();
	if (in_disposable_process())
		assert_in_range(faults_of_one_use(), 0, 4 * MIB / PAGE);
}
