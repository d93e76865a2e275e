// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/random/chaos/locks.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "softhca/layout/segment.h"
#include "tests/support/process.h"

#define SEGMENT_NAME "/memfd:arbel-segment"
/* A worker has few objects, and they take the first places. */
#define PLACES 16

static const struct segment *segments[RANKS];
static const struct fabric *fabrics[PEER_HOST + 1];

bool locks_can_be_taken_over(void)
{
#ifdef __x86_64__
	const unsigned int *size = dlsym(RTLD_DEFAULT, "__rseq_size");

	return size && *size;
#else
	return false;
#endif
}

static const void *map_file(const char *path, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	void *mapping = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

	if (mapping == MAP_FAILED)
		fail_at(HERE, "%s: %s", path, strerror(errno));
	close(fd);
	return mapping;
}

static const struct fabric *fabric_of(unsigned int host)
{
	char path[PATH_MAX];

	if (fabrics[host])
		return fabrics[host];
	if (host)
		snprintf(path, sizeof(path), "/run/fabrics/%u/" FABRIC_FILE, host);
	else
		snprintf(path, sizeof(path), "%s/" FABRIC_FILE, fabric_path());
	fabrics[host] = map_file(path, sizeof(struct fabric));
	return fabrics[host];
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

struct suspect {
	const struct fabric *fabric;
	pid_t pid;
};

/* A holder's word gives its slot, and the slot has the id of its agent thread. */
static bool holds(struct suspect suspect, const struct lock *lock)
{
	uint32_t holder = lock->holder;
	pid_t agent =
		(pid_t)(suspect.fabric->members[holder % FABRIC_MEMBERS].life & FUTEX_TID_MASK);

	return holder && agent && !tgkill(suspect.pid, agent, 0);
}

static bool holds_one_in(struct suspect suspect, const struct segment *segment)
{
	for (int i = 0; i < PLACES; i++)
		if (holds(suspect, &segment->qps[i].responder) ||
		    holds(suspect, &segment->cqs[i].lock) ||
		    holds(suspect, &segment->srqs[i].lock) ||
		    holds(suspect, &segment->eqs[i].lock) ||
		    holds(suspect, &segment->syncs[i].lock))
			return true;
	return false;
}

enum lock_kind lock_held_by(int rank, const pid_t pids[RANKS])
{
	unsigned int host = job->ranks[rank].host;
	const struct fabric *shared = fabric_of(host);
	struct suspect suspect = { shared, pids[rank] };

	if (holds(suspect, &shared->binding_lock) || holds(suspect, &shared->steering_lock) ||
	    holds(suspect, &shared->xrc_lock) || holds(suspect, &shared->multicast_lock))
		return LOCK_OF_FABRIC;
	for (int other = 0; other < RANKS; other++) {
		if (!job->ranks[other].ready || job->ranks[other].host != host)
			continue;
		segments[other] = segments[other] ?: map_segment(pids[other]);
		if (holds_one_in(suspect, segments[other]))
			return LOCK_OF_QUEUE;
	}
	return LOCK_NONE;
}

void locks_forget(int rank)
{
	if (segments[rank])
		munmap((void *)segments[rank], sizeof(struct segment));
	segments[rank] = NULL;
}

void locks_forget_all(void)
{
	for (int rank = 0; rank < RANKS; rank++)
		locks_forget(rank);
	for (size_t host = 0; host < ARRAY_SIZE(fabrics); host++) {
		if (fabrics[host])
			munmap((void *)fabrics[host], sizeof(struct fabric));
		fabrics[host] = NULL;
	}
}
