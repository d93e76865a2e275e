// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The other libc calls that take a path. Inside libc, none of them passes through our open(). */
#include <dirent.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "softhca/base/interpose.h"
#include "softhca/shim/provider.h"
#include "softhca/shim/redirect.h"
#include "softhca/sysfs/sysfs.h"

#define UNPARENTHESIZE(...) __VA_ARGS__

/* A call that needs nothing but its parameter `path` redirected. */
#define FORWARD(type, name, parameters, ...)             \
	INTERPOSE(type, name, UNPARENTHESIZE parameters) \
	{                                                \
		path = REDIRECT(path);                   \
		return NEXT(name)(__VA_ARGS__);          \
	}

/* clang-format off */
FORWARD(int, access, (const char *path, int mode), path, mode)
FORWARD(int, eaccess, (const char *path, int mode), path, mode)
FORWARD(int, euidaccess, (const char *path, int mode), path, mode)
FORWARD(int, faccessat, (int at, const char *path, int mode, int flags), at, path, mode, flags)
FORWARD(int, chdir, (const char *path), path)
FORWARD(int, scandir, (const char *path, void *list, void *filter, void *order),
	path, list, filter, order)
FORWARD(int, scandir64, (const char *path, void *list, void *filter, void *order),
	path, list, filter, order)
FORWARD(int, scandirat, (int at, const char *path, void *list, void *filter, void *order),
	at, path, list, filter, order)
FORWARD(int, scandirat64, (int at, const char *path, void *list, void *filter, void *order),
	at, path, list, filter, order)
FORWARD(ssize_t, readlink, (const char *path, char *target, size_t size), path, target, size)
FORWARD(ssize_t, readlinkat, (int at, const char *path, char *target, size_t size),
	at, path, target, size)
FORWARD(ssize_t, __readlink_chk, (const char *path, char *target, size_t size, size_t room),
	path, target, size, room)
FORWARD(ssize_t, __readlinkat_chk,
	(int at, const char *path, char *target, size_t size, size_t room),
	at, path, target, size, room)
FORWARD(ssize_t, getxattr, (const char *path, const char *name, void *value, size_t size),
	path, name, value, size)
FORWARD(ssize_t, lgetxattr, (const char *path, const char *name, void *value, size_t size),
	path, name, value, size)
FORWARD(ssize_t, listxattr, (const char *path, char *names, size_t size), path, names, size)
FORWARD(ssize_t, llistxattr, (const char *path, char *names, size_t size), path, names, size)
/* clang-format on */

INTERPOSE(DIR *, opendir, const char *path)
{
	/* This is how libibverbs begins its search. Show it no device that it cannot drive. */
	if (path && strcmp(path, SYSFS_VERBS_CLASS) == 0 && !provider_fits())
		return NEXT(opendir)(path);
	return NEXT(opendir)(REDIRECT(path));
}

INTERPOSE(char *, __realpath_chk, const char *path, char *resolved, size_t room)
{
	char *result = NEXT(__realpath_chk)(REDIRECT(path), resolved, room);

	if (result && path_is_ours(path)) {
		const char *restored = path_restore(result);

		memmove(result, restored, strlen(restored) + 1);
	}
	return result;
}

/* Not NEXT(realpath): before glibc 2.36 that is the old version, which refuses a NULL buffer. */
INTERPOSE(char *, realpath, const char *path, char *resolved)
{
	return shim___realpath_chk(path, resolved, PATH_MAX);
}

INTERPOSE(char *, canonicalize_file_name, const char *path)
{
	return shim_realpath(path, NULL);
}

static void *open_directory(const char *path)
{
	return opendir(path);
}

static struct dirent *read_directory(void *directory)
{
	return readdir(directory);
}

static void close_directory(void *directory)
{
	closedir(directory);
}

/* Makes glob() use our functions, so that it returns /sys paths and not the fabric's. */
static int glob_flags(const char *pattern, int flags, glob_t *result)
{
	if (!path_is_ours(pattern) || (flags & GLOB_ALTDIRFUNC))
		return flags;
	result->gl_opendir = open_directory;
	result->gl_readdir = read_directory;
	result->gl_closedir = close_directory;
	result->gl_stat = stat;
	result->gl_lstat = lstat;
	return flags | GLOB_ALTDIRFUNC;
}

#define INTERPOSE_GLOB(name)                                                                      \
	INTERPOSE(int, name, const char *pattern, int flags, void *on_error, glob_t *result)      \
	{                                                                                         \
		return NEXT(name)(pattern, glob_flags(pattern, flags, result), on_error, result); \
	}

INTERPOSE_GLOB(glob)
INTERPOSE_GLOB(glob64)
