/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A process may be stopped while it holds a lock that others need. They cannot just take
 * the lock, as it would wake and go on storing. So it locks what is not its own in the name
 * of its permit, an id that anyone may revoke, and each store there first checks the permit.
 *
 * Check and store are one restartable sequence (rseq): a thread that loses its CPU between
 * them is sent back to the check by the kernel. To others, a revocation is thus a death at
 * that instruction. The holder runs on, sees its stores fail, and tries again.
 *
 * Without rseq the permit is the member's id, and cannot be revoked.
 */
#ifndef SOFTHCA_FABRIC_PERMIT_H
#define SOFTHCA_FABRIC_PERMIT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/uio.h>

#include "util/util.h"

/* Set in a permit and in no member's id. Both have the member's slot as their remainder. */
#define PERMIT_IS_REVOCABLE (UINT32_C(1) << 31)

struct held_permit {
	uint32_t id;
	uint32_t restarts; /* of sequences, since it was renewed */
};

/* The permit that this thread is working under, and the one that is in force. */
extern __thread struct held_permit held_permit __attribute__((tls_model("initial-exec")));
extern const _Atomic uint32_t *current_permit;

/* For a member that has just claimed its slot. */
void permit_issue(void);

/* Only while this thread holds no lock by permit. */
static ALWAYS_INLINE void permit_renew(void)
{
	held_permit = (struct held_permit){ .id = atomic_load(current_permit) };
}

static inline bool permit_is_valid(void)
{
	return held_permit.id == atomic_load(current_permit);
}

/* Makes this thread's stores fail until it renews. */
static inline void permit_abandon(void)
{
	held_permit.id = 0;
}

/* The id of the member whose permit this is, or 0 once it has been revoked. */
uint32_t permit_member(uint32_t permit);
/* Whether it is revoked, or its member gone. */
bool permit_has_lapsed(uint32_t permit);
/*
 * Waits, for tens of milliseconds, until nothing more is stored under that permit. False if that
 * cannot be known. docs/internals/architecture.md says what it takes on trust.
 */
bool permit_revoke(uint32_t permit);

/*
 * A system call cannot be restarted, but it fails with EINVAL if a revocation spoils its
 * vector first. Gives a copy of up to two entries for one call, or NULL if the permit is invalid.
 */
struct iovec *permit_begin_call(const struct iovec *vector, size_t count);
void permit_end_call(struct iovec *vector);

/* The rest give false, with perhaps some of their stores done, if the permit is invalid. */
bool permit_copy(void *to, const void *from, size_t length);

#define value_type(pointer) __typeof__((void)0, *(pointer))

#define PAIRS_1(f, pointer, value) f(1, pointer, value)
#define PAIRS_2(f, pointer, value, ...) f(2, pointer, value) PAIRS_1(f, __VA_ARGS__)
#define PAIRS_3(f, pointer, value, ...) f(3, pointer, value) PAIRS_2(f, __VA_ARGS__)
#define PAIRS_4(f, pointer, value, ...) f(4, pointer, value) PAIRS_3(f, __VA_ARGS__)
#define COUNT_PAIRS(a, b, c, d, e, f, g, h, pairs, ...) pairs
#define EACH_PAIR(f, ...) \
	COUNT_PAIRS(__VA_ARGS__, PAIRS_4, , PAIRS_3, , PAIRS_2, , PAIRS_1, )(f, __VA_ARGS__)

/* The operations below, with no permit. Stores are releases, in order. */
#define PLAIN_STORE(n, pointer, value) store_release((value_type(pointer) *)(pointer), value);
#define plain_store(...) ({ EACH_PAIR(PLAIN_STORE, __VA_ARGS__) true; })
#define plain_load(pointer, result) (*(result) = load_acquire(pointer), true)
#define plain_fetch_add(pointer, addend, old)                                                     \
	(*(old) = __atomic_fetch_add((value_type(pointer) *)(pointer), addend, __ATOMIC_SEQ_CST), \
	 true)
#define plain_compare_swap(pointer, compare, swap, old)                                        \
	(*(old) = (compare),                                                                   \
	 (void)__atomic_compare_exchange_n((value_type(pointer) *)(pointer), old, swap, false, \
					   __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST),                \
	 true)

#ifdef __x86_64__

/* From the thread pointer to the word that tells the kernel which sequence we are in. */
extern ptrdiff_t rseq_cs_offset;

/*
 * The zero flag is set if the instructions ran. All but the last may run more than once.
 * A debugger that steps through would restart them for ever. So after 256 restarts, which no
 * scheduler causes, the member sets `is_stepped` and runs them without the kernel's guard.
 */
#define SEQUENCE(instructions, afterwards)                      \
	".pushsection __rseq_cs, \"aw\"\n"                      \
	".balign 32\n"                                          \
	"5: .quad 0, 1f, 2f - 1f, 4f\n"                         \
	".popsection\n"                                         \
	"0: lea 5b(%%rip), %[scratch]\n"                        \
	"mov %[scratch], %%fs:(%[rseq_cs])\n"                   \
	"1: cmp %[held], %[current]\n"                          \
	"jne 3f\n" instructions "2:\n" afterwards "3:\n"        \
	".pushsection .text.unlikely.rseq, \"ax\"\n"            \
	"ud1 0x53053053(%%rip), %%edi\n" /* glibc's RSEQ_SIG */ \
	"4: incl %[restarts]\n"                                 \
	"cmpl $256, %[restarts]\n"                              \
	"jb 0b\n"                                               \
	"lea %[current], %[scratch]\n"                          \
	"lock orl $1, 4(%[scratch])\n"                          \
	"jmp 1b\n"                                              \
	".popsection\n"
#define SET_ZERO_FLAG "cmp %[held], %[held]\n"
#define SEQUENCE_OUTPUTS(permitted) \
	"=@ccz"(permitted), [scratch] "=&r"((uint64_t){ 0 }), [restarts] "+m"(held_permit.restarts)
#define SEQUENCE_INPUTS \
	[rseq_cs] "r"(rseq_cs_offset), [held] "r"(held_permit.id), [current] "m"(*current_permit)

#define STORE_INSTRUCTION(n, pointer, value) "mov %[value" #n "], %[to" #n "]\n"
#define STORE_OUTPUT(n, pointer, value) , [to##n] "=m"(*(pointer))
#define STORE_INPUT(n, pointer, datum) , [value##n] "r"((value_type(pointer))(datum))

/* Takes pairs of a pointer and its value. More than four could need more registers than exist. */
#define permit_store(...)                                                                        \
	({                                                                                       \
		bool stored;                                                                     \
		__asm__ volatile(SEQUENCE(EACH_PAIR(STORE_INSTRUCTION, __VA_ARGS__), "")         \
				 : SEQUENCE_OUTPUTS(stored) EACH_PAIR(STORE_OUTPUT, __VA_ARGS__) \
				 : SEQUENCE_INPUTS EACH_PAIR(STORE_INPUT, __VA_ARGS__)           \
				 : "memory");                                                    \
		stored;                                                                          \
	})

/* For memory that may be unmapped once the permit is revoked. */
#define permit_load(pointer, result)                                                 \
	({                                                                           \
		bool loaded;                                                         \
		__asm__ volatile(SEQUENCE("mov %[from], %[value]\n", "")             \
				 : SEQUENCE_OUTPUTS(loaded), [value] "=r"(*(result)) \
				 : SEQUENCE_INPUTS, [from] "m"(*(pointer))           \
				 : "memory");                                        \
		loaded;                                                              \
	})

#define permit_fetch_add(pointer, addend, old)                                                   \
	({                                                                                       \
		bool added;                                                                      \
		*(old) = (addend);                                                               \
		__asm__ volatile(                                                                \
			SEQUENCE("lock xadd %[value], %[word]\n", SET_ZERO_FLAG)                 \
			: SEQUENCE_OUTPUTS(added), [word] "+m"(*(pointer)), [value] "+r"(*(old)) \
			: SEQUENCE_INPUTS                                                        \
			: "memory");                                                             \
		added;                                                                           \
	})

/* True if it was permitted, whether or not `*old` equals `compare`. */
#define permit_compare_swap(pointer, compare, swap, old)                                     \
	({                                                                                   \
		bool compared;                                                               \
		*(old) = (compare);                                                          \
		__asm__ volatile(SEQUENCE("lock cmpxchg %[value], %[word]\n", SET_ZERO_FLAG) \
				 : SEQUENCE_OUTPUTS(compared), [word] "+m"(*(pointer)),      \
				   "+a"(*(old))                                              \
				 : SEQUENCE_INPUTS, [value] "r"((value_type(pointer))(swap)) \
				 : "memory");                                                \
		compared;                                                                    \
	})

#else

#define permit_store plain_store
#define permit_load plain_load
#define permit_fetch_add plain_fetch_add
#define permit_compare_swap plain_compare_swap

#endif

#endif
