// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Many threads, each asleep until the counter reaches a threshold of its own, on an event or on
 * a condition variable. An update is over when all whom it woke are waiting again.
 */
#include <pthread.h>
#include <rdma/rdma_sync.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/program.h"

#define STACK_SIZE (256 << 10)
#define SETTLE_US 20000

struct way {
	const char *cpu_figure, *wakes_figure;
	void *(*sleeper)(void *first_threshold);
	void (*update)(void);
	unsigned int first_reports;
};

struct usage {
	double cpu_us;
	double sleeps; /* of the other threads */
};

static uint64_t threads, updates;
static sem_t settled;
static rdma_sync_t event;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static uint64_t counter, asleep;

static void *sleep_on_event(void *first_threshold)
{
	for (uint64_t threshold = (uintptr_t)first_threshold, value;; threshold += threads) {
		WORKS(sem_post(&settled));
		WORKS(rdma_sync_wait(event, RDMA_SYNC_GE, threshold, RDMA_SYNC_ALL_BITS,
				     RDMA_SYNC_FOREVER, &value));
		expect_value(value, threshold);
	}
	return NULL;
}

static void add_to_event(void)
{
	WORKS(rdma_sync_add(event, 1, NULL));
}

static void *sleep_on_condition(void *first_threshold)
{
	pthread_mutex_lock(&mutex);
	for (uint64_t threshold = (uintptr_t)first_threshold;; threshold += threads) {
		while (counter < threshold) {
			if (++asleep == threads)
				WORKS(sem_post(&settled));
			for (uint64_t seen = counter; counter == seen;)
				pthread_cond_wait(&changed, &mutex);
		}
		expect_value(counter, threshold);
	}
	return NULL;
}

static void broadcast(void)
{
	pthread_mutex_lock(&mutex);
	counter++;
	asleep = 0;
	pthread_mutex_unlock(&mutex);
	pthread_cond_broadcast(&changed);
}

/* Read once the last waiter has had time to fall asleep. */
static struct usage usage_at_rest(void)
{
	struct rusage all, own;
	struct timespec cpu;

	usleep(SETTLE_US);
	WORKS(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu));
	WORKS(getrusage(RUSAGE_SELF, &all));
	WORKS(getrusage(RUSAGE_THREAD, &own));
	return (struct usage){ (double)cpu.tv_sec * 1e6 + (double)cpu.tv_nsec / 1e3,
			       (double)(all.ru_nvcsw - own.ru_nvcsw) };
}

static void start_sleepers(const struct way *way)
{
	pthread_attr_t attr;
	pthread_t thread;

	CHECK(pthread_attr_init(&attr));
	CHECK(pthread_attr_setstacksize(&attr, STACK_SIZE));
	for (uint64_t threshold = 1; threshold <= threads; threshold++)
		CHECK(pthread_create(&thread, &attr, way->sleeper, u64_to_ptr(threshold)));
	for (unsigned int i = 0; i < way->first_reports; i++)
		WORKS(sem_wait(&settled));
}

static void measure(const struct way *way)
{
	struct usage before, after;

	start_sleepers(way);
	before = usage_at_rest();
	for (uint64_t i = 0; i < updates; i++) {
		way->update();
		WORKS(sem_wait(&settled));
	}
	after = usage_at_rest();
	print_figure(way->cpu_figure, (after.cpu_us - before.cpu_us) / (double)updates);
	print_figure(way->wakes_figure, (after.sleeps - before.sleeps) / (double)updates);
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 2, "THREADS UPDATES");
	threads = parse_number(argv[1], 1, UINT16_MAX);
	updates = parse_number(argv[2], 1, UINT32_MAX);
	WORKS(sem_init(&settled, 0, 0));
	WORKS(rdma_sync_create(NULL, 0, &event));
	measure(&(struct way){ "event_cpu", "event_wakes", sleep_on_event, add_to_event, threads });
	measure(&(struct way){ "condition_cpu", "condition_wakes", sleep_on_condition, broadcast,
			       1 });
	return EXIT_SUCCESS;
}
