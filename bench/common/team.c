/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "team.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

static pthread_barrier_t *barrier;

void *team_share(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(EXIT_FAILURE, "mapping %zu shared bytes", size);
	return memory;
}

static void create_barrier(unsigned int size)
{
	pthread_barrierattr_t attr;

	barrier = team_share(sizeof(*barrier));
	CHECK(pthread_barrierattr_init(&attr));
	CHECK(pthread_barrierattr_setpshared(&attr, PTHREAD_PROCESS_SHARED));
	CHECK(pthread_barrier_init(barrier, &attr, size));
}

static void pin(unsigned int rank)
{
	cpu_set_t cpus;
	unsigned int cpu = 0;

	if (sched_getaffinity(0, sizeof(cpus), &cpus))
		err(EXIT_FAILURE, "sched_getaffinity");
	for (unsigned int skip = rank % CPU_COUNT(&cpus); !CPU_ISSET(cpu, &cpus) || skip--;)
		cpu++;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		err(EXIT_FAILURE, "sched_setaffinity");
}

static void start_member(unsigned int rank, void (*member)(unsigned int rank))
{
	pid_t leader = getpid();
	pid_t pid = fork();

	if (pid < 0)
		err(EXIT_FAILURE, "fork");
	if (pid)
		return;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != leader)
		_exit(EXIT_FAILURE);
	pin(rank);
	member(rank);
	_exit(EXIT_SUCCESS);
}

static void wait_for_member(void)
{
	int status;

	if (wait(&status) < 0)
		err(EXIT_FAILURE, "wait");
	if (WIFSIGNALED(status))
		errx(EXIT_FAILURE, "a process died: %s", strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status))
		exit(WEXITSTATUS(status));
}

void team_run(unsigned int size, void (*member)(unsigned int rank))
{
	create_barrier(size);
	for (unsigned int rank = 0; rank < size; rank++)
		start_member(rank, member);
	for (unsigned int rank = 0; rank < size; rank++)
		wait_for_member();
}

void team_barrier(void)
{
	pthread_barrier_wait(barrier);
}
