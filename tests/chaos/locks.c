// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/chaos/locks.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

#include "softhca/fabric/segment.h"
#include "tests/invariants/support/process.h"

#define SEGMENT_NAME "/memfd:arbel-segment"
/* A worker has few objects, and they take the first places. */
#define PLACES 8

static const struct segment *segments[SEATS];

static const void *map_file(const char *path, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	void *mapping = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

	if (mapping == MAP_FAILED)
		fail_at(HERE, "%s: %s", path, strerror(errno));
	close(fd);
	return mapping;
}

static uint32_t member_of(uint32_t qpn)
{
	static const struct fabric *shared;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" FABRIC_FILE, fabric_path());
	shared = shared ?: map_file(path, sizeof(*shared));
	return shared->blocks[NUMBERS_QP][qpn / NUMBERS_PER_BLOCK] >> 32;
}

/* A process has its peers' segments open too, but made its own first. */
static const struct segment *map_segment(pid_t pid)
{
	char path[64], name[sizeof(SEGMENT_NAME)] = "";

	for (int fd = 0; fd < FD_SETSIZE; fd++) {
		snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, (fd + 512) % FD_SETSIZE);
		if (readlink(path, name, sizeof(name) - 1) > 0 && strcmp(name, SEGMENT_NAME) == 0)
			return map_file(path, sizeof(struct segment));
	}
	fail_at(HERE, "process %d has no segment", pid);
}

static bool holds_one_in(const struct segment *segment, uint32_t member)
{
	for (int i = 0; i < PLACES; i++)
		if (segment->qps[i].responder.holder == member ||
		    segment->cqs[i].lock.holder == member ||
		    segment->srqs[i].lock.holder == member || segment->eqs[i].lock.holder == member)
			return true;
	return false;
}

bool holds_a_lock(int seat, const pid_t pids[SEATS])
{
	uint32_t qpn = board->seats[seat].qpn;

	for (int other = 0; qpn && other < SEATS; other++) {
		if (!board->seats[other].qpn)
			continue;
		segments[other] = segments[other] ?: map_segment(pids[other]);
		if (holds_one_in(segments[other], member_of(qpn)))
			return true;
	}
	return false;
}

void locks_forget(int seat)
{
	if (segments[seat])
		munmap((void *)segments[seat], sizeof(struct segment));
	segments[seat] = NULL;
}
