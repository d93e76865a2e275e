// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Looks up, as a JVM does, calls that its glibc lacks. The argument is a link to a directory. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stddef.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOUND(name, ...) ((int (*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, name))

int main(int argc, char **argv)
{
	char *echo[] = { "echo", "executed", NULL };
	int first = open("/", O_RDONLY), second = dup(first);
	struct stat status;

	if (FOUND("stat64", const char *, struct stat *)(argv[1], &status) ||
	    !S_ISDIR(status.st_mode))
		return 1;
	if (FOUND("lstat", const char *, struct stat *)(argv[1], &status) ||
	    !S_ISLNK(status.st_mode))
		return 2;
	if (FOUND("fstat", int, struct stat *)(second, &status) || !S_ISDIR(status.st_mode))
		return 3;
	((void (*)(int))dlsym(RTLD_DEFAULT, "closefrom"))(second);
	if (fcntl(second, F_GETFD) >= 0 || fcntl(first, F_GETFD) < 0)
		return 4;
	FOUND("execveat", int, const char *, char **, char **, int)
	(first, "bin/echo", echo, environ, 0);
	return 5;
}
