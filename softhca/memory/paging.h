/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Making this process's on-demand pages present. */
#ifndef SOFTHCA_MEMORY_PAGING_H
#define SOFTHCA_MEMORY_PAGING_H

#include <stdbool.h>
#include <stdint.h>

/* What is brought in at one go under the device lock, which others are waiting for. */
#define PAGING_STEP (UINT64_C(16) << 20)

/* It takes `soft`, and a kernel that can bring pages in without a signal: Linux 5.14. */
bool paging_is_offered(void);

/* These two are under the device lock. Returns how many bytes from `address` it made present. */
uint64_t paging_bring_in(uint64_t address, uint64_t length, bool writable);
/* Makes present, for reading, the pages that are in memory already. */
void paging_note_resident(uint64_t address, uint64_t length);

/* Whether the range can be accessed now. Needs no lock. */
bool paging_probe(uint64_t address, uint64_t length, bool writable);

#endif
