// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/random/chaos/job.h"

#include <sys/mman.h>

#define NOISE_STARTS (256 * KIB)
/* A request waits a second for a stopped peer, some of which may have passed before the stop. */
#define OVERSTAY (NSEC_PER_SEC * 3 / 4)

struct job *job;

static uint64_t noise[(NOISE_STARTS + 2 * LONGEST_MESSAGE) / sizeof(uint64_t)];

uint64_t scramble(uint64_t key)
{
	for (int round = 0; round < 3; round++)
		key = ((key ^ key >> 29) + 1) * UINT64_C(0x9e3779b97f4a7c15);
	return key ^ key >> 32;
}

const uint8_t *noise_at(uint64_t key)
{
	return (const uint8_t *)noise + scramble(key) % NOISE_STARTS;
}

struct mapping {
	void *start;
	size_t size;
};

static int unmap(void *object)
{
	const struct mapping *mapping = object;

	return munmap(mapping->start, mapping->size) ? errno : 0;
}

void *shared_zeroed(size_t size)
{
	struct mapping *mapping = own_zeroed(sizeof(*mapping));

	mapping->size = size;
	mapping->start =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(mapping->start, MAP_FAILED);
	return own_with(mapping, unmap)->start;
}

void job_open(void)
{
	job = shared_zeroed(sizeof(*job));
	for (size_t i = 0; i < ARRAY_SIZE(noise); i++)
		noise[i] = scramble(i);
}

bool is_overstaying(int rank)
{
	uint64_t since = job->ranks[rank].stopped_since;

	return since && monotonic_ns() - since >= OVERSTAY;
}
