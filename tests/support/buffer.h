/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Memory of each kind that the device reaches differently, and known contents for it. */
#ifndef TESTS_SUPPORT_BUFFER_H
#define TESTS_SUPPORT_BUFFER_H

#include <unistd.h>

#include "tests/support/test.h"

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define PAGE ((size_t)getpagesize())

/* All the stack buffers of one test together. */
#define STACK_BUFFER_ROOM (384 * KIB + 32 * PAGE)

enum buffer_kind {
	BUFFER_PAGES, /* private, anonymous and page-aligned */
	BUFFER_MALLOC, /* on the heap; aligned for atomics, but never to a page */
	BUFFER_STACK, /* on the main thread's stack */
	BUFFER_FILE, /* a shared mapping of an unlinked file */
	BUFFER_KINDS,
};

/* For TEST_EACH. */
extern const struct named_buffer_kind {
	const char *name;
	enum buffer_kind kind;
} buffer_kinds[BUFFER_KINDS];

/* Zeroed. Pages and files are left untouched, so they may be huge. */
uint8_t *buffer_alloc(enum buffer_kind kind, size_t size);

/* A byte that no pattern holds. */
#define BLANK 0xee

/* Bytes that depend on the seed and on their distance from the start, with no short period. */
void fill_pattern(void *data, size_t size, uint32_t seed);

#define assert_pattern(data, size, seed) assert_pattern_at(HERE, data, size, seed)
void assert_pattern_at(struct site site, const void *data, size_t size, uint32_t seed);

#define assert_blank(data, size) assert_filled_at(HERE, data, size, BLANK)
#define assert_filled(data, size, byte) assert_filled_at(HERE, data, size, byte)
void assert_filled_at(struct site site, const void *data, size_t size, uint8_t byte);

/* A system call that no preload hears of, as a static library or a runtime would make it. */
#define bare_call(...) ((long (*)(long, ...))bare_syscall_function())(__VA_ARGS__)
void *bare_syscall_function(void);

/* For main(). */
void buffer_lend_stack(uint8_t *room);

#endif
