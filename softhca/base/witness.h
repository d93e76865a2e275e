/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * How arbel-run learns what its own descendants did: it names a small file of
 * zeros in their environment, and they set bytes in it. With no file, these do nothing.
 */
#ifndef SOFTHCA_BASE_WITNESS_H
#define SOFTHCA_BASE_WITNESS_H

#include <stdint.h>

struct witness {
	uint8_t traffic, misuse;
};

/* Maps the file. Reports a failure. */
void witness_open(void);
void witness_close(void);

/* For --require-traffic, between those two. Makes no system call. */
void witness_note_traffic(void);

/* For --check=fail, at any time. Keeps errno, and cannot be cancelled. */
void witness_note_misuse(void);

#endif
