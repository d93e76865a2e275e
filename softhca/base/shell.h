/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* For arbel-run and the shim, which both write commands. */
#ifndef SOFTHCA_BASE_SHELL_H
#define SOFTHCA_BASE_SHELL_H

#include <stdio.h>

/* Writes any text as one word that a shell takes literally. */
static inline void shell_quote(FILE *stream, const char *text)
{
	fputc('\'', stream);
	for (; *text; text++) {
		if (*text == '\'')
			fputs("'\\'", stream);
		fputc(*text, stream);
	}
	fputc('\'', stream);
}

#endif
