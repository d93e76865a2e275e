// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/base/lock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOCK_SPINS 100

THREAD_LOCAL struct lock_holder lock_holder;

static THREAD_LOCAL struct {
	struct task *first, *last;
	_Atomic uint32_t *wakes[4];
	uint32_t wake_count;
} deferred;

void futex_sleep(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline)
{
	struct timespec until = { .tv_sec = deadline / NSEC_PER_SEC,
				  .tv_nsec = deadline % NSEC_PER_SEC };

	syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected,
		deadline == NEVER ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY);
}

void futex_wake(_Atomic uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

void lock_contend(struct lock *lock)
{
	for (int i = 0; i < LOCK_SPINS; i++) {
		cpu_relax();
		/* Only a hint: lock_try() decides. */
		if (atomic_load_explicit(&lock->state, memory_order_relaxed) == LOCK_FREE &&
		    lock_try(lock))
			return;
	}
	while (atomic_exchange(&lock->state, LOCK_CONTENDED) != LOCK_FREE)
		futex_sleep(&lock->state, LOCK_CONTENDED, NEVER);
	lock_holder.held++;
}

static void wake_deferred(void)
{
	for (uint32_t i = 0; i < deferred.wake_count; i++)
		futex_wake(deferred.wakes[i]);
	deferred.wake_count = 0;
}

void defer_wake(_Atomic uint32_t *word)
{
	if (deferred.wake_count == ARRAY_SIZE(deferred.wakes))
		wake_deferred();
	deferred.wakes[deferred.wake_count++] = word;
	lock_holder.has_work = true;
}

void defer_task(struct task *task)
{
	task->next = NULL;
	*(deferred.first ? &deferred.last->next : &deferred.first) = task;
	deferred.last = task;
	lock_holder.has_work = true;
}

void lock_run_deferred(void)
{
	lock_holder.has_work = false;
	wake_deferred();
	if (lock_holder.in_task)
		return;
	lock_holder.in_task = true;
	for (struct task *task; (task = deferred.first);) {
		deferred.first = task->next;
		task->run(task);
	}
	lock_holder.in_task = false;
}
