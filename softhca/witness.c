// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Built into arbel-run as well, since an inner one passes its finding outwards. */
#include "softhca/witness.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "softhca/config.h"
#include "util/util.h"

static uint8_t *mark;

void witness_open(void)
{
	const char *path = config_get()->witness;
	void *mapping = MAP_FAILED;
	int fd;

	if (!path)
		return;
	fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
	/* A daemon may outlive the run that asked. */
	if (fd < 0 && errno == ENOENT)
		return;
	if (fd >= 0 && lseek(fd, 0, SEEK_END) != sizeof(*mark))
		errno = EINVAL;
	else if (fd >= 0)
		mapping = mmap(NULL, sizeof(*mark), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (mapping == MAP_FAILED)
		report("--require-traffic will not see this process: %s: %m", path);
	else
		mark = mapping;
	if (fd >= 0)
		close(fd);
}

void witness_close(void)
{
	if (mark)
		munmap(mark, sizeof(*mark));
	mark = NULL;
}

void witness_mark(void)
{
	/* Relaxed: the launcher reads it after waitpid(). */
	if (mark && !load_relaxed(mark))
		store_relaxed(mark, 1);
}
