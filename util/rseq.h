/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef UTIL_RSEQ_H
#define UTIL_RSEQ_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

/*
 * The offset of struct rseq's rseq_cs from the thread pointer, or 0 if we cannot use restartable
 * sequences. glibc registers every thread since 2.35, unless the kernel or a tunable refuses.
 */
static inline ptrdiff_t rseq_cs_find(void)
{
#ifdef __x86_64__
	const unsigned int *size = dlsym(RTLD_DEFAULT, "__rseq_size");
	const ptrdiff_t *offset = dlsym(RTLD_DEFAULT, "__rseq_offset");

	if (size && *size && offset)
		return *offset + 2 * (ptrdiff_t)sizeof(uint32_t);
#endif
	return 0;
}

#endif
