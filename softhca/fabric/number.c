// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/fabric/number.h"

#include <string.h>

#include "softhca/base/hooks.h"
#include "softhca/fabric/fabric.h"
#include "softhca/layout/segment.h"

static_assert(MAX_SRQS <= MAX_QPS, "one size serves both spaces");

static uint32_t first_numbers[NUMBER_SPACES][MAX_QPS / NUMBERS_PER_BLOCK];

uint32_t number_of(enum number_space space, uint32_t index)
{
	uint32_t block = index / NUMBERS_PER_BLOCK;
	uint32_t *first = &first_numbers[space][block];

	if (!*first) {
		*first = fabric_claim_numbers(space, block);
		device_handlers.numbers_changed();
	}
	return *first ? *first + index % NUMBERS_PER_BLOCK : 0;
}

void numbers_reset(void)
{
	memset(first_numbers, 0, sizeof(first_numbers));
}
