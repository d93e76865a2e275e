/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What a new program's environment must have for it to keep the device, though a
 * harness has cleared it or overwritten LD_PRELOAD. This allocates nothing and
 * takes no lock, since it runs between vfork() and exec.
 */
#ifndef SOFTHCA_SHIM_HERITAGE_H
#define SOFTHCA_SHIM_HERITAGE_H

#include <alloca.h>
#include <stddef.h>

#include "softhca/base/config.h"

/* The settings, the witness and the two lists. */
#define HERITAGE_VARIABLES (SETTING_COUNT + 3)

struct amendment {
	const char *name;
	const char *parts[3]; /* of its value, to be joined by colons; any may be NULL */
};

struct heritage {
	char *const *environment;
	struct amendment amendments[HERITAGE_VARIABLES];
	unsigned int count;
};

/* Our plugin, as RDMAV_DRIVERS names it. Empty if the shim is not part of the model. */
const char *heritage_plugin(void);

/* Finds what `environment`, which may be NULL, lacks. Returns the room for heritage_apply(). */
size_t heritage_plan(struct heritage *heritage, char *const environment[]);

/* The amended environment, which begins with the `count` amendments. */
char *const *heritage_apply(const struct heritage *heritage, void *room);

/* Good until the calling function returns. */
#define WITH_HERITAGE(environment)                                                 \
	({                                                                         \
		struct heritage heritage_;                                         \
		size_t room_ = heritage_plan(&heritage_, environment);             \
		room_ ? heritage_apply(&heritage_, alloca(room_)) : (environment); \
	})

#endif
