// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/base/thread-state.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The state follows the command's name, which may itself hold a parenthesis. */
char thread_state(pid_t thread)
{
	const char *name_end;
	int cancel_state, fd;
	ssize_t size = -1;
	char text[128];

	snprintf(text, sizeof(text), "/proc/%d/stat", thread);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	fd = open(text, O_RDONLY | O_CLOEXEC);
	if (fd >= 0) {
		size = read(fd, text, sizeof(text) - 1);
		close(fd);
	}
	pthread_setcancelstate(cancel_state, NULL);
	text[size < 0 ? 0 : size] = '\0';
	name_end = strrchr(text, ')');
	return (char)(name_end && name_end[1] ? name_end[2] : 0);
}
