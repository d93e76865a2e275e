/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Moving pages between private memory and the adoption file, where each lies at
 * the offset that equals its address. Ranges are whole pages.
 *
 * A store between the copy and the switch would be lost. Callers keep the agent
 * and peers away; the program's other threads are dealt with here.
 */
#ifndef SOFTHCA_MEMORY_PAGES_H
#define SOFTHCA_MEMORY_PAGES_H

#include "softhca/memory/vma.h"

/* Whether the program has any thread but the caller and the agent. */
bool pages_have_other_writers(void);

/* Makes a private range a shared mapping of the file. False, with nothing changed, if not. */
bool pages_share(int file, const struct vma *vma, bool other_writers);

/* Makes an adopted range private again. If it fails, the file still holds the data. */
bool pages_unshare(int file, const struct vma *vma, bool other_writers);

/*
 * Splits the first page from a mapping of the file. The kernel then refuses to
 * grow it over the pages of its neighbours, and realloc() copies instead.
 */
void pages_defeat_mremap(uint64_t start);

/* Copies the range's contents into zeroed memory, leaving untouched pages untouched. */
void pages_copy(int file, const struct vma *vma, char *to);

/* Zeroed private memory, or NULL. */
void *pages_allocate(size_t size);

/* Moves what pages_allocate() gave over the range at `start`. */
void pages_replace(void *pages, uint64_t start, size_t size, int protection);

#endif
