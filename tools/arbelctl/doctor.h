/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The doctor's findings, and its examination of the host. */
#ifndef ARBELCTL_DOCTOR_H
#define ARBELCTL_DOCTOR_H

enum verdict {
	VERDICT_OK,
	VERDICT_SLOW,
	VERDICT_BROKEN,
};

/* Prints a line, and then the remedy, if there is one. */
void finding(enum verdict verdict, const char *subject, const char *remedy, const char *format, ...)
	__attribute__((format(printf, 4, 5)));

void host_examine(void);
void network_examine(void);

#endif
