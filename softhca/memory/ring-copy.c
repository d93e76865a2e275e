// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/memory/ring-copy.h"

#include <string.h>

#include "softhca/base/config.h"
#include "util/util.h"

#define PREFETCH_DISTANCE 2048

/* Asks for the ring's lines well before they are needed. */
static ALWAYS_INLINE void copy_lines(char *to, const char *from, uint32_t length, bool to_ring)
{
	/* Under valgrind every copy must be the kernel's; see shim/dma.c. */
	uint32_t whole = config_get()->under_valgrind ? 0 : ALIGN_DOWN(length, CACHE_LINE);

	for (uint32_t ahead = 0; whole && ahead < whole + PREFETCH_DISTANCE; ahead += CACHE_LINE) {
		if (ahead < whole && to_ring)
			prefetch_for_write(to + ahead);
		else if (ahead < whole)
			__builtin_prefetch(from + ahead);
		if (ahead >= PREFETCH_DISTANCE)
			memcpy(to + ahead - PREFETCH_DISTANCE, from + ahead - PREFETCH_DISTANCE,
			       CACHE_LINE);
	}
	if (whole < length)
		memcpy(to + whole, from + whole, length - whole);
}

void copy_from_ring(void *to, const void *from, uint32_t length)
{
	copy_lines(to, from, length, false);
}

#ifdef __x86_64__

#include <emmintrin.h>

#define MIB (UINT64_C(1) << 20)
/* Each method is used for a spell, of which only the end is timed, once the caches have settled. */
#define TRIAL_BYTES (5 * MIB / 4)
#define USUAL_BYTES (64 * MIB)
#define TIMED_BYTES (MIB / 2)
/* From here on libc's string instruction repays its start, since it need not read the lines. */
#define STRING_LEAST (16u << 10)
#define SLOWEST_COPY 2 /* ns for each byte */

/* As in shim/dma.c, the sanitizers are to take this for a device's access. */
__attribute__((no_sanitize("address"))) static void copy_past_cache(char *to, const char *from,
								    uint32_t length)
{
	uint32_t whole = ALIGN_DOWN(length, CACHE_LINE);

#pragma GCC unroll 4
	for (uint32_t i = 0; i < whole; i += sizeof(__m128i))
		_mm_stream_si128((__m128i *)(to + i), _mm_loadu_si128((const __m128i *)(from + i)));
	memcpy(to + whole, from + whole, length - whole);
	/* A release alone would not order those stores. */
	_mm_sfence();
}

/* Where something else sets the pace, the two are equal, and the cache is to be preferred. */
static void end_spell(struct copy_timing *timing)
{
	uint64_t cost = timing->timed_ns * MIB / timing->timed_bytes;
	bool has_won;

	if (timing->bypasses)
		cost += cost / 8;
	has_won = timing->is_trial && cost < timing->other_cost;
	*timing = (struct copy_timing){ .bypasses = has_won ? timing->bypasses : !timing->bypasses,
					.is_trial = !timing->is_trial,
					.other_cost = cost };
}

/*
 * From one copy to the next, since stores cost most after they retire, and a bypass slows the
 * reader too. A pause of the program's counts for no more than a very slow copy.
 */
static void time_copy(struct copy_timing *timing, uint32_t length)
{
	uint64_t now = monotonic_ns();

	if (timing->last_time) {
		timing->timed_ns +=
			min_u64(now - timing->last_time, (uint64_t)length * SLOWEST_COPY);
		timing->timed_bytes += length;
	}
	timing->last_time = now;
}

void copy_to_ring(struct copy_timing *timing, void *to, const void *from, uint32_t length)
{
	uint64_t spell = timing->is_trial || !timing->other_cost ? TRIAL_BYTES : USUAL_BYTES;

	if (timing->bypasses && (uintptr_t)to % CACHE_LINE == 0 && !config_get()->under_valgrind)
		copy_past_cache(to, from, length);
	else if (length >= STRING_LEAST)
		memcpy(to, from, length);
	else
		copy_lines(to, from, length, true);
	timing->copied += length;
	if (timing->copied > spell - TIMED_BYTES)
		time_copy(timing, length);
	if (timing->copied >= spell && timing->timed_bytes)
		end_spell(timing);
}

#else

void copy_to_ring(struct copy_timing *timing, void *to, const void *from, uint32_t length)
{
	copy_lines(to, from, length, true);
}

#endif
