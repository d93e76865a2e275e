/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "buffer.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "program.h"

void *buffer_map(size_t size)
{
	void *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (buffer == MAP_FAILED)
		err(EXIT_FAILURE, "mapping %zu bytes", size);
	return buffer;
}

/* Odd multipliers, so that neither two positions nor two seeds give the same word. */
static uint64_t pattern_word(uint64_t seed, size_t index)
{
	return (seed + 1) * UINT64_C(0xd1342543de82ef95) + index * UINT64_C(0x9e3779b97f4a7c15);
}

void pattern_fill(void *buffer, size_t size, uint64_t seed)
{
	uint64_t *words = buffer;

	for (size_t i = 0; i < size / sizeof(*words); i++)
		words[i] = pattern_word(seed, i);
}

void pattern_verify(const void *buffer, size_t size, uint64_t seed)
{
	const uint64_t *words = buffer;

	for (size_t i = 0; i < size / sizeof(*words); i++)
		if (words[i] != pattern_word(seed, i))
			errx(EXIT_FAILURE,
			     "wrong data at byte %zu of message %" PRIu64 ": %#" PRIx64
			     ", not %#" PRIx64,
			     i * sizeof(*words), seed, words[i], pattern_word(seed, i));
}
