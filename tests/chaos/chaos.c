// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Workers stream checked RC traffic, each to all, while the conductor kills, stops,
 * retires and reconnects them. It opens no device itself.
 *
 * ARBEL_CHAOS_KILLS=N makes the run longer, and ARBEL_TEST_SEED=N picks another.
 * A seed fixes every choice, but not the instruction that a signal finds.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/chaos/locks.h"
#include "tests/chaos/worker.h"
#include "tests/invariants/support/chance.h"
#include "tests/invariants/support/process.h"

#define DEFAULT_KILLS "40"
#define LONGEST_DELAY_US 1500
#define ROUNDS_UNSETTLED 6
#define AIMING_TRIES 12
/* Longer than a worker waits, so that one that is stuck says why. */
#define HANG_MS (PATIENCE_MS + 2000)
/* Long enough for requests and verbs to give up on the stopped, but not for a CQ to. */
#define LONG_STOP_MS 1200
#define KILLS_PER_LONG_STOP 500

static pid_t pids[SEATS];
static uint32_t last_id;

static struct {
	uint64_t kills, kills_in_lock, stops, stops_in_lock, long_stops, retirements;
} totals;

static void expect_all_running(void)
{
	int status;
	pid_t pid = waitpid(-1, &status, WNOHANG);

	if (pid > 0)
		fail_at(HERE, "worker %d ended with wait status %#x", pid, status);
}

static void spawn(int seat)
{
	uint32_t seed = pick(UINT16_MAX);
	pid_t conductor = getpid();

	locks_forget(seat);
	board->seats[seat].retire = false;
	board->seats[seat].qpn = 0;
	pids[seat] = fork();
	assert_return_code(pids[seat], errno);
	if (pids[seat])
		return;
	/* Otherwise cmocka would catch a failure and carry on as the conductor. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != conductor ||
	    setenv("CMOCKA_TEST_ABORT", "1", 1) || setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }))
		_Exit(EXIT_FAILURE);
	own_after_fork();
	for (int other = 0; other < SEATS; other++)
		locks_forget(other);
	chance_seed(seed);
	worker_run(seat);
	_Exit(EXIT_SUCCESS);
}

static void assign(int a, int b, uint32_t id)
{
	board->seats[a].connections[b] = id;
	board->seats[b].connections[a] = id;
}

static void reconnect(int a, int b)
{
	static const uint32_t sizes[] = { KIB, KIB, 4 * KIB, 4 * KIB, 12 * KIB };
	struct connection *connection = connection_of(++last_id);

	memset(connection, 0, sizeof(*connection));
	connection->id = last_id;
	connection->longest = one_in(40) ? LONGEST_MESSAGE : sizes[pick(ARRAY_SIZE(sizes))];
	connection->sides[0].arrived = connection->sides[1].arrived = UINT64_MAX;
	connection->seats[0] = min_u64(a, b);
	connection->seats[1] = max_u64(a, b);
	assign(a, b, last_id);
}

static void renew_connections(int seat)
{
	for (int other = 0; other < SEATS; other++)
		if (other != seat)
			reconnect(seat, other);
}

static void disconnect_all(int seat)
{
	for (int other = 0; other < SEATS; other++)
		assign(seat, other, 0);
}

static void replace(int seat)
{
	disconnect_all(seat);
	spawn(seat);
	renew_connections(seat);
}

enum fate {
	FATE_KILLED,
	FATE_DEAD,
	FATE_STOPPED_FOR_LONG,
};

/* The connections before this one have ended at both sides, or are still wanted. */
static uint32_t first_unsettled = 1;

static void mark_side(struct connection *connection, int seat, enum fate fate)
{
	struct side *side = &connection->sides[connection->seats[1] == seat];

	if (connection->seats[0] != seat && connection->seats[1] != seat)
		return;
	if (fate == FATE_KILLED)
		side->killed = true;
	else if (fate == FATE_DEAD)
		side->dead = true;
	else
		side->stopped_for_long = true;
}

/* In every connection of the seat's that somebody may still have. */
static void mark(int seat, enum fate fate)
{
	for (uint32_t id = first_unsettled; id <= last_id; id++)
		mark_side(connection_of(id), seat, fate);
}

static int signal_and_wait(int seat, int signal, int options)
{
	int status;

	assert_ok(kill(pids[seat], signal));
	assert_int_equal(waitpid(pids[seat], &status, options), pids[seat]);
	return status;
}

/* Returns whether it holds a lock. Half the time, it is let go and stopped again until it does. */
static bool stop(int seat)
{
	for (int tries = one_in(2) ? AIMING_TRIES : 0;; tries--) {
		assert_true(WIFSTOPPED(signal_and_wait(seat, SIGSTOP, WUNTRACED)));
		if (holds_a_lock(seat, pids))
			return true;
		if (!tries)
			return false;
		assert_ok(kill(pids[seat], SIGCONT));
		usleep(pick(LONGEST_DELAY_US / 10));
	}
}

static void kill_worker(int seat)
{
	if (!one_in(3))
		totals.kills_in_lock += stop(seat);
	mark(seat, FATE_KILLED);
	/* Any other end means that it had already failed. */
	assert_int_equal(signal_and_wait(seat, SIGKILL, 0), SIGKILL);
	mark(seat, FATE_DEAD);
	totals.kills++;
	replace(seat);
}

static bool has_ended(const struct connection *connection)
{
	for (const struct side *side = connection->sides; side < connection->sides + 2; side++)
		if (!side->dead && side->phase != PHASE_CLOSED && side->phase != PHASE_UNAWARE)
			return false;
	return true;
}

static bool is_wanted(const struct connection *connection)
{
	return board->seats[connection->seats[0]].connections[connection->seats[1]] ==
	       connection->id;
}

static bool is_settled(const struct connection *connection, const uint64_t succeeded[2])
{
	const struct side *sides = connection->sides;

	expect_all_running();
	if (is_wanted(connection))
		return sides[0].succeeded > succeeded[0] && sides[1].succeeded > succeeded[1];
	return has_ended(connection);
}

static void describe(const struct connection *connection)
{
	for (int i = 0; i < 2; i++) {
		const struct side *side = &connection->sides[i];

		print_error("connection %u, seat %d, QP %#x: phase %d%s, posted %" PRIu64
			    ", succeeded %" PRIu64 ", checked %" PRIu64 "\n",
			    connection->id, connection->seats[i], side->address.qpn, side->phase,
			    side->dead ? ", dead" : "", side->posted, side->succeeded,
			    side->checked);
	}
}

static __attribute__((noreturn)) void fail_with_hang(const struct connection *connection)
{
	for (uint32_t id = first_unsettled; id <= last_id; id++)
		if (!has_ended(connection_of(id)))
			describe(connection_of(id));
	fail_at(HERE, "connection %u %s", connection->id,
		is_wanted(connection) ? "stands still" : "does not end");
}

/* Every connection that is wanted moves both ways, and every other has ended. */
static void settle(void)
{
	uint32_t first_wanted = last_id + 1;

	/* Newest first: a worker that has the new one will not take up its forerunner. */
	for (uint32_t id = last_id; id >= first_unsettled; id--) {
		const struct connection *connection = connection_of(id);
		const uint64_t succeeded[] = { connection->sides[0].succeeded,
					       connection->sides[1].succeeded };
		struct patience patience = patience_for(HANG_MS);

		while (!is_settled(connection, succeeded))
			if (usleep(LONGEST_DELAY_US / 10) || !keep_waiting(&patience))
				fail_with_hang(connection);
		if (is_wanted(connection))
			first_wanted = id;
	}
	first_unsettled = first_wanted;
	assert_true(last_id - first_unsettled < CONNECTIONS / 2);
}

static int pick_victim(void)
{
	return ELDER + 1 + (int)pick(SEATS - 1);
}

/* Meanwhile another may be killed, or the stopped one's connections be torn down. */
static void stop_briefly(int seat)
{
	int victim = pick_victim();

	totals.stops++;
	totals.stops_in_lock += stop(seat);
	if (one_in(3))
		renew_connections(seat);
	if (victim != seat && one_in(3))
		kill_worker(victim);
	usleep(pick(LONGEST_DELAY_US));
	assert_ok(kill(pids[seat], SIGCONT));
}

static void stop_for_long(int seat)
{
	bool in_traffic = one_in(2);

	totals.long_stops++;
	settle();
	while (!stop(seat))
		assert_ok(kill(pids[seat], SIGCONT));
	mark(seat, FATE_STOPPED_FOR_LONG);
	if (!in_traffic)
		renew_connections(seat);
	sleep_ms(LONG_STOP_MS);
	if (in_traffic)
		renew_connections(seat);
	assert_ok(kill(pids[seat], SIGCONT));
	settle();
}

static void retire(int seat)
{
	struct patience patience = patience_for(HANG_MS);
	int status = -1;

	disconnect_all(seat);
	board->seats[seat].retire = true;
	while (!waitpid(pids[seat], &status, WNOHANG))
		if (!keep_waiting(&patience))
			fail_at(HERE, "the worker in seat %d does not finish", seat);
	assert_int_equal(status, 0);
	totals.retirements++;
}

static void play_round(void)
{
	uint32_t act = pick(16);
	int seat = pick_victim();

	usleep(pick(LONGEST_DELAY_US));
	if (act < 10) {
		kill_worker(seat);
	} else if (act < 14) {
		stop_briefly((int)pick(SEATS));
	} else if (act < 15) {
		renew_connections((int)pick(SEATS));
	} else {
		retire(seat);
		replace(seat);
	}
}

static uint64_t kills_wanted(void)
{
	const char *text = getenv("ARBEL_CHAOS_KILLS") ?: DEFAULT_KILLS;
	uint64_t kills = strtoull(text, NULL, 10);

	if (!kills || text[strspn(text, "0123456789")])
		fail_at(HERE, "ARBEL_CHAOS_KILLS must be a positive number, not '%s'", text);
	return kills;
}

static void print_totals(void)
{
	print_message("%" PRIu64 " kills (%" PRIu64 " seen to hold a lock), %" PRIu64
		      " stops (%" PRIu64 "), %" PRIu64 " long stops, %" PRIu64 " exits\n",
		      totals.kills, totals.kills_in_lock, totals.stops, totals.stops_in_lock,
		      totals.long_stops, totals.retirements);
	print_message("%u connections, %" PRIu64 " requests, %" PRIu64 " MiB, %" PRIu64
		      " deaths reported, %" PRIu64 " verbs busy\n",
		      last_id, board->requests, board->bytes / MIB, board->deaths_noticed,
		      board->refusals);
}

TEST(survivors_see_only_what_hardware_would_show)
{
	uint64_t kills = kills_wanted();
	size_t files;

	chance_seed(1);
	board_open();
	spawn(ELDER);
	wait_until(board->elder_is_ready);
	files = count_fabric_files() - 1; /* its socket */
	for (int seat = ELDER + 1; seat < SEATS; seat++) {
		spawn(seat);
		for (int other = 0; other < seat; other++)
			reconnect(seat, other);
	}
	while (totals.kills < kills) {
		for (int rounds = one_in(2) ? 1 : 1 + (int)pick(ROUNDS_UNSETTLED); rounds; rounds--)
			play_round();
		settle();
		if (totals.kills / KILLS_PER_LONG_STOP > totals.long_stops)
			stop_for_long((int)pick(SEATS));
	}
	for (int seat = SEATS - 1; seat >= ELDER; seat--)
		retire(seat);
	print_totals();
	assert_true(board->deaths_noticed > 0);
	assert_int_equal(count_fabric_files(), files);
}
