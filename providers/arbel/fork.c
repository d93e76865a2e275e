// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "providers/arbel/fork.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "providers/arbel/context.h"

/* A page of its own, which is never unmapped. */
static struct arbel_owner *_Atomic latest;

static void enter_child(void)
{
	latest->is_current = false;
}

const struct arbel_owner *arbel_current_owner(void)
{
	struct arbel_owner *seen = latest, *owner;

	if (seen && seen->is_current)
		return seen;
	owner = mmap(NULL, sizeof(*owner), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	if (owner == MAP_FAILED)
		return NULL;
	/* The advice covers forks that run no handler. The handler is for kernels that lack it. */
	madvise(owner, sizeof(*owner), MADV_WIPEONFORK);
	owner->is_current = true;
	if (!atomic_compare_exchange_strong(&latest, &seen, owner)) {
		munmap(owner, sizeof(*owner));
		return seen;
	}
	if (!seen)
		pthread_atfork(NULL, NULL, enter_child);
	return owner;
}

int arbel_refuse_inherited(struct ibv_context *context, const char *verb)
{
	return arbel_refuse(context, verb, EIO,
			    "it was made before a fork; the child must open the device itself");
}
