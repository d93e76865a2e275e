/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* This process as the kernel sees it, and how it was launched. */
#ifndef TESTS_SUPPORT_PROCESS_H
#define TESTS_SUPPORT_PROCESS_H

#include <glob.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

const char *fabric_path(void);
bool way_is(const char *memory_option);
/* Whether a stopped peer's locks can be taken over here, which needs restartable sequences. */
bool peers_can_be_cut_off(void);

/* The paths that match a pattern, until the test ends. */
const glob_t *list_paths(const char *pattern);

size_t count_threads(void);
size_t count_descriptors(void);
size_t count_fabric_files(void);

/* The lines of /proc/self/maps that hold this text. */
size_t count_mappings(const char *text);

/* The number that follows `key` at the start of a line. */
uint64_t read_number(const char *path, const char *key);

/* Anonymous pages, and the pages of every open memfd whether they are mapped or not. */
size_t committed_bytes(void);

bool is_adopted(const void *address);
bool is_writable(const void *address);
/* Whether ordinary pages would be adopted now. */
bool can_adopt(void);
/* Whether smaps shows this flag, such as "dd", for the mapping at the address. */
bool has_vm_flag(const void *address, const char *flag);

/* Sleeps, and says whether every other thread of the process did so throughout. */
bool others_stay_asleep(unsigned int ms);

/* Keeps the calling thread, until the test ends, on the nth CPU that it may use, or the last. */
void confine_to_cpu(int n);

/*
 * For a test that changes its process for good. True in a child, which runs the
 * rest of the test; false in the parent, once the child has passed.
 */
bool in_disposable_process(void);

#endif
