// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Workers stream checked RC traffic, each to all, through one CQ and often one SRQ. While one
 * is stopped, the others' connections go on, and those to it can be torn down.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "tests/random/chaos/connections.h"
#include "tests/random/chaos/supervisor.h"
#include "tests/random/chaos/worker.h"
#include "tests/support/chance.h"

struct shared_state *shared;

static uint32_t last_id;
/* The connections before this one have ended at both sides. */
static uint32_t first_unsettled = 1;
static uint64_t teardowns;

static void assign(int a, int b, uint32_t id)
{
	shared->wanted[a][b] = id;
	shared->wanted[b][a] = id;
}

static void reconnect(int a, int b)
{
	static const uint32_t sizes[] = { KIB, KIB, 4 * KIB, 4 * KIB, 12 * KIB };
	struct connection *connection = connection_of(++last_id);

	memset(connection, 0, sizeof(*connection));
	connection->id = last_id;
	connection->longest = one_in(40) ? LONGEST_MESSAGE : sizes[pick(ARRAY_SIZE(sizes))];
	connection->sides[0].arrived = connection->sides[1].arrived = UINT64_MAX;
	connection->ranks[0] = min_u64(a, b);
	connection->ranks[1] = max_u64(a, b);
	connection->on_wire = job->ranks[a].host != job->ranks[b].host;
	assign(a, b, last_id);
}

static void renew_connections(int rank)
{
	for (int other = 0; other < RANKS; other++)
		if (other != rank && job->ranks[other].incarnation)
			reconnect(rank, other);
}

static void disconnect_all(int rank)
{
	for (int other = 0; other < RANKS; other++)
		assign(rank, other, 0);
}

static bool joins(const struct connection *connection, int rank)
{
	return connection->ranks[0] == rank || connection->ranks[1] == rank;
}

static void note(int rank, enum worker_event event)
{
	for (uint32_t id = first_unsettled; id <= last_id; id++) {
		struct connection *connection = connection_of(id);
		struct side *side = &connection->sides[connection->ranks[1] == rank];

		if (!joins(connection, rank))
			continue;
		if (event == WORKER_KILLED)
			side->killed = true;
		else if (event == WORKER_DEAD)
			side->dead = true;
		else if (event == WORKER_OVERSTAYED)
			side->overstayed = true;
	}
	if (event == WORKER_DEAD || event == WORKER_RETIRING)
		disconnect_all(rank);
	else if (event == WORKER_STARTED || event == WORKER_OVERSTAYED)
		renew_connections(rank);
}

static bool has_ended(const struct connection *connection, int stopped)
{
	for (int i = 0; i < 2; i++) {
		const struct side *side = &connection->sides[i];

		if (connection->ranks[i] != stopped && !side->dead && side->phase != PHASE_CLOSED &&
		    side->phase != PHASE_UNAWARE)
			return false;
	}
	return true;
}

static bool is_wanted(const struct connection *connection)
{
	return shared->wanted[connection->ranks[0]][connection->ranks[1]] == connection->id;
}

/* A message that is posted from now on has completed at both ends. */
static bool has_moved(const struct side *sender, const struct side *receiver, uint64_t posted)
{
	return sender->succeeded > posted && receiver->checked > posted;
}

static bool is_settled(const struct connection *connection, int stopped, const uint64_t posted[2])
{
	const struct side *sides = connection->sides;

	if (!is_wanted(connection))
		return has_ended(connection, stopped);
	return joins(connection, stopped) || (has_moved(&sides[0], &sides[1], posted[0]) &&
					      has_moved(&sides[1], &sides[0], posted[1]));
}

static void describe(const struct connection *connection)
{
	for (int i = 0; i < 2; i++) {
		const struct side *side = &connection->sides[i];

		print_error("connection %u, rank %d, QP %#x: phase %d%s, posted %" PRIu64
			    ", succeeded %" PRIu64 ", checked %" PRIu64 "\n",
			    connection->id, connection->ranks[i], side->address.qpn, side->phase,
			    side->dead ? ", dead" : "", side->posted, side->succeeded,
			    side->checked);
	}
}

static __attribute__((noreturn)) void fail_with_hang(const struct connection *connection,
						     int stopped)
{
	for (uint32_t id = first_unsettled; id <= last_id; id++)
		if (!has_ended(connection_of(id), NOBODY))
			describe(connection_of(id));
	fail_at(HERE, "connection %u %s; the stopped rank is %d", connection->id,
		is_wanted(connection) ? "stands still" : "does not end", stopped);
}

/* Every connection that is wanted moves both ways, and every other has ended. */
static void settle(int stopped)
{
	static uint64_t posted[CONNECTIONS][2];
	uint32_t first_wanted = last_id + 1;

	for (uint32_t id = first_unsettled; id <= last_id; id++)
		for (int i = 0; i < 2; i++)
			posted[id % CONNECTIONS][i] = connection_of(id)->sides[i].posted;
	/* Newest first: a worker that has the new one will not take up its forerunner. */
	for (uint32_t id = last_id; id >= first_unsettled; id--) {
		const struct connection *connection = connection_of(id);
		struct patience patience = hang_limit();

		while (!is_settled(connection, stopped, posted[id % CONNECTIONS]))
			if (!keep_watching(&patience))
				fail_with_hang(connection, stopped);
		if (is_wanted(connection))
			first_wanted = id;
	}
	if (stopped == NOBODY)
		first_unsettled = first_wanted;
	assert_true(last_id - first_unsettled < CONNECTIONS / 2);
}

/* The others cut it off, and give the places of those QPs and keys to connections of their own. */
static void disturb(int rank, bool held)
{
	if (held) {
		disconnect_all(rank);
		settle(rank);
		for (int a = 0; a < RANKS; a++)
			for (int b = 0; b < a; b++)
				if (a != rank && b != rank)
					reconnect(a, b);
		settle(rank);
		teardowns++;
	}
	renew_connections(rank);
}

TEST(only_a_victims_own_connections_suffer)
{
	shared = shared_zeroed(sizeof(*shared));
	supervise(
		&(struct scenario){ .first_stopped = FIRST_RANK,
				    .first_killed = between_hosts() ? FIRST_VICTIM : FIRST_RANK + 1,
				    .kills = 40,
				    .stops = 40,
				    .run = worker_run,
				    .note = note,
				    .settle = settle,
				    .disturb = disturb });
	print_message("%u connections, %" PRIu64 " requests, %" PRIu64 " MiB, %" PRIu64
		      " deaths reported, %" PRIu64 " stopped workers cut off\n",
		      last_id, shared->requests, shared->bytes / MIB, shared->deaths_noticed,
		      teardowns);
	if (!getenv("ARBEL_CHAOS_KILLS"))
		assert_true(shared->deaths_noticed > 0);
}
