// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/base/hazard.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

THREAD_LOCAL struct pinner pinner;

static LIST_HEAD(, pinner) pinners;
static struct lock pinners_lock;
static pthread_key_t exit_key;
static bool has_membarrier;

static void leave(void *unused)
{
	lock_take(&pinners_lock);
	LIST_REMOVE(&pinner, entry);
	pinner.listed = pinner.unfenced = false;
	lock_drop(&pinners_lock);
}

static void join(void)
{
	pthread_setspecific(exit_key, &pinner);
	lock_take(&pinners_lock);
	LIST_INSERT_HEAD(&pinners, &pinner, entry);
	pinner.listed = true;
	pinner.unfenced = has_membarrier;
	lock_drop(&pinners_lock);
}

void pin_fenced(const void *object)
{
	if (!pinner.listed)
		join();
	atomic_store(&pinner.pinned, object);
}

void pins_outwait(const void *object)
{
	bool fenced = !has_membarrier;
	struct pinner *other;

	lock_take(&pinners_lock);
	LIST_FOREACH(other, &pinners, entry) {
		if (other == &pinner)
			continue;
		if (!fenced)
			syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0);
		fenced = true;
		while (atomic_load(&other->pinned) == object)
			sched_yield();
	}
	lock_drop(&pinners_lock);
}

static void forget_threads(void)
{
	LIST_INIT(&pinners);
	pinners_lock.state = LOCK_FREE;
	if (pinner.listed)
		LIST_INSERT_HEAD(&pinners, &pinner, entry);
}

/* Registering is quick only while the process has one thread. */
__attribute__((constructor)) static void prepare(void)
{
	has_membarrier = !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0);
	pthread_key_create(&exit_key, leave);
	pthread_atfork(NULL, NULL, forget_threads);
}
