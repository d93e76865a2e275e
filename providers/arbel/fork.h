/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A forked child inherits our objects, but the device serves only the process that
 * made them. Verbs that send no command must find that out for themselves, and
 * before they take a lock, which a thread of the parent may have held at the fork.
 */
#ifndef ARBEL_FORK_H
#define ARBEL_FORK_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "util/util.h"

/* A process, as its objects refer to it. */
struct arbel_owner {
	bool is_current;
};

/* This process. NULL, with errno set, if memory is short. */
const struct arbel_owner *arbel_current_owner(void);

static ALWAYS_INLINE bool arbel_is_inherited(const struct arbel_owner *owner)
{
	return unlikely(!owner->is_current);
}

/* Gives EIO, as a command on an inherited descriptor does. */
COLD int arbel_refuse_inherited(struct ibv_context *context, const char *verb);

#endif
