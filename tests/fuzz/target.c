// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/fuzz/target.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const uint8_t *input, *input_end;

int fuzz_start(int *argc, char ***argv)
{
	/* With no wire, or that of with-hosts, no address that an input makes up can be reached. */
	require(!getenv("ARBEL_NETDEV") || getenv("TEST_HOST"));
	/* The sanitizers' symbolizer is a child, and cannot load an instrumented model. */
	unsetenv("LD_PRELOAD");
	target_start();
	return 0;
}

int fuzz_run(const uint8_t *data, size_t size)
{
	input = data;
	input_end = data + size;
	target_run();
	return 0;
}

size_t input_left(void)
{
	return input_end - input;
}

uint8_t take_byte(void)
{
	return input < input_end ? *input++ : 0;
}

void take_bytes(void *to, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)to)[i] = take_byte();
}

uint32_t take_below(uint32_t bound)
{
	uint32_t value = 0;

	for (uint32_t rest = bound - 1; rest; rest >>= 8)
		value = value << 8 | take_byte();
	return value % bound;
}

bool take_chance(unsigned int odds)
{
	return take_byte() % odds == odds - 1;
}

void damage(void *data, size_t size)
{
	static const uint32_t extremes[] = { 0,		 1,	     0x80,	 0xffff,    0x10000,
					     0x01000000, 0x7fffffff, 0x80000000, UINT32_MAX };

	for (unsigned int count = 1 + take_below(4); size && count; count--) {
		uint32_t offset = take_below(size), word = ALIGN_DOWN(offset, sizeof(word));

		if (word + sizeof(word) <= size && take_chance(3))
			memcpy((char *)data + word, &take_from(extremes), sizeof(word));
		else
			((uint8_t *)data)[offset] = take_byte();
	}
}

void violated(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: false: %s (errno: %m)\n", file, line, condition);
	abort();
}
