// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Stands in for libFuzzer. Usage: fuzz-TARGET COUNT, for that many seeded inputs, of
 * which ARBEL_TEST_SEED=N picks another series; or fuzz-TARGET FILE, for a saved one.
 */
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/target.h"

#define LONGEST_INPUT 1024

static void replay_file(const char *path)
{
	static uint8_t data[1 << 16];
	FILE *file = fopen(path, "rb");

	require(file);
	fuzz_run(data, fread(data, 1, sizeof(data), file));
	fclose(file);
}

/* Inputs range from nearly all ordinary choices to nearly none. */
static void replay_seed(unsigned short number)
{
	unsigned short series[3] = { 1, number,
				     strtoul(getenv("ARBEL_TEST_SEED") ?: "0", NULL, 0) };
	uint8_t data[LONGEST_INPUT];
	size_t size = (size_t)(erand48(series) * sizeof(data));
	double wildness = erand48(series);

	for (size_t i = 0; i < size; i++)
		data[i] = erand48(series) < wildness ? (uint8_t)(erand48(series) * 256) : 0;
	fuzz_run(data, size);
}

int main(int argc, char **argv)
{
	unsigned long count;
	char *end;

	require(argc == 2);
	fuzz_start(&argc, &argv);
	count = strtoul(argv[1], &end, 10);
	if (*end) {
		replay_file(argv[1]);
		return EXIT_SUCCESS;
	}
	while (count--)
		replay_seed(count);
	for (const struct milestone *milestone = milestones; milestone->name; milestone++) {
		fprintf(stderr, "%8lu %s\n", milestone->visits, milestone->name);
		require(milestone->visits);
	}
	return EXIT_SUCCESS;
}
