// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Local and remote updaters against timed, parked and posted waiters, on both sides of a link.
 * Every thread draws from a seed of its own, which $RDMA_SYNC_TEST_SEED varies.
 */
#include <stdlib.h>

#include "tests/sync/pair.h"

#define UPDATES 1500
/* On a slow device the updaters stop early. */
#define UPDATING_NS (4 * NSEC_PER_SEC)
#define LARGEST_ADD 8
#define MAX_POSTS 20000
#define POSTS_IN_FLIGHT 64
#define MAX_ACTORS 12
#define RUNNERS 7
#define TURNS 1000
/* Added last, so that every wait ends. */
#define FINALE (UINT64_C(1) << 40)
#define LONG_NS (6 * PATIENCE_NS)

struct actor {
	pthread_t thread;
	size_t rank;
	unsigned short seed[3];
	rdma_sync_t event;
	rdma_sync_t echo; /* to which each posted wait that is met adds 1 */
	uint64_t added, echoed;
	const char *failure;
};

struct cast {
	struct actor actors[MAX_ACTORS];
	size_t count;
};

#define require(actor, condition)                      \
	do {                                           \
		if (!(condition) && !(actor)->failure) \
			(actor)->failure = #condition; \
	} while (0)

static uint64_t draw(struct actor *actor, uint64_t limit)
{
	return nrand48(actor->seed) % limit;
}

static uint64_t current(struct actor *actor)
{
	uint64_t value = FINALE;

	require(actor, !rdma_sync_get(actor->event, &value));
	return value;
}

static void *update(void *argument)
{
	struct actor *actor = argument;
	uint64_t floor = 0, previous = 0, end = monotonic_ns() + UPDATING_NS;

	for (int i = 0; i < UPDATES && monotonic_ns() < end && !actor->failure; i++) {
		uint64_t amount = 1 + draw(actor, LARGEST_ADD);

		if (draw(actor, 2)) {
			require(actor, !rdma_sync_post_add(actor->event, amount));
		} else {
			require(actor, !rdma_sync_add(actor->event, amount, &previous));
			require(actor, previous >= floor);
			floor = previous;
		}
		floor += amount;
		actor->added += amount;
		if (!draw(actor, 4))
			usleep(draw(actor, 200));
	}
	require(actor, !rdma_sync_flush(actor->event));
	return NULL;
}

static void *wait_with_timeouts(void *argument)
{
	struct actor *actor = argument;

	for (uint64_t now; (now = current(actor)) < FINALE && !actor->failure;) {
		struct rdma_sync_cond conds[] = {
			when(actor->event, RDMA_SYNC_GT, now + draw(actor, 200)),
			{ actor->event, RDMA_SYNC_EQ, draw(actor, 32), 31 },
		};
		uint64_t value;
		size_t index;

		if (rdma_sync_wait_any(conds, 1 + draw(actor, 2), draw(actor, 2 * NSEC_PER_MSEC),
				       &index, &value)) {
			require(actor, errno == ETIMEDOUT);
			continue;
		}
		require(actor, index ? value % 32 == conds[1].operand : value > conds[0].operand);
		require(actor, value >= now && value <= current(actor));
	}
	return NULL;
}

static void *park(void *argument)
{
	struct actor *actor = argument;

	for (uint64_t value = 0; value < FINALE && !actor->failure;) {
		uint64_t goal = value + 1 + draw(actor, 40), deadline = monotonic_ns() + LONG_NS;
		unsigned int how = RDMA_SYNC_GE | (draw(actor, 2) ? RDMA_SYNC_NO_SPIN : 0);

		require(actor, !rdma_sync_wait(actor->event, how, goal, RDMA_SYNC_ALL_BITS, LONG_NS,
					       &value));
		require(actor, value >= goal && monotonic_ns() < deadline);
	}
	return NULL;
}

struct ledger {
	rdma_sync_async_t async;
	size_t posted, completed;
	struct post {
		rdma_sync_request_t id;
		uint64_t goal;
		bool cancelled, completed;
	} posts[MAX_POSTS];
};

static void post_one(struct actor *actor, struct ledger *ledger, uint64_t now)
{
	struct post *post = &ledger->posts[ledger->posted];
	struct rdma_sync_request request = {
		.user_data = ledger->posted++,
		.when = when(actor->event, RDMA_SYNC_GE, post->goal = now + draw(actor, 400)),
		.action = RDMA_SYNC_ADD,
		.target = actor->echo,
		.value = 1,
	};

	require(actor, !rdma_sync_post(ledger->async, &request, sizeof(request), &post->id));
}

static void cancel_one(struct actor *actor, struct ledger *ledger)
{
	size_t age = draw(actor, min_u64(ledger->posted, POSTS_IN_FLIGHT));
	struct post *post = &ledger->posts[ledger->posted - 1 - age];

	if (rdma_sync_cancel(post->id)) {
		require(actor, errno == EALREADY);
		return;
	}
	require(actor, !post->cancelled && !post->completed);
	post->cancelled = true;
}

static void complete_one(struct actor *actor, struct ledger *ledger, int64_t timeout_ns)
{
	struct rdma_sync_completion completion;
	int count = rdma_sync_poll(ledger->async, &completion, 1, timeout_ns);
	struct post *post;

	require(actor, count == 1 || (!count && !timeout_ns));
	if (count != 1)
		return;
	post = &ledger->posts[completion.user_data];
	require(actor, !post->completed);
	require(actor, completion.status == (post->cancelled ? ECANCELED : 0));
	require(actor, post->cancelled || completion.value >= post->goal);
	post->completed = true;
	ledger->completed++;
	actor->echoed += !completion.status;
}

static void *post_waits(void *argument)
{
	struct ledger *ledger = calloc(1, sizeof(*ledger));
	struct actor *actor = argument;
	uint64_t now;

	require(actor, ledger && !rdma_sync_create_async(NULL, 0, &ledger->async));
	if (!ledger)
		return NULL;
	while (!actor->failure && ledger->posted < MAX_POSTS &&
	       (now = current(actor)) < FINALE / 2) {
		post_one(actor, ledger, now);
		if (!draw(actor, 4))
			cancel_one(actor, ledger);
		complete_one(actor, ledger,
			     ledger->posted - ledger->completed < POSTS_IN_FLIGHT ? 0 : LONG_NS);
	}
	while (!actor->failure && ledger->completed < ledger->posted)
		complete_one(actor, ledger, LONG_NS);
	require(actor,
		!rdma_sync_poll(ledger->async, &(struct rdma_sync_completion){}, 1, QUIET_NS));
	require(actor, !rdma_sync_destroy_async(ledger->async));
	free(ledger);
	return NULL;
}

static void start(struct cast *cast, void *(*role)(void *), rdma_sync_t event, rdma_sync_t echo)
{
	static unsigned short started;
	struct actor *actor = &cast->actors[cast->count];
	const char *seed = getenv("RDMA_SYNC_TEST_SEED") ?: "1";

	*actor = (struct actor){
		.seed = { ++started, strtoul(seed, NULL, 0),
			  !!(info_of(event).flags & RDMA_SYNC_INFO_REMOTE) },
		.rank = cast->count++,
		.event = event,
		.echo = echo,
	};
	assert_ok(pthread_create(&actor->thread, NULL, role, actor));
}

/* Returns the sums of what they did. */
static struct actor join_all(struct cast *cast)
{
	struct actor sum = {};

	for (struct actor *actor = cast->actors; actor < cast->actors + cast->count; actor++) {
		assert_ok(pthread_join(actor->thread, NULL));
		sum.failure = sum.failure ?: actor->failure;
		sum.added += actor->added;
		sum.echoed += actor->echoed;
	}
	if (sum.failure)
		fail_at(HERE, "not true: %s", sum.failure);
	return sum;
}

static rdma_sync_t import_own(rdma_sync_t event)
{
	uint8_t blob[RDMA_SYNC_BLOB_SIZE];
	rdma_sync_t remote;

	assert_works(rdma_sync_export(event, test_host(), NULL, 0, blob, NULL));
	assert_works(rdma_sync_import(blob, sizeof(blob), NULL, 0, &remote));
	return own_event(remote);
}

static void stress_adds(enum way way)
{
	void *(*const waiting_roles[])(void *) = { wait_with_timeouts, park, park, post_waits };
	struct pair *pair = share(way);
	struct cast *updaters = own_zeroed(sizeof(*updaters)),
		    *waiters = own_zeroed(sizeof(*waiters));
	rdma_sync_t echo = new_event(), target = pair->is_owner ? import_own(echo) : echo;
	uint64_t added, echoed;

	for (size_t i = 0; i < ARRAY_SIZE(waiting_roles); i++)
		start(waiters, waiting_roles[i], pair->event, target);
	for (int i = 0; i < 2; i++)
		start(updaters, update, pair->event, 0);
	added = join_all(updaters).added;
	added += peer_swap(pair->peer, added);
	assert_int_equal(value_of(pair->event), added);
	peer_sync(pair->peer);
	if (!pair->is_owner)
		add(pair->event, FINALE);
	echoed = join_all(waiters).echoed;
	assert_true(echoed > 0);
	assert_int_equal(value_of(echo), echoed);
	peer_sync(pair->peer);
	wait_until(!info_of(pair->event).waiters);
}

ISOLATED_TEST(adds_against_every_kind_of_waiter)
{
	stress_adds(BY_BLOB);
}

ISOLATED_TEST(adds_against_every_kind_of_waiter_on_a_shared_qp)
{
	stress_adds(BY_QP);
}

/*
 * Above, a later add would make up for a lost wake-up. Here nothing moves until the one thread
 * whose turn it is has woken.
 */
static void *run_relay(void *argument)
{
	struct actor *actor = argument;

	for (uint64_t turn = actor->rank; turn < TURNS && !actor->failure; turn += RUNNERS) {
		unsigned int how = (draw(actor, 2) ? RDMA_SYNC_EQ : RDMA_SYNC_GE) |
				   (draw(actor, 2) ? RDMA_SYNC_NO_SPIN : 0);
		uint64_t deadline = monotonic_ns() + PATIENCE_NS, value = 0;

		require(actor, !rdma_sync_wait(actor->event, how, turn, RDMA_SYNC_ALL_BITS,
					       PATIENCE_NS, &value));
		require(actor, value == turn && monotonic_ns() < deadline);
		if (draw(actor, 4))
			require(actor, !rdma_sync_post_add(actor->event, 1));
		else
			require(actor, !rdma_sync_set(actor->event, turn + 1, NULL));
	}
	return NULL;
}

ISOLATED_TEST(relay_loses_no_wake_up)
{
	struct cast *runners = own_zeroed(sizeof(*runners));
	rdma_sync_t event = new_event(), remotes[] = { import_own(event), import_own(event) };

	for (int i = 0; i < RUNNERS; i++)
		start(runners, run_relay, i % 5 < 2 ? remotes[i % 5] : event, 0);
	join_all(runners);
	assert_int_equal(wait_for(event, RDMA_SYNC_GE, TURNS), TURNS);
}

static void *use_until_gone(void *argument)
{
	struct actor *actor = argument;
	uint64_t value = 0;
	int result;

	do {
		result = draw(actor, 2) ?
				 rdma_sync_add(actor->event, 1, &value) :
				 rdma_sync_wait(actor->event, RDMA_SYNC_GT, value + 1,
						RDMA_SYNC_ALL_BITS, draw(actor, 100000), NULL);
	} while (!result || errno == ETIMEDOUT);
	require(actor, errno == EBADF || errno == EIDRM);
	return NULL;
}

ISOLATED_TEST(destroying_races_with_every_use)
{
	struct cast *users = own_zeroed(sizeof(*users));

	for (int round = 0; round < 20; round++) {
		rdma_sync_t event = new_event(), handles[] = { event, import_own(event) };

		users->count = 0;
		for (int i = 0; i < 4; i++)
			start(users, use_until_gone, handles[i % 2], 0);
		wait_for(event, RDMA_SYNC_GT, round);
		assert_works(rdma_sync_destroy(handles[round % 2]));
		assert_works(rdma_sync_destroy(handles[!(round % 2)]));
		join_all(users);
	}
}
