// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Every way to start a program keeps the device, whatever was done to the environment. */
#include <fcntl.h>
#include <paths.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/support/harness.h"

#define FOUND 42
/* arbel1 shows that the settings came along. The quotes must reach the shell as they are. */
#define SCRIPT "ibv_devices | grep -q 'arbel1 ' && test \"$KEPT\" = \"it's\" && exit 42"

static char *const words[] = { "sh", "-c", SCRIPT, NULL };

/* Each is given the environment both ways, and returns a wait status if it returns at all. */
#define STARTER(name, call)                     \
	static int by_##name(char *const env[]) \
	{                                       \
		return call;                    \
	}

static int spawn(__typeof__(posix_spawn) *call, const char *path, char *const env[])
{
	int status;
	pid_t pid;

	assert_ok(call(&pid, path, NULL, NULL, words, env));
	assert_int_equal(waitpid(pid, &status, 0), pid);
	return status;
}

STARTER(execve, execve(_PATH_BSHELL, words, env))
STARTER(execv, execv(_PATH_BSHELL, words))
STARTER(execvp, execvp("sh", words))
STARTER(execvpe, execvpe("sh", words, env))
STARTER(execl, execl(_PATH_BSHELL, "sh", "-c", SCRIPT, NULL))
STARTER(execlp, execlp("sh", "sh", "-c", SCRIPT, NULL))
STARTER(execle, execle(_PATH_BSHELL, "sh", "-c", SCRIPT, NULL, env))
STARTER(execveat, execveat(AT_FDCWD, _PATH_BSHELL, words, env, 0))
STARTER(fexecve, fexecve(open(_PATH_BSHELL, O_RDONLY | O_CLOEXEC), words, env))
STARTER(posix_spawn, spawn(posix_spawn, _PATH_BSHELL, env))
STARTER(posix_spawnp, spawn(posix_spawnp, "sh", env))
STARTER(system, system(SCRIPT)) /* NOLINT(cert-env33-c): under test */
STARTER(popen, pclose(popen(SCRIPT, "r"))) /* NOLINT(cert-env33-c): under test */

#define ROW(name)                \
	{                        \
#name, by_##name \
	}

static const struct starter {
	const char *name;
	int (*start)(char *const env[]);
} starters[] = {
	ROW(execve),	   ROW(execv),	ROW(execvp),   ROW(execvpe), ROW(execl),
	ROW(execlp),	   ROW(execle), ROW(execveat), ROW(fexecve), ROW(posix_spawn),
	ROW(posix_spawnp), ROW(system), ROW(popen),
};

static bool finds_device(const struct starter *starter, bool clear, const char *variable,
			 const char *value)
{
	pid_t pid = fork();
	int status;

	assert_return_code(pid, errno);
	if (!pid) {
		if ((clear && clearenv()) || setenv("KEPT", "it's", true) ||
		    setenv(variable, value, true))
			_exit(EXIT_FAILURE);
		status = starter->start(environ);
		_exit(WEXITSTATUS(status));
	}
	assert_int_equal(waitpid(pid, &status, 0), pid);
	return WIFEXITED(status) && WEXITSTATUS(status) == FOUND;
}

TEST_EACH(the_environment_may_be_cleared, starters)
{
	assert_true(finds_device(row, true, "PATH", _PATH_DEFPATH));
}

TEST_EACH(the_preloads_may_be_overwritten, starters)
{
	assert_true(finds_device(row, false, "LD_PRELOAD", "libm.so.6"));
}

TEST(the_device_may_be_left_behind_on_purpose)
{
	assert_false(finds_device(&starters[0], true, "ARBEL_FOLLOW_EXEC", "0"));
	assert_true(finds_device(&starters[0], true, "ARBEL_FOLLOW_EXEC", "1"));
}
