// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/random/chaos/supervisor.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/random/chaos/locks.h"
#include "tests/support/chance.h"
#include "tests/support/process.h"

#define LONGEST_DELAY_US 1500
#define ROUNDS_UNSETTLED 6
#define AIM_AT_KILL (3 * NSEC_PER_MSEC)
#define AIM_AT_STOP (20 * NSEC_PER_MSEC)
#define LONGEST_RUN_US 60 /* between two tries */
/* Longer than a worker waits, so that one that is stuck says why. */
#define HANG_MS (PATIENCE_MS + 2000)
/* Long enough for requests to give up on the stopped. */
#define LONG_STOP_MS 1200
#define STOPS_PER_LONG_STOP 500

static const struct scenario *scenario;
static pid_t pids[RANKS];
static uint32_t arrivals;

static struct totals {
	uint64_t kills_wanted, kills, kills_in[LOCK_KINDS];
	uint64_t stops_wanted, stops, stops_in[LOCK_KINDS];
	uint64_t held, held_in_lock, takeovers, long_stops, overstays, retirements;
} totals;

struct patience hang_limit(void)
{
	return patience_for(HANG_MS);
}

bool keep_watching(struct patience *patience)
{
	for (int rank = 0, status; rank < RANKS; rank++) {
		if (pids[rank] && waitpid(pids[rank], &status, WNOHANG)) {
			pids[rank] = 0;
			fail_at(HERE, "the worker of rank %d ended with wait status %#x", rank,
				status);
		}
	}
	return !usleep(LONGEST_DELAY_US / 10) && keep_waiting(patience);
}

static void note(int rank, enum worker_event event)
{
	if (scenario->note)
		scenario->note(rank, event);
}

/* The cycle that is under way may have done its work already, so it does not count. */
static void await_cycles(int stopped)
{
	struct patience patience = hang_limit();
	uint64_t goals[RANKS];

	for (int rank = 0; rank < RANKS; rank++)
		goals[rank] = job->ranks[rank].cycles + 2;
	for (int rank = RANKS - 1; rank >= 0; rank--)
		while (rank != stopped && job->ranks[rank].cycles < goals[rank])
			if (!keep_watching(&patience))
				fail_at(HERE, "rank %d stands still; the stopped rank is %d", rank,
					stopped);
}

static void settle(int stopped)
{
	(scenario->settle ?: await_cycles)(stopped);
}

static __attribute__((noreturn)) void become_worker(int rank, pid_t supervisor, uint32_t seed)
{
	/* Otherwise cmocka would catch a failure and carry on as the supervisor. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != supervisor ||
	    setenv("CMOCKA_TEST_ABORT", "1", 1) || setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }))
		_Exit(EXIT_FAILURE);
	own_after_fork();
	locks_forget_all();
	if (job->ranks[rank].host != this_host())
		host_enter(job->ranks[rank].host);
	setting_after_fork();
	chance_seed(seed);
	scenario->run(rank);
	assert_true(release_all());
	/* librdmacm keeps its contexts open, so only this tidies up after it. */
	exit(EXIT_SUCCESS);
}

static void spawn(int rank)
{
	struct rank *place = &job->ranks[rank];
	uint32_t seed = pick(UINT16_MAX), incarnation = ++arrivals * RANKS + rank;
	pid_t supervisor = getpid(), pid;

	job->killed[incarnation % INCARNATIONS] = false;
	place->incarnation = incarnation;
	place->retire = false;
	if (between_hosts())
		place->host = 1 + (rank < PEER_HOST ? (uint32_t)rank : pick(PEER_HOST));
	pid = fork();
	assert_return_code(pid, errno);
	if (!pid)
		become_worker(rank, supervisor, seed);
	pids[rank] = pid;
	note(rank, WORKER_STARTED);
}

static void clear_rank(int rank)
{
	pids[rank] = 0;
	job->ranks[rank].incarnation = 0;
	job->ranks[rank].ready = false;
	job->ranks[rank].stopped_since = 0;
	locks_forget(rank);
}

static int signal_and_wait(int rank, int signal, int options)
{
	int status;

	assert_ok(kill(pids[rank], signal));
	assert_int_equal(waitpid(pids[rank], &status, options), pids[rank]);
	if (!WIFSTOPPED(status))
		pids[rank] = 0;
	return status;
}

/* Lets it go and stops it again, for up to `aim` nanoseconds, until it holds a lock. */
static enum lock_kind stop(int rank, uint64_t aim)
{
	uint64_t start = monotonic_ns();

	job->ranks[rank].stopped_since = start;
	for (;;) {
		enum lock_kind kind;

		assert_true(WIFSTOPPED(signal_and_wait(rank, SIGSTOP, WUNTRACED)));
		kind = lock_held_by(rank, pids);
		if (kind || monotonic_ns() - start >= aim)
			return kind;
		assert_ok(kill(pids[rank], SIGCONT));
		usleep(pick(LONGEST_RUN_US));
	}
}

static void resume(int rank)
{
	assert_ok(kill(pids[rank], SIGCONT));
	if (is_overstaying(rank)) {
		totals.overstays++;
		note(rank, WORKER_OVERSTAYED);
	}
	job->ranks[rank].stopped_since = 0;
}

static void kill_worker(int rank)
{
	if (!one_in(3))
		totals.kills_in[stop(rank, one_in(2) ? AIM_AT_KILL : 0)]++;
	job->killed[job->ranks[rank].incarnation % INCARNATIONS] = true;
	note(rank, WORKER_KILLED);
	/* Any other end means that it had already failed. */
	assert_int_equal(signal_and_wait(rank, SIGKILL, 0), SIGKILL);
	note(rank, WORKER_DEAD);
	clear_rank(rank);
	totals.kills++;
	spawn(rank);
}

static void retire(int rank)
{
	struct patience patience = hang_limit();
	int status = -1;

	note(rank, WORKER_RETIRING);
	job->ranks[rank].retire = true;
	while (!waitpid(pids[rank], &status, WNOHANG))
		if (!keep_waiting(&patience))
			fail_at(HERE, "the worker of rank %d does not finish", rank);
	clear_rank(rank);
	assert_int_equal(status, 0);
	totals.retirements++;
}

static int pick_from(int first)
{
	return first + (int)pick(RANKS - first);
}

static void disturb(int rank, bool held)
{
	if (scenario->disturb)
		scenario->disturb(rank, held);
}

/* Joining and leaving must work while a worker is stopped. */
static void replace_another(int stopped, bool held)
{
	int rank = pick_from(scenario->first_killed);

	if (rank == stopped)
		return;
	if (held && one_in(4)) {
		retire(rank);
		spawn(rank);
	} else if (totals.kills < totals.kills_wanted) {
		kill_worker(rank);
	}
}

static void stop_worker(int rank)
{
	bool is_long = ++totals.stops % STOPS_PER_LONG_STOP == 0 && locks_can_be_taken_over();
	bool held = is_long || (one_in(2) && locks_can_be_taken_over());
	enum lock_kind kind = stop(rank, is_long || !one_in(4) ? AIM_AT_STOP : 0);

	totals.stops_in[kind]++;
	if (one_in(4))
		replace_another(rank, held);
	if (one_in(3))
		disturb(rank, held);
	if (held) {
		settle(rank);
		totals.held++;
		totals.held_in_lock += kind != LOCK_NONE;
		totals.takeovers += kind && !lock_held_by(rank, pids);
	} else {
		usleep(pick(LONGEST_DELAY_US));
	}
	if (is_long) {
		sleep_ms(LONG_STOP_MS);
		settle(rank);
		totals.long_stops++;
	}
	resume(rank);
}

static uint64_t signals_left(void)
{
	return totals.kills_wanted - totals.kills + totals.stops_wanted - totals.stops;
}

static void run_round(void)
{
	uint32_t act = pick(24);
	int rank = pick_from(scenario->first_killed);

	usleep(pick(LONGEST_DELAY_US));
	if (act == 0) {
		disturb(pick_from(0), false);
	} else if (act == 1) {
		retire(rank);
		spawn(rank);
	} else if (pick(signals_left()) < totals.kills_wanted - totals.kills) {
		kill_worker(rank);
	} else {
		stop_worker(pick_from(scenario->first_stopped));
	}
}

static uint64_t wanted(const char *variable, unsigned int otherwise)
{
	const char *text = getenv(variable);

	if (text && (!*text || text[strspn(text, "0123456789")]))
		fail_at(HERE, "%s must be a number, not '%s'", variable, text);
	return text ? strtoull(text, NULL, 10) : otherwise;
}

static void print_totals(void)
{
	print_message("%" PRIu64 " kills: %" PRIu64 " seen in a queue's lock, %" PRIu64
		      " in the fabric's; and %" PRIu64 " exits\n",
		      totals.kills, totals.kills_in[LOCK_OF_QUEUE], totals.kills_in[LOCK_OF_FABRIC],
		      totals.retirements);
	print_message("%" PRIu64 " stops: %" PRIu64 " in a queue's lock, %" PRIu64
		      " in the fabric's; %" PRIu64 " made long, %" PRIu64 " long in all\n",
		      totals.stops, totals.stops_in[LOCK_OF_QUEUE], totals.stops_in[LOCK_OF_FABRIC],
		      totals.long_stops, totals.overstays);
	print_message("%" PRIu64 " stops held until the others had moved on: %" PRIu64
		      " in a lock, which %" PRIu64 " lost\n",
		      totals.held, totals.held_in_lock, totals.takeovers);
}

/* A failed case must not leave its workers to the next. */
static int kill_all(void *unused)
{
	for (int rank = 0; rank < RANKS; rank++) {
		if (pids[rank] && !kill(pids[rank], SIGKILL))
			waitpid(pids[rank], NULL, 0);
		pids[rank] = 0;
	}
	locks_forget_all();
	return 0;
}

static void spawn_and_await(int rank)
{
	struct patience patience = hang_limit();

	spawn(rank);
	while (!job->ranks[rank].ready)
		if (!keep_watching(&patience))
			fail_at(HERE, "the worker of rank %d does not start", rank);
}

void supervise(const struct scenario *given)
{
	size_t files;

	scenario = given;
	totals = (struct totals){ .kills_wanted = wanted("ARBEL_CHAOS_KILLS", scenario->kills),
				  .stops_wanted = wanted("ARBEL_CHAOS_STOPS", scenario->stops) };
	chance_seed(1);
	job_open();
	own_with(&totals, kill_all);
	spawn_and_await(FIRST_RANK);
	files = count_fabric_files() - 1; /* its socket */
	for (int rank = FIRST_RANK + 1; rank < RANKS; rank++)
		spawn_and_await(rank);
	while (signals_left()) {
		int rounds = one_in(2) ? 1 : 1 + (int)pick(ROUNDS_UNSETTLED);

		while (rounds-- && signals_left())
			run_round();
		settle(NOBODY);
	}
	for (int rank = RANKS - 1; rank >= FIRST_RANK; rank--)
		retire(rank);
	print_totals();
	/* There, the list of a dead process's connections waits for the next one to join. */
	if (!between_hosts())
		assert_int_equal(count_fabric_files(), files);
}
