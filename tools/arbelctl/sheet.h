/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Writes lists of records to stdout, as aligned tables or as JSON. A record's keys
 * are the same for its whole list, and its own lists come after its cells.
 */
#ifndef ARBELCTL_SHEET_H
#define ARBELCTL_SHEET_H

#include <stdbool.h>
#include <stdint.h>

void sheet_begin(bool as_json);
/* Reports the cause and returns false if the output could not be written. */
bool sheet_end(void);

/* Each record is a section of the text, with its cells on a line of their own. */
void sheet_begin_sections(const char *key);
void sheet_begin_table(const char *key);
void sheet_end_list(void);

void sheet_begin_record(void);
void sheet_end_record(void);

/* Any bytes at all; NULL means that there is no value. */
void sheet_text(const char *key, const char *text);
void sheet_number(const char *key, uint64_t number);
/* In JSON these are a number, and a string: 64 bits would not survive a double. */
void sheet_hex(const char *key, uint32_t number);
void sheet_address(const char *key, uint64_t address);
void sheet_flag(const char *key, bool flag);

#endif
