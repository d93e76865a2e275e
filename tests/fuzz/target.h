/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What a fuzz target defines, and how it reads its input. Either libFuzzer or
 * replay.c supplies main().
 *
 * An input is a series of choices, in which 0 is always the ordinary one. So random
 * bytes get well past the first check, with or without coverage to guide them.
 */
#ifndef TESTS_FUZZ_TARGET_H
#define TESTS_FUZZ_TARGET_H

#include <stdbool.h>

#include "util/util.h"

/* Once, and then for each input. */
void target_start(void);
void target_run(void);

/* The entry points, under libFuzzer's names. */
int fuzz_start(int *argc, char ***argv) __asm__("LLVMFuzzerInitialize");
int fuzz_run(const uint8_t *data, size_t size) __asm__("LLVMFuzzerTestOneInput");

/* A spent input gives zeros. */
size_t input_left(void);
void take_bytes(void *to, size_t size);
uint8_t take_byte(void);
uint32_t take_below(uint32_t bound);
/* True for about one input in `odds`, which is at most 256. */
bool take_chance(unsigned int odds);

#define take_from(array) ((array)[take_below(ARRAY_SIZE(array))])

/* Overwrites a few bytes, or a word with an extreme value. */
void damage(void *data, size_t size);

/* Aborts, so that libFuzzer keeps the input. */
#define require(condition) ((condition) ? (void)0 : violated(__FILE__, __LINE__, #condition))
_Noreturn void violated(const char *file, int line, const char *condition);

/* Counts a visit to a place that only a long series of right choices leads to. */
struct milestone {
	const char *name;
	unsigned long visits;
};

/* Defined by the target, and ended by a NULL name. A replay fails unless it visits each. */
extern struct milestone milestones[];

#endif
