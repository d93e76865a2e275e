// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/chaos/board.h"

#include <sys/mman.h>

#define NOISE_STARTS (256 * KIB)

struct board *board;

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

void board_open(void)
{
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	assert_ptr_not_equal(board, MAP_FAILED);
	for (size_t i = 0; i < ARRAY_SIZE(noise); i++)
		noise[i] = scramble(i);
}
