/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Seccomp filters. They cannot be lifted, so they belong in a child. */
#ifndef TESTS_SUPPORT_SECCOMP_H
#define TESTS_SUPPORT_SECCOMP_H

/* Makes a system call fail with EPERM in every thread, as a container's profile does. */
void deny_system_call(int number);
/* Denies both calls of cross-memory attach. */
void deny_cma(void);

/* These kill the process if it makes this call, or asks for this prctl() option. */
void forbid_system_call(int number);
void forbid_prctl(int option);

/* Raises SIGSYS in place of every call by this thread but sigsuspend and sigreturn. */
void trap_system_calls(void);

#endif
