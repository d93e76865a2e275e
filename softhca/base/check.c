/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/base/check.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "softhca/base/hooks.h"
#include "softhca/base/run-status.h"

bool poisoning;

#define LINE_SIZE 320

static __thread char reason[LINE_SIZE];

#define FORMAT_INTO(line, format)                                 \
	do {                                                      \
		va_list arguments;                                \
		va_start(arguments, format);                      \
		vsnprintf(line, sizeof(line), format, arguments); \
		va_end(arguments);                                \
	} while (0)

void check_explain(const char *format, ...)
{
	char line[2 * LINE_SIZE];

	if (!check_is_on())
		return;
	FORMAT_INTO(line, format);
	report("check: %s", line);
}

void check_misuse(const char *format, ...)
{
	char line[LINE_SIZE];

	if (!check_is_on())
		return;
	FORMAT_INTO(line, format);
	report("misuse: %s", line);
	run_status_note_misuse();
}

void check_keep_reason(const char *format, ...)
{
	if (check_is_on())
		FORMAT_INTO(reason, format);
}

static const char *meaning_of(int error)
{
	switch (error) {
	case EINVAL:
		return "an argument is out of range";
	case ENOENT:
		return "it names no live object of this context";
	case EBUSY:
		return "a stopped peer is in the middle of a request on it";
	case ENOMEM:
		return "a limit that ibv_query_device reports is reached, or memory is short";
	case EOPNOTSUPP:
		return "this profile does not have it";
	default:
		return strerror(error);
	}
}

void check_refused(const char *call, int error)
{
	if (!check_is_on())
		return;
	if (error)
		check_explain("%s gives %s: %s", call, strerrorname_np(error) ?: "an error",
			      *reason ? reason : meaning_of(error));
	*reason = '\0';
}
