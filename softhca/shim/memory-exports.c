// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The memory calls that others hook too. libfabric, Open MPI and UCX find each with dlsym() and
 * overwrite its code. They must find libc's, or they miss what free() does; while sanitizers and
 * earlier preloads, which find the next definition the same way, must find ours.
 *
 * So each has two symbols. Programs are linked to the one with libc's version, which is not the
 * default and so is hidden from dlsym(). The default one is an indirect function, which gives
 * dlsym() ours only if an earlier object defines the name as well.
 */
#include <stdarg.h>
#include <unistd.h>

#include "softhca/base/interpose.h"
#include "softhca/shim/memory.h"

/* Sanitizers call it before they are ready. It is under the dynamic linker's lock. */
#define UNINSTRUMENTED __attribute__((no_sanitize("address", "undefined")))

static UNINSTRUMENTED void *answer_dlsym(const char *name, void *ours)
{
	/* Volatile, as libc declares that dlsym() never calls back. */
	static volatile bool is_asking, was_reached;

	was_reached = is_asking;
	if (is_asking)
		return ours;
	is_asking = true;
	(void)!dlsym(RTLD_DEFAULT, name);
	is_asking = false;
	return was_reached ? dlsym(RTLD_NEXT, name) ?: ours : ours;
}

#define INTERPOSE_UNSEEN(type, name, ...)                                                        \
	EXPORT type shim_##name(__VA_ARGS__);                                                    \
	EXPORT type found_##name(__VA_ARGS__) __attribute__((ifunc("choose_" #name)));           \
	__asm__(".symver shim_" #name ", " #name "@" LIBC_BASE_VERSION "\n"                      \
		".symver found_" #name ", " #name "@@ARBEL_LOOKUP");                             \
	static type own_##name(__VA_ARGS__) __attribute__((alias("shim_" #name)));               \
	static UNINSTRUMENTED __attribute__((used)) __typeof__(&shim_##name) choose_##name(void) \
	{                                                                                        \
		return answer_dlsym(#name, own_##name);                                          \
	}                                                                                        \
	FIND_NEXT(name)                                                                          \
	type shim_##name(__VA_ARGS__)

#define INTERPOSE_MMAP(name)                                                                    \
	INTERPOSE_UNSEEN(void *, name, void *address, size_t length, int protection, int flags, \
			 int fd, off_t offset)                                                  \
	{                                                                                       \
		return memory_map(NEXT(name), address, length, protection, flags, fd, offset);  \
	}

INTERPOSE_MMAP(mmap)
INTERPOSE_MMAP(mmap64)

INTERPOSE_UNSEEN(int, munmap, void *address, size_t length)
{
	return memory_unmap(NEXT(munmap), address, length);
}

INTERPOSE_UNSEEN(int, mprotect, void *address, size_t length, int protection)
{
	return memory_protect(NEXT(mprotect), address, length, protection);
}

INTERPOSE_UNSEEN(int, madvise, void *address, size_t length, int advice)
{
	return memory_advise(NEXT(madvise), address, length, advice);
}

INTERPOSE_UNSEEN(void *, mremap, void *address, size_t old_length, size_t new_length, int flags,
		 ...)
{
	void *new_address = NULL;
	va_list arguments;

	va_start(arguments, flags);
	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
		new_address = va_arg(arguments, void *);
	va_end(arguments);
	return memory_remap(NEXT(mremap), address, old_length, new_length, flags, new_address);
}

INTERPOSE_UNSEEN(void *, shmat, int id, const void *address, int flags)
{
	return memory_attach(NEXT(shmat), id, address, flags);
}

INTERPOSE_UNSEEN(int, shmdt, const void *address)
{
	return memory_detach(NEXT(shmdt), address);
}

INTERPOSE_UNSEEN(int, brk, void *address)
{
	struct change before = memory_note_break();
	int result = NEXT(brk)(address);

	memory_follow_break(&before);
	return result;
}

INTERPOSE_UNSEEN(void *, sbrk, intptr_t increment)
{
	struct change before = memory_note_break();
	void *result = NEXT(sbrk)(increment);

	memory_follow_break(&before);
	return result;
}
