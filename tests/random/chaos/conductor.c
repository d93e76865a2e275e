// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/random/chaos/conductor.h"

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

static const struct play *play;
static pid_t pids[SEATS];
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
	for (int seat = 0, status; seat < SEATS; seat++) {
		if (pids[seat] && waitpid(pids[seat], &status, WNOHANG)) {
			pids[seat] = 0;
			fail_at(HERE, "the worker in seat %d ended with wait status %#x", seat,
				status);
		}
	}
	return !usleep(LONGEST_DELAY_US / 10) && keep_waiting(patience);
}

static void note(int seat, enum fate fate)
{
	if (play->note)
		play->note(seat, fate);
}

/* The cycle that is under way may have done its work already, so it does not count. */
static void await_cycles(int stopped)
{
	struct patience patience = hang_limit();
	uint64_t goals[SEATS];

	for (int seat = 0; seat < SEATS; seat++)
		goals[seat] = roster->seats[seat].cycles + 2;
	for (int seat = SEATS - 1; seat >= 0; seat--)
		while (seat != stopped && roster->seats[seat].cycles < goals[seat])
			if (!keep_watching(&patience))
				fail_at(HERE, "seat %d stands still; the stopped seat is %d", seat,
					stopped);
}

static void settle(int stopped)
{
	(play->settle ?: await_cycles)(stopped);
}

static __attribute__((noreturn)) void become_worker(int seat, pid_t conductor, uint32_t seed)
{
	/* Otherwise cmocka would catch a failure and carry on as the conductor. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != conductor ||
	    setenv("CMOCKA_TEST_ABORT", "1", 1) || setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }))
		_Exit(EXIT_FAILURE);
	own_after_fork();
	locks_forget_all();
	if (roster->seats[seat].host != this_host())
		host_enter(roster->seats[seat].host);
	chance_seed(seed);
	play->run(seat);
	assert_true(release_all());
	/* librdmacm keeps its contexts open, so only this tidies up after it. */
	exit(EXIT_SUCCESS);
}

static void spawn(int seat)
{
	struct seat *place = &roster->seats[seat];
	uint32_t seed = pick(UINT16_MAX), tenant = ++arrivals * SEATS + seat;
	pid_t conductor = getpid(), pid;

	roster->killed[tenant % TENANTS] = false;
	place->tenant = tenant;
	place->retire = false;
	if (between_hosts())
		place->host = 1 + (seat < PEER_HOST ? (uint32_t)seat : pick(PEER_HOST));
	pid = fork();
	assert_return_code(pid, errno);
	if (!pid)
		become_worker(seat, conductor, seed);
	pids[seat] = pid;
	note(seat, FATE_SEATED);
}

static void vacate(int seat)
{
	pids[seat] = 0;
	roster->seats[seat].tenant = 0;
	roster->seats[seat].ready = false;
	roster->seats[seat].stopped_since = 0;
	locks_forget(seat);
}

static int signal_and_wait(int seat, int signal, int options)
{
	int status;

	assert_ok(kill(pids[seat], signal));
	assert_int_equal(waitpid(pids[seat], &status, options), pids[seat]);
	if (!WIFSTOPPED(status))
		pids[seat] = 0;
	return status;
}

/* Lets it go and stops it again, for up to `aim` nanoseconds, until it holds a lock. */
static enum lock_kind stop(int seat, uint64_t aim)
{
	uint64_t start = monotonic_ns();

	roster->seats[seat].stopped_since = start;
	for (;;) {
		enum lock_kind kind;

		assert_true(WIFSTOPPED(signal_and_wait(seat, SIGSTOP, WUNTRACED)));
		kind = lock_held_by(seat, pids);
		if (kind || monotonic_ns() - start >= aim)
			return kind;
		assert_ok(kill(pids[seat], SIGCONT));
		usleep(pick(LONGEST_RUN_US));
	}
}

static void resume(int seat)
{
	assert_ok(kill(pids[seat], SIGCONT));
	if (is_overstaying(seat)) {
		totals.overstays++;
		note(seat, FATE_OVERSTAYED);
	}
	roster->seats[seat].stopped_since = 0;
}

static void kill_worker(int seat)
{
	if (!one_in(3))
		totals.kills_in[stop(seat, one_in(2) ? AIM_AT_KILL : 0)]++;
	roster->killed[roster->seats[seat].tenant % TENANTS] = true;
	note(seat, FATE_KILLED);
	/* Any other end means that it had already failed. */
	assert_int_equal(signal_and_wait(seat, SIGKILL, 0), SIGKILL);
	note(seat, FATE_DEAD);
	vacate(seat);
	totals.kills++;
	spawn(seat);
}

static void retire(int seat)
{
	struct patience patience = hang_limit();
	int status = -1;

	note(seat, FATE_RETIRING);
	roster->seats[seat].retire = true;
	while (!waitpid(pids[seat], &status, WNOHANG))
		if (!keep_waiting(&patience))
			fail_at(HERE, "the worker in seat %d does not finish", seat);
	vacate(seat);
	assert_int_equal(status, 0);
	totals.retirements++;
}

static int pick_from(int first)
{
	return first + (int)pick(SEATS - first);
}

static void meddle(int seat, bool held)
{
	if (play->meddle)
		play->meddle(seat, held);
}

/* A newcomer must find its way in, and one that retires its way out. */
static void replace_another(int stopped, bool held)
{
	int seat = pick_from(play->first_killed);

	if (seat == stopped)
		return;
	if (held && one_in(4)) {
		retire(seat);
		spawn(seat);
	} else if (totals.kills < totals.kills_wanted) {
		kill_worker(seat);
	}
}

static void stop_worker(int seat)
{
	bool is_long = ++totals.stops % STOPS_PER_LONG_STOP == 0 && locks_can_be_taken_over();
	bool held = is_long || (one_in(2) && locks_can_be_taken_over());
	enum lock_kind kind = stop(seat, is_long || !one_in(4) ? AIM_AT_STOP : 0);

	totals.stops_in[kind]++;
	if (one_in(4))
		replace_another(seat, held);
	if (one_in(3))
		meddle(seat, held);
	if (held) {
		settle(seat);
		totals.held++;
		totals.held_in_lock += kind != LOCK_NONE;
		totals.takeovers += kind && !lock_held_by(seat, pids);
	} else {
		usleep(pick(LONGEST_DELAY_US));
	}
	if (is_long) {
		sleep_ms(LONG_STOP_MS);
		settle(seat);
		totals.long_stops++;
	}
	resume(seat);
}

static uint64_t blows_left(void)
{
	return totals.kills_wanted - totals.kills + totals.stops_wanted - totals.stops;
}

static void play_round(void)
{
	uint32_t act = pick(24);
	int seat = pick_from(play->first_killed);

	usleep(pick(LONGEST_DELAY_US));
	if (act == 0) {
		meddle(pick_from(0), false);
	} else if (act == 1) {
		retire(seat);
		spawn(seat);
	} else if (pick(blows_left()) < totals.kills_wanted - totals.kills) {
		kill_worker(seat);
	} else {
		stop_worker(pick_from(play->first_stopped));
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
static int dismiss_all(void *unused)
{
	for (int seat = 0; seat < SEATS; seat++) {
		if (pids[seat] && !kill(pids[seat], SIGKILL))
			waitpid(pids[seat], NULL, 0);
		pids[seat] = 0;
	}
	locks_forget_all();
	return 0;
}

static void spawn_and_await(int seat)
{
	struct patience patience = hang_limit();

	spawn(seat);
	while (!roster->seats[seat].ready)
		if (!keep_watching(&patience))
			fail_at(HERE, "the worker in seat %d does not start", seat);
}

void conduct(const struct play *given)
{
	size_t files;

	play = given;
	totals = (struct totals){ .kills_wanted = wanted("ARBEL_CHAOS_KILLS", play->kills),
				  .stops_wanted = wanted("ARBEL_CHAOS_STOPS", play->stops) };
	chance_seed(1);
	roster_open();
	own_with(&totals, dismiss_all);
	spawn_and_await(ELDER);
	files = count_fabric_files() - 1; /* its socket */
	for (int seat = ELDER + 1; seat < SEATS; seat++)
		spawn_and_await(seat);
	while (blows_left()) {
		int rounds = one_in(2) ? 1 : 1 + (int)pick(ROUNDS_UNSETTLED);

		while (rounds-- && blows_left())
			play_round();
		settle(NOBODY);
	}
	for (int seat = SEATS - 1; seat >= ELDER; seat--)
		retire(seat);
	print_totals();
	/* There, the list of a dead process's connections waits for the next one to join. */
	if (!between_hosts())
		assert_int_equal(count_fabric_files(), files);
}
