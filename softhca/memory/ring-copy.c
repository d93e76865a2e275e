// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/memory/ring-copy.h"

#include <string.h>

#include "softhca/base/config.h"
#include "util/util.h"

#define PREFETCH_DISTANCE 2048

/* Under valgrind every copy must be the kernel's; see shim/dma.c. */
void copy_from_ring(void *to, const void *from, uint32_t length)
{
	uint32_t done = 0,
		 whole = config_get()->under_valgrind ? 0 : ALIGN_DOWN(length, CACHE_LINE);

	for (; done < whole; done += CACHE_LINE) {
		if (done + PREFETCH_DISTANCE < length)
			__builtin_prefetch((const char *)from + done + PREFETCH_DISTANCE);
		memcpy((char *)to + done, (const char *)from + done, CACHE_LINE);
	}
	memcpy((char *)to + done, (const char *)from + done, length - done);
}

#ifdef __x86_64__

#include <emmintrin.h>

#define MIB (UINT64_C(1) << 20)
/* Each method is used for a spell, of which only the end is timed, once the caches have settled. */
#define TRIAL_BYTES MIB
#define USUAL_BYTES (48 * MIB)
#define TIMED_BYTES (MIB / 4)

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

/* A bypass also slows the reader, who must go to memory, so it has to win clearly. */
static void end_spell(struct copy_timing *timing)
{
	uint64_t cost = timing->timed_ns * MIB / timing->timed_bytes;
	bool has_won;

	if (timing->bypasses)
		cost += cost / 4;
	has_won = timing->is_trial && cost < timing->other_cost;
	*timing = (struct copy_timing){ .bypasses = has_won ? timing->bypasses : !timing->bypasses,
					.is_trial = !timing->is_trial,
					.other_cost = cost };
}

void copy_to_ring(struct copy_timing *timing, void *to, const void *from, uint32_t length)
{
	uint64_t spell = timing->is_trial || !timing->other_cost ? TRIAL_BYTES : USUAL_BYTES;
	uint64_t start;

	timing->copied += length;
	start = timing->copied > spell - TIMED_BYTES ? monotonic_ns() : 0;
	if (timing->bypasses && (uintptr_t)to % CACHE_LINE == 0 && !config_get()->under_valgrind)
		copy_past_cache(to, from, length);
	else
		memcpy(to, from, length);
	if (!start)
		return;
	timing->timed_ns += monotonic_ns() - start;
	timing->timed_bytes += length;
	if (timing->copied >= spell)
		end_spell(timing);
}

#else

void copy_to_ring(struct copy_timing *timing, void *to, const void *from, uint32_t length)
{
	memcpy(to, from, length);
}

#endif
