/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Sends absolute paths under the directories that sysfs.h names to the tree in the fabric. */
#ifndef SOFTHCA_SHIM_REDIRECT_H
#define SOFTHCA_SHIM_REDIRECT_H

#include <alloca.h>
#include <limits.h>
#include <stdbool.h>

#include "util/util.h"

/*
 * The path to give the kernel, good until the calling function returns. Only a
 * path of ours costs stack, which a signal handler may be short of.
 */
#define REDIRECT(path) \
	(unlikely(path_is_ours(path)) ? path_redirect(path, alloca(PATH_MAX)) : (path))

/* Looks only at the text, which may be NULL. */
bool path_is_ours(const char *path);

/* Returns `buffer`, or `path` if the host should answer after all. Keeps errno. */
const char *path_redirect(const char *path, char buffer[PATH_MAX]);

/* The reverse, for a canonical path: returns the part that the program should see. */
const char *path_restore(const char *path);

#endif
