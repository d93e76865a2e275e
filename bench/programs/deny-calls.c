// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Runs a program in which the named system calls fail with EPERM, as they do in a container. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/program.h"

static const struct {
	const char *name;
	uint32_t number;
} calls[] = {
	{ "process_vm_readv", SYS_process_vm_readv },
	{ "process_vm_writev", SYS_process_vm_writev },
	{ "userfaultfd", SYS_userfaultfd },
};

static struct sock_filter steps[2 * ARRAY_SIZE(calls) + 2];
static struct sock_fprog filter = { .filter = steps };

/* A comparison that fails skips the next `skip` steps. */
static void append(uint16_t code, uint32_t operand, uint8_t skip)
{
	if (filter.len == ARRAY_SIZE(steps))
		errx(EXIT_FAILURE, "too many system calls");
	steps[filter.len++] = (struct sock_filter){ .code = code, .jf = skip, .k = operand };
}

static uint32_t number_of(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (!strcmp(name, calls[i].name))
			return calls[i].number;
	errx(EXIT_FAILURE, "cannot deny '%s'", name);
}

int main(int argc, char **argv)
{
	int i;

	append(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0);
	for (i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
		append(BPF_JMP | BPF_JEQ | BPF_K, number_of(argv[i]), 1);
		append(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM, 0);
	}
	append(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0);
	if (++i >= argc)
		errx(EXIT_FAILURE, "expected CALL... -- PROGRAM [ARGUMENT]...");

	WORKS(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	WORKS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
	execvp(argv[i], &argv[i]);
	err(EXIT_FAILURE, "%s", argv[i]);
}
