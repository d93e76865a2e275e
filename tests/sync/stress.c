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
#define MAX_TASKS 12
#define RUNNERS 7
#define TURNS 1000
/* Added last, so that every wait ends. */
#define FINALE (UINT64_C(1) << 40)
#define LONG_NS (6 * PATIENCE_NS)

struct task {
	pthread_t thread;
	size_t rank;
	unsigned short seed[3];
	rdma_sync_t event;
	rdma_sync_t echo; /* to which each posted wait that is met adds 1 */
	uint64_t added, echoed;
	const char *failure;
};

struct task_group {
	struct task tasks[MAX_TASKS];
	size_t count;
};

#define require(task, condition)                      \
	do {                                          \
		if (!(condition) && !(task)->failure) \
			(task)->failure = #condition; \
	} while (0)

static uint64_t draw(struct task *task, uint64_t limit)
{
	return nrand48(task->seed) % limit;
}

static uint64_t current(struct task *task)
{
	uint64_t value = FINALE;

	require(task, !rdma_sync_get(task->event, &value));
	return value;
}

static void *update(void *argument)
{
	struct task *task = argument;
	uint64_t floor = 0, previous = 0, end = monotonic_ns() + UPDATING_NS;

	for (int i = 0; i < UPDATES && monotonic_ns() < end && !task->failure; i++) {
		uint64_t amount = 1 + draw(task, LARGEST_ADD);

		if (draw(task, 2)) {
			require(task, !rdma_sync_post_add(task->event, amount));
		} else {
			require(task, !rdma_sync_add(task->event, amount, &previous));
			require(task, previous >= floor);
			floor = previous;
		}
		floor += amount;
		task->added += amount;
		if (!draw(task, 4))
			usleep(draw(task, 200));
	}
	require(task, !rdma_sync_flush(task->event));
	return NULL;
}

static void *wait_with_timeouts(void *argument)
{
	struct task *task = argument;

	for (uint64_t now; (now = current(task)) < FINALE && !task->failure;) {
		struct rdma_sync_cond conds[] = {
			when(task->event, RDMA_SYNC_GT, now + draw(task, 200)),
			{ task->event, RDMA_SYNC_EQ, draw(task, 32), 31 },
		};
		uint64_t value;
		size_t index;

		if (rdma_sync_wait_any(conds, 1 + draw(task, 2), draw(task, 2 * NSEC_PER_MSEC),
				       &index, &value)) {
			require(task, errno == ETIMEDOUT);
			continue;
		}
		require(task, index ? value % 32 == conds[1].operand : value > conds[0].operand);
		require(task, value >= now && value <= current(task));
	}
	return NULL;
}

static void *park(void *argument)
{
	struct task *task = argument;

	for (uint64_t value = 0; value < FINALE && !task->failure;) {
		uint64_t goal = value + 1 + draw(task, 40), deadline = monotonic_ns() + LONG_NS;
		unsigned int how = RDMA_SYNC_GE | (draw(task, 2) ? RDMA_SYNC_NO_SPIN : 0);

		require(task, !rdma_sync_wait(task->event, how, goal, RDMA_SYNC_ALL_BITS, LONG_NS,
					      &value));
		require(task, value >= goal && monotonic_ns() < deadline);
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

static void post_one(struct task *task, struct ledger *ledger, uint64_t now)
{
	struct post *post = &ledger->posts[ledger->posted];
	struct rdma_sync_request request = {
		.user_data = ledger->posted++,
		.when = when(task->event, RDMA_SYNC_GE, post->goal = now + draw(task, 400)),
		.action = RDMA_SYNC_ADD,
		.target = task->echo,
		.value = 1,
	};

	require(task, !rdma_sync_post(ledger->async, &request, sizeof(request), &post->id));
}

static void cancel_one(struct task *task, struct ledger *ledger)
{
	size_t age = draw(task, min_u64(ledger->posted, POSTS_IN_FLIGHT));
	struct post *post = &ledger->posts[ledger->posted - 1 - age];

	if (rdma_sync_cancel(post->id)) {
		require(task, errno == EALREADY);
		return;
	}
	require(task, !post->cancelled && !post->completed);
	post->cancelled = true;
}

static void complete_one(struct task *task, struct ledger *ledger, int64_t timeout_ns)
{
	struct rdma_sync_completion completion;
	int count = rdma_sync_poll(ledger->async, &completion, 1, timeout_ns);
	struct post *post;

	require(task, count == 1 || (!count && !timeout_ns));
	if (count != 1)
		return;
	post = &ledger->posts[completion.user_data];
	require(task, !post->completed);
	require(task, completion.status == (post->cancelled ? ECANCELED : 0));
	require(task, post->cancelled || completion.value >= post->goal);
	post->completed = true;
	ledger->completed++;
	task->echoed += !completion.status;
}

static void *post_waits(void *argument)
{
	struct ledger *ledger = calloc(1, sizeof(*ledger));
	struct task *task = argument;
	uint64_t now;

	require(task, ledger && !rdma_sync_create_async(NULL, 0, &ledger->async));
	if (!ledger)
		return NULL;
	while (!task->failure && ledger->posted < MAX_POSTS && (now = current(task)) < FINALE / 2) {
		post_one(task, ledger, now);
		if (!draw(task, 4))
			cancel_one(task, ledger);
		complete_one(task, ledger,
			     ledger->posted - ledger->completed < POSTS_IN_FLIGHT ? 0 : LONG_NS);
	}
	while (!task->failure && ledger->completed < ledger->posted)
		complete_one(task, ledger, LONG_NS);
	require(task,
		!rdma_sync_poll(ledger->async, &(struct rdma_sync_completion){}, 1, QUIET_NS));
	require(task, !rdma_sync_destroy_async(ledger->async));
	free(ledger);
	return NULL;
}

static void start(struct task_group *group, void *(*role)(void *), rdma_sync_t event,
		  rdma_sync_t echo)
{
	static unsigned short started;
	struct task *task = &group->tasks[group->count];
	const char *seed = getenv("RDMA_SYNC_TEST_SEED") ?: "1";

	*task = (struct task){
		.seed = { ++started, strtoul(seed, NULL, 0),
			  !!(info_of(event).flags & RDMA_SYNC_INFO_REMOTE) },
		.rank = group->count++,
		.event = event,
		.echo = echo,
	};
	assert_ok(pthread_create(&task->thread, NULL, role, task));
}

/* Returns the sums of what they did. */
static struct task join_all(struct task_group *group)
{
	struct task sum = {};

	for (struct task *task = group->tasks; task < group->tasks + group->count; task++) {
		assert_ok(pthread_join(task->thread, NULL));
		sum.failure = sum.failure ?: task->failure;
		sum.added += task->added;
		sum.echoed += task->echoed;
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
	struct task_group *updaters = own_zeroed(sizeof(*updaters)),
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
	struct task *task = argument;

	for (uint64_t turn = task->rank; turn < TURNS && !task->failure; turn += RUNNERS) {
		unsigned int how = (draw(task, 2) ? RDMA_SYNC_EQ : RDMA_SYNC_GE) |
				   (draw(task, 2) ? RDMA_SYNC_NO_SPIN : 0);
		uint64_t deadline = monotonic_ns() + PATIENCE_NS, value = 0;

		require(task, !rdma_sync_wait(task->event, how, turn, RDMA_SYNC_ALL_BITS,
					      PATIENCE_NS, &value));
		require(task, value == turn && monotonic_ns() < deadline);
		if (draw(task, 4))
			require(task, !rdma_sync_post_add(task->event, 1));
		else
			require(task, !rdma_sync_set(task->event, turn + 1, NULL));
	}
	return NULL;
}

ISOLATED_TEST(relay_loses_no_wake_up)
{
	struct task_group *runners = own_zeroed(sizeof(*runners));
	rdma_sync_t event = new_event(), remotes[] = { import_own(event), import_own(event) };

	for (int i = 0; i < RUNNERS; i++)
		start(runners, run_relay, i % 5 < 2 ? remotes[i % 5] : event, 0);
	join_all(runners);
	assert_int_equal(wait_for(event, RDMA_SYNC_GE, TURNS), TURNS);
}

static void *use_until_gone(void *argument)
{
	struct task *task = argument;
	uint64_t value = 0;
	int result;

	do {
		result = draw(task, 2) ?
				 rdma_sync_add(task->event, 1, &value) :
				 rdma_sync_wait(task->event, RDMA_SYNC_GT, value + 1,
						RDMA_SYNC_ALL_BITS, draw(task, 100000), NULL);
	} while (!result || errno == ETIMEDOUT);
	require(task, errno == EBADF || errno == EIDRM);
	return NULL;
}

ISOLATED_TEST(destroying_races_with_every_use)
{
	struct task_group *users = own_zeroed(sizeof(*users));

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
