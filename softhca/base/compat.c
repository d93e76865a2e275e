// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/base/compat.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/util.h"

static int bare_fstatat(int at, const char *path, struct stat *status, int flags)
{
	return (int)syscall(SYS_newfstatat, at, path, status, flags);
}

static int bare_stat(const char *path, struct stat *status)
{
	return bare_fstatat(AT_FDCWD, path, status, 0);
}

static int bare_lstat(const char *path, struct stat *status)
{
	return bare_fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

static int bare_fstat(int fd, struct stat *status)
{
	return (int)syscall(SYS_fstat, fd, status);
}

static int bare_execveat(int at, const char *path, char *const argv[], char *const envp[],
			 int flags)
{
	return (int)syscall(SYS_execveat, at, path, argv, envp, flags);
}

static int bare_close_range(unsigned int first, unsigned int last, int flags)
{
	return (int)syscall(SYS_close_range, first, last, flags);
}

/* closefrom() may not fail, even where the kernel is too old for close_range(). */
static void bare_closefrom(int first)
{
	if (bare_close_range(first, UINT_MAX, 0))
		for (int end = getdtablesize(); first < end; first++)
			syscall(SYS_close, first);
}

/* This leaves libc's cached thread id stale, as any direct clone() does. */
static pid_t bare_fork(void)
{
	return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

void *compat_function(const char *name)
{
	static const struct {
		const char *name;
		void *function;
	} functions[] = {
		{ "_Fork", bare_fork },		 { "close_range", bare_close_range },
		{ "closefrom", bare_closefrom }, { "execveat", bare_execveat },
		{ "fstat", bare_fstat },	 { "fstat64", bare_fstat },
		{ "fstatat", bare_fstatat },	 { "fstatat64", bare_fstatat },
		{ "lstat", bare_lstat },	 { "lstat64", bare_lstat },
		{ "stat", bare_stat },		 { "stat64", bare_stat },
	};

	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		if (!strcmp(name, functions[i].name))
			return functions[i].function;
	return NULL;
}
