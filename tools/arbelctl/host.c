// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What the device uses of the kernel, and can do without at some cost. */
#include <errno.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/arbelctl/doctor.h"
#include "util/rseq.h"
#include "util/util.h"

#define DESCRIPTORS_PER_PEER 2
#define USUAL_DESCRIPTORS 1024
/* A probe's result if a seccomp filter killed it. */
#define KILLED EOWNERDEAD

/* In a child, which a filter may kill for it. Returns the probe's result, 0 or an errno. */
static int try_in_child(int (*probe)(void))
{
	pid_t pid = fork();
	int status;

	if (!pid) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		_exit(probe());
	}
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		return errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : KILLED;
}

static volatile int copied;

static int copy_to_parent(void)
{
	struct iovec word = { (void *)&copied, sizeof(copied) };

	copied = 1;
	return process_vm_writev(getppid(), &word, 1, &word, 1, 0) < 0 ? errno : 0;
}

/* Copies to the parent, since Yama would let a parent copy to its child but not to a peer. */
static int probe_cma(void)
{
	return try_in_child(copy_to_parent) ?: copied ? 0 : EIO;
}

static int probe_membarrier(void)
{
	return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) ? errno : 0;
}

static int probe_populate(void)
{
	return madvise(NULL, 0, MADV_POPULATE_READ) ? errno : 0;
}

/* PROCMAP_QUERY: size, flags, address, and ten words of results. */
static int probe_map_query(void)
{
	uint64_t query[13] = { sizeof(query), 0, (uintptr_t)query };
	int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);

	return fd < 0 || ioctl(fd, _IOWR('f', 17, query), query) ? errno : 0;
}

static int probe_rseq(void)
{
	return rseq_cs_find() ? 0 : ENOSYS;
}

static const struct {
	const char *subject;
	int (*probe)(void);
	const char *with, *without, *remedy;
} calls[] = {
	{ "cma", probe_cma, "process_vm_writev reaches memory that is not mapped",
	  "memory that is not mapped is reached only by a ring, which its owner must serve",
	  "Allow process_vm_readv and process_vm_writev; kernel.yama.ptrace_scope must be 0." },
	{ "membarrier", probe_membarrier, "a queue that one thread uses needs no atomic lock",
	  "every post and poll takes an atomic lock", "Allow membarrier in the seccomp profile." },
	{ "rseq", probe_rseq, "a peer that is stopped can be cut off",
	  "a peer that is stopped within a request holds up the queues that it shares",
	  "Use glibc 2.35 or later on x86-64, and allow rseq in the seccomp profile." },
	{ "paging", probe_populate, "regions may be paged on demand",
	  "there is no on-demand paging, and peers map neither shm nor hugetlb files",
	  "Use Linux 5.14 or later, which has MADV_POPULATE_READ." },
	{ "registration", probe_map_query, "the kernel finds a mapping by its address",
	  "regions are slow to register among thousands of mappings",
	  "Use Linux 6.11 or later, which has PROCMAP_QUERY." },
};

static void examine_cpus(void)
{
	cpu_set_t cpus;

	if (sched_getaffinity(0, sizeof(cpus), &cpus))
		return;
	if (CPU_COUNT(&cpus) > 1)
		finding(VERDICT_OK, "CPUs", NULL, "%d; each process that polls needs one",
			CPU_COUNT(&cpus));
	else
		finding(VERDICT_SLOW, "CPUs", "Allow a second CPU, or wait on completion channels.",
			"1; two processes that poll take a time slice for each message");
}

static void examine_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	finding(limit.rlim_cur < USUAL_DESCRIPTORS ? VERDICT_SLOW : VERDICT_OK, "descriptors",
		limit.rlim_cur < USUAL_DESCRIPTORS ? "Raise ulimit -n." : NULL,
		"%ju; each peer takes up to %d", (uintmax_t)limit.rlim_cur, DESCRIPTORS_PER_PEER);
}

void host_examine(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		int error = try_in_child(calls[i].probe);

		if (error == KILLED)
			finding(VERDICT_BROKEN, calls[i].subject, calls[i].remedy,
				"the seccomp profile kills a process for the call");
		else if (error)
			finding(VERDICT_SLOW, calls[i].subject, calls[i].remedy, "%s (%s)",
				calls[i].without, strerror(error));
		else
			finding(VERDICT_OK, calls[i].subject, NULL, "%s", calls[i].with);
	}
	examine_cpus();
	examine_descriptors();
}
