/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * How arbel-run --require-traffic learns that its own descendants completed a
 * request: it names a file of one zero byte in their environment, and they set it.
 */
#ifndef SOFTHCA_WITNESS_H
#define SOFTHCA_WITNESS_H

/* Maps the file, if there is one. Reports a failure, after which the run will fail. */
void witness_open(void);
void witness_close(void);

/* Makes no system call. */
void witness_mark(void);

#endif
