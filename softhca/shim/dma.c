// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The model's copies stand for a card's DMA, and checkers must not judge them as
 * the program's. The linker's --wrap sends them here, for the price of the PLT's jump.
 */
#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <stdint.h>
#include <sys/uio.h>
#include <unistd.h>

#include "softhca/base/config.h"

#define BYPASS(name, source_type)                                                               \
	void *visible_##name(void *to, source_type from, size_t size) __asm__("__real_" #name); \
	void *model_##name(void *to, source_type from, size_t size) __asm__("__wrap_" #name);   \
	static __typeof__(&visible_##name) chosen_##name = visible_##name;                      \
	void *model_##name(void *to, source_type from, size_t size)                             \
	{                                                                                       \
		return chosen_##name(to, from, size);                                           \
	}

BYPASS(memcpy, const void *)
BYPASS(memmove, const void *)
BYPASS(memset, int)

void tsan_init(void) __asm__("__tsan_init") __attribute__((weak, visibility("default")));

/* ThreadSanitizer would see our copies but not the atomics that order them, and report races. */
static void hide_from_tsan(void)
{
	void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);

	chosen_memcpy = chosen_memmove = dlsym(libc, "memmove");
	chosen_memset = dlsym(libc, "memset");
}

/*
 * Valgrind takes what the kernel stores as defined. Otherwise padding that was sent
 * would leave a shared buffer undefined to it, whatever a peer put there next.
 */
static void *copy_by_kernel(void *to, const void *from, size_t size)
{
	struct iovec target = { to, size }, source = { (void *)from, size };
	bool overlap =
		(uintptr_t)to - (uintptr_t)from < size || (uintptr_t)from - (uintptr_t)to < size;
	int saved_errno = errno;

	if (overlap || process_vm_readv(getpid(), &target, 1, &source, 1, 0) != (ssize_t)size)
		visible_memmove(to, from, size);
	errno = saved_errno;
	return to;
}

__attribute__((constructor)) static void choose_copies(void)
{
	if (tsan_init)
		hide_from_tsan();
	else if (config_get()->under_valgrind)
		chosen_memcpy = chosen_memmove = copy_by_kernel;
}
