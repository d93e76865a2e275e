// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/transport/busy-poll.h"

#include <errno.h>
#include <sched.h>

#include "softhca/base/agent.h"
#include "softhca/base/timer.h"
#include "softhca/queue/cq.h"
#include "softhca/transport/ring-map.h"

/* More empty polls than a program makes between two sleeps. */
#define POLLING_STREAK 16
/* One that takes longer over them shares its CPU, or has other work, and would answer late. */
#define STREAK_TIME (50 * NSEC_PER_USEC)
/* Polls that see no entry still take the lock once in so many, to notice how time passes. */
#define POLLS_PER_LOOK 4096
#define POLLS_PER_LOOK_FOR_ANSWER 128
/* And they read the clock once in so many, to notice that the program is no longer prompt. */
#define POLLS_PER_CLOCK 16
#define SLOW_POLLS_TIME (100 * NSEC_PER_USEC)
/* How long the agent spins after the last entry. A wake-up costs about as much. */
#define SPIN_TIME (50 * NSEC_PER_USEC)
/* Each entry has saved a system call, and earns that much more, up to LONG_COPY_TIME. */
#define SPIN_PER_ENTRY NSEC_PER_USEC
/* For the kernel to copy a whole fragment that is not in the cache. */
#define LONG_COPY_TIME (400 * NSEC_PER_USEC)
/* Then the agent looks at its descriptors, and lets commands have the lock. */
#define SLICE (200 * NSEC_PER_USEC)
/* A gap this long in the agent's spin means that another thread wants its CPU. */
#define PREEMPTION_GAP (500 * NSEC_PER_USEC)
#define LOOKS_PER_CLOCK 8
/* Watching has paid once entries have come to the agent for so long, or there were so many. */
#define SPIN_PAYOFF (4 * SPIN_TIME)
#define ENTRIES_PAYOFF 64
#define LEAST_PENALTY (100 * NSEC_PER_USEC)
#define LONGEST_PENALTY (250 * NSEC_PER_MSEC)
/* Watching for this many times as long as the last penalty wipes it out. */
#define FORGIVENESS 8
/* An end is dropped once looking at it in vain has cost this much. A poll's look costs 1. */
#define IDLE_LIMIT BIT(20)
#define COST_OF_SLOW_POLL 16
#define COST_OF_WAKING 4096

/* Keeps a watcher that has not paid from starting again, for longer each time. */
struct penalty {
	uint64_t until, length;
	uint64_t watching_since;
};

static struct {
	uint32_t count;
	uint8_t watcher; /* never WATCHER_WOKEN */
	uint32_t found; /* by that watcher, since it began */
	bool is_woken; /* the agent has yet to look */
	uint64_t first_wait; /* for which the agent would spin, or 0 */
	bool expects_poll; /* the program has had no chance to show that it polls */
	uint64_t spin_until, spin_pays_at;
	uint32_t polls, polls_at_sleep;
	struct penalty polling, spinning;

	/* Hints, which need no lock. In a steady state nobody stores to them. */
	LINE_ALIGNED uint32_t streak;
	uint64_t streak_start;
	bool was_polled, awaits_answer;
} state;

static void stop_on_time(struct timer *timer);

static struct timer stop = { .expired = stop_on_time };
static struct ring_end *ends[MAX_RING_ENDS];
/* Each end's `next` and `stamp` in one word, for polls to read with no lock; see ring-map.h. */
static uint64_t peeks[MAX_RING_ENDS];
/* This thread's polls that have seen no entry, since it last looked. */
static __thread struct {
	uint32_t count;
	uint64_t clock; /* at the last multiple of POLLS_PER_CLOCK */
} vain __attribute__((tls_model("initial-exec")));

static void publish_next(const struct ring_end *end)
{
	uint64_t peek = (uint64_t)(uintptr_t)end->next << 8 | end->stamp;

	if (peeks[end->index] != peek)
		store_release(&peeks[end->index], peek);
}

static bool has_entry(void)
{
	for (uint32_t i = load_relaxed(&state.count); i--;) {
		uint64_t peek = load_acquire(&peeks[i]);
		const uint8_t *next = u64_to_ptr(peek >> 8);

		if (!next || (load_relaxed(next) & RING_STAMP) == (uint8_t)peek)
			return true;
	}
	return false;
}

/* For a watcher that has failed, and so kept others waiting for about `harm`. */
static void penalize(struct penalty *penalty, uint64_t now, uint64_t harm)
{
	uint64_t served = now - min_u64(now, penalty->watching_since + harm);

	penalty->length -= min_u64(penalty->length, served / FORGIVENESS);
	penalty->length = min_u64(2 * penalty->length + harm, LONGEST_PENALTY);
	penalty->until = now + penalty->length;
}

static void announce_to(const struct ring_end *end)
{
	/* A store would take the line from the other end, which reads it with every entry. */
	if (atomic_load_explicit(end->watcher, memory_order_relaxed) != state.watcher)
		atomic_store_explicit(end->watcher, state.watcher, memory_order_relaxed);
}

static void set_watcher(enum watcher watcher)
{
	store_relaxed(&state.watcher, watcher);
	state.found = 0;
	if (watcher != WATCHER_NONE)
		(watcher == WATCHER_POLL ? &state.polling : &state.spinning)->watching_since =
			monotonic_ns();
	for (uint32_t i = 0; i < state.count; i++)
		announce_to(ends[i]);
}

void busy_poll_remove(struct ring_end *end)
{
	if (!end->is_listed)
		return;
	store_relaxed(&end->is_listed, false);
	store_relaxed(&state.count, state.count - 1);
	ends[end->index] = ends[state.count];
	ends[end->index]->index = end->index;
	publish_next(ends[end->index]);
	if (!state.count && state.watcher == WATCHER_POLL)
		set_watcher(WATCHER_NONE);
}

void busy_poll_add(struct ring_end *end)
{
	end->idle_cost = 0;
	if (!end->is_listed) {
		if (state.count == MAX_RING_ENDS) {
			atomic_store(ends[0]->watcher, WATCHER_NONE);
			busy_poll_remove(ends[0]);
		}
		store_relaxed(&end->is_listed, true);
		end->index = state.count;
		end->next = NULL;
		ends[end->index] = end;
		publish_next(end);
		store_relaxed(&state.count, state.count + 1);
		state.expects_poll |= cqs_call_for_rings();
	}
	if (state.watcher)
		announce_to(end);
}

void busy_poll_wake(struct ring_end *end)
{
	/*
	 * The program has stopped polling or lost its CPU; another streak will undo this. A wake-up
	 * that was sent before polls began to watch says nothing of them.
	 */
	if (end->is_listed && state.watcher == WATCHER_POLL &&
	    atomic_load(end->watcher) == WATCHER_WOKEN) {
		if (state.found < ENTRIES_PAYOFF)
			penalize(&state.polling, monotonic_ns(), LEAST_PENALTY);
		store_relaxed(&state.streak, 0);
		set_watcher(WATCHER_NONE);
	}
	busy_poll_add(end);
	state.is_woken = true;
}

void busy_poll_offer_to_spin(bool is_slow)
{
	state.first_wait = max_u64(state.first_wait, is_slow ? LONG_COPY_TIME : 2 * SPIN_TIME);
}

static COLD unsigned int drop_if_empty(struct ring_end *end)
{
	unsigned int count;

	atomic_store(end->watcher, WATCHER_NONE);
	atomic_thread_fence(memory_order_seq_cst);
	count = end->poll(end);
	busy_poll_remove(end);
	if (count)
		busy_poll_add(end);
	return count;
}

/* Polls each end once. An idle one is charged `cost` for every end listed, so that few stay. */
static unsigned int look(uint32_t cost)
{
	bool awaits_answer = false;
	unsigned int total = 0;

	for (uint32_t i = state.count; i--;) {
		struct ring_end *end = ends[i];
		unsigned int count = end->poll(end);

		publish_next(end);
		awaits_answer |= end->awaits_answer;
		end->idle_cost = count ? 0 : end->idle_cost + cost * state.count;
		total += unlikely(end->idle_cost > IDLE_LIMIT) ? drop_if_empty(end) : count;
	}
	if (load_relaxed(&state.awaits_answer) != awaits_answer)
		store_relaxed(&state.awaits_answer, awaits_answer);
	return total;
}

/* Says who watches, then looks once more. True if it finds an entry that woke nobody. */
static bool announce_sleep(void)
{
	for (uint32_t i = 0; i < state.count; i++)
		announce_to(ends[i]);
	atomic_thread_fence(memory_order_seq_cst);
	return look(COST_OF_WAKING);
}

uint32_t busy_poll_count(void)
{
	if (load_relaxed(&state.was_polled)) {
		store_relaxed(&state.was_polled, false);
		state.polls++;
	}
	return state.polls;
}

void busy_poll_await_answer(void)
{
	if (!load_relaxed(&state.awaits_answer))
		store_relaxed(&state.awaits_answer, true);
}

static bool is_program_polling(uint64_t now)
{
	return load_relaxed(&state.streak) >= POLLING_STREAK && now >= state.polling.until;
}

/* After a penalty the streak is old, and must be made again. */
static void begin_watching(void)
{
	uint64_t now = monotonic_ns();

	if (now < state.polling.until)
		return;
	if (load_relaxed(&state.streak_start) < state.polling.until) {
		store_relaxed(&state.streak, 0);
		return;
	}
	set_watcher(WATCHER_POLL);
	look(1);
}

/* `absence` is 0, or for how long the program has just failed to poll. */
static __attribute__((noinline)) void look_for_poll(struct cq *cq, uint64_t absence)
{
	int saved_errno = errno;
	unsigned int found;

	if (unlikely(device_has_waiters() || !device_trylock())) {
		/* The agent may be waiting for this very CPU. */
		if (agent_is_working())
			sched_yield();
		return;
	}
	if (unlikely(absence) && state.watcher == WATCHER_POLL) {
		penalize(&state.polling, monotonic_ns(), absence);
		store_relaxed(&state.streak, 0);
		set_watcher(WATCHER_NONE);
		atomic_thread_fence(memory_order_seq_cst);
	}
	/* A program that is not prompt finds the rings' lines cold at every poll. */
	found = look((min_u64(vain.count, POLLS_PER_LOOK) + 1) *
		     (state.watcher == WATCHER_NONE ? COST_OF_SLOW_POLL : 1));
	state.found += found;
	vain.count = 0;
	/* Time spent on a stream of requests is not held against a streak. */
	if (found && unlikely(load_relaxed(&state.streak) < POLLING_STREAK))
		store_relaxed(&state.streak_start, monotonic_ns());
	if (unlikely(!state.count))
		cq_stop_calling_for_rings(cq);
	else if (unlikely(state.watcher == WATCHER_NONE) &&
		 load_relaxed(&state.streak) >= POLLING_STREAK)
		begin_watching();
	device_unlock();
	errno = saved_errno;
}

/* True if this poll completes a streak, or finds that it took too long. */
static bool extend_streak(uint32_t streak)
{
	bool is_last = streak == POLLING_STREAK - 1;

	if (!streak)
		store_relaxed(&state.streak_start, monotonic_ns());
	if (is_last && monotonic_ns() - load_relaxed(&state.streak_start) > STREAK_TIME)
		store_relaxed(&state.streak, 0);
	else
		store_relaxed(&state.streak, streak + 1);
	return is_last;
}

static void check_promptness(struct cq *cq)
{
	uint64_t before = vain.clock;
	bool is_slow;

	vain.clock = monotonic_ns();
	is_slow = vain.count > POLLS_PER_CLOCK && vain.clock - before > SLOW_POLLS_TIME &&
		  load_relaxed(&state.watcher) == WATCHER_POLL;
	if (is_slow ||
	    vain.count >= (load_relaxed(&state.awaits_answer) ? POLLS_PER_LOOK_FOR_ANSWER :
								POLLS_PER_LOOK))
		look_for_poll(cq, is_slow ? min_u64(vain.clock - before, PREEMPTION_GAP) : 0);
}

/* A poll that held the lock most of the time would keep the agent out whenever it lost its CPU. */
void busy_poll_cq(struct cq *cq)
{
	uint32_t streak = load_relaxed(&state.streak);

	if (unlikely(!load_relaxed(&state.was_polled)))
		store_relaxed(&state.was_polled, true);
	if ((unlikely(streak < POLLING_STREAK) && extend_streak(streak)) || has_entry() ||
	    !load_relaxed(&state.count))
		look_for_poll(cq, 0);
	else if (unlikely(++vain.count % POLLS_PER_CLOCK == 0))
		check_promptness(cq);
}

static void stop_on_time(struct timer *timer)
{
	if (state.watcher == WATCHER_POLL)
		set_watcher(WATCHER_NONE);
	state.is_woken = true;
}

void busy_poll_stop(void)
{
	int saved_errno = errno;
	bool is_done = false;

	if (load_relaxed(&state.streak))
		store_relaxed(&state.streak, 0);
	if (likely(load_relaxed(&state.watcher) != WATCHER_POLL))
		return;
	if (device_trylock()) {
		if (state.watcher == WATCHER_POLL)
			set_watcher(WATCHER_NONE);
		is_done = !announce_sleep();
		state.is_woken |= !is_done;
		device_unlock();
	}
	if (!is_done)
		timer_start(&stop, 0);
	errno = saved_errno;
}

/* Returns true at the end of a slice, and false once the agent is to spin no more. */
static bool spin(uint64_t start)
{
	for (uint64_t now = start, before;;) {
		unsigned int found = 0;

		for (int i = 0; i < LOOKS_PER_CLOCK && !found; i++)
			found = look(1);
		before = now;
		now = monotonic_ns();
		state.found += found;
		if (found)
			state.spin_until = now + min_u64(SPIN_TIME + state.found * SPIN_PER_ENTRY,
							 LONG_COPY_TIME);
		if (is_program_polling(now)) {
			set_watcher(WATCHER_POLL);
			return false;
		}
		if (now - before > PREEMPTION_GAP) {
			penalize(&state.spinning, now, now - before);
			break;
		}
		if (now > state.spin_until) {
			if (state.spin_until < state.spin_pays_at && state.found < ENTRIES_PAYOFF)
				penalize(&state.spinning, now, LEAST_PENALTY);
			break;
		}
		if (now - start > SLICE || device_has_waiters())
			return true;
	}
	set_watcher(WATCHER_NONE);
	return false;
}

/* A program that has just polled will do so again, perhaps on this CPU. */
static bool may_spin(uint64_t now)
{
	return state.first_wait && state.watcher == WATCHER_NONE && now >= state.spinning.until &&
	       !state.expects_poll && state.polls_at_sleep == busy_poll_count() &&
	       !agent_is_real_time();
}

bool busy_poll_by_agent(void)
{
	uint64_t start;

	if (!state.is_woken && state.watcher != WATCHER_AGENT)
		return false;
	start = monotonic_ns();
	if (may_spin(start)) {
		store_relaxed(&state.streak, 0);
		look(1);
		start = monotonic_ns();
		state.spin_until = start + state.first_wait;
		state.spin_pays_at = state.spin_until + SPIN_PAYOFF;
		set_watcher(WATCHER_AGENT);
	}
	state.first_wait = 0;
	if (state.watcher == WATCHER_AGENT && spin(start))
		return true;
	while (state.watcher == WATCHER_NONE && look(1))
		if (monotonic_ns() - start > SLICE || device_has_waiters())
			return state.is_woken = true;
	state.is_woken = announce_sleep() && state.watcher == WATCHER_NONE;
	state.polls_at_sleep = busy_poll_count();
	state.expects_poll = false;
	return state.is_woken;
}

void busy_poll_reset(void)
{
	ring_maps_close();
	state = (typeof(state)){};
}
