// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/service/progress.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/queue.h>

struct hook {
	TAILQ_ENTRY(hook) entry;
	rdma_sync_t event;
	void (*call)(void *argument);
	void *argument;
};

static TAILQ_HEAD(, hook) hooks = TAILQ_HEAD_INITIALIZER(hooks);
static _Atomic uint32_t hook_count;
static struct lock hooks_lock;

struct hook *progress_add(rdma_sync_t event, const struct rdma_sync_link_attr *attr)
{
	struct hook *hook = malloc(sizeof(*hook));

	if (!hook)
		return NULL;
	*hook = (struct hook){ .event = event, .call = attr->progress, .argument = attr->argument };
	lock_take(&hooks_lock);
	TAILQ_INSERT_TAIL(&hooks, hook, entry);
	hook_count++;
	lock_drop(&hooks_lock);
	return hook;
}

void progress_remove(struct hook *hook)
{
	lock_take(&hooks_lock);
	TAILQ_REMOVE(&hooks, hook, entry);
	hook_count--;
	lock_drop(&hooks_lock);
	free(hook);
}

/* With `copy`, stores the hook there and moves it to the tail, so that hooks run round robin. */
static bool find(rdma_sync_t event, struct hook *copy)
{
	struct hook *hook;

	if (likely(!hook_count))
		return false;
	lock_take(&hooks_lock);
	TAILQ_FOREACH(hook, &hooks, entry)
		if (event == EVERY_EVENT || hook->event == event)
			break;
	if (hook && copy) {
		*copy = *hook;
		TAILQ_REMOVE(&hooks, hook, entry);
		TAILQ_INSERT_TAIL(&hooks, hook, entry);
	}
	lock_drop(&hooks_lock);
	return hook;
}

bool progress_is_needed(rdma_sync_t event)
{
	return find(event, NULL);
}

bool progress_make(rdma_sync_t event)
{
	struct hook hook;

	if (!find(event, &hook))
		return false;
	hook.call(hook.argument);
	return true;
}

bool progress_wait(rdma_sync_t event, struct waitq *waitq, struct lock *lock, uint64_t deadline)
{
	if (!progress_is_needed(event))
		return waitq_wait(waitq, lock, deadline);
	lock_drop(lock);
	progress_make(event);
	sched_yield();
	lock_take(lock);
	return monotonic_ns() < deadline;
}

AT_FORK_CHILD(forget_hooks)
{
	TAILQ_INIT(&hooks);
	hook_count = 0;
	hooks_lock.state = LOCK_FREE;
}
