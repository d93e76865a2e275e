/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Making this process's on-demand pages present, and following its changes to them. */
#ifndef SOFTHCA_MEMORY_PAGING_H
#define SOFTHCA_MEMORY_PAGING_H

#include <stdbool.h>
#include <stdint.h>

/* What is brought in at one go under the device lock, which others are waiting for. */
#define PAGING_STEP (UINT64_C(16) << 20)

/* It takes `soft`, and a kernel that can bring pages in without a signal: Linux 5.14. */
bool paging_is_offered(void);

/* The rest of this group is under the device lock. A region holds paging while it lives. */
void paging_hold(void);
void paging_release(uint64_t address, uint64_t length);
/* Returns how many bytes from `address` it made present. */
uint64_t paging_bring_in(uint64_t address, uint64_t length, bool writable);
/* Makes present, for reading, the pages that are in memory already. */
void paging_note_resident(uint64_t address, uint64_t length);
/* Once the device has stopped, or in a forked child. */
void paging_forget(void);

/* Whether the range can be accessed now. Needs no lock. */
bool paging_probe(uint64_t address, uint64_t length, bool writable);

/* Between these, the program's own calls leave its mappings as they are. False if one is under way.
 */
bool paging_pin_mappings(void);
void paging_unpin_mappings(void);

#endif
