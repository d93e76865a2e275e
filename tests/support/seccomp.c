// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/test.h"

static void load(struct sock_filter *steps, size_t count, int flags)
{
	struct sock_fprog program = { count, steps };

	assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	assert_ok(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
}

/* Filters stack, but the strictest answer wins: so exceptions must share one. */
static void install(int first, int second, uint32_t if_either, uint32_t otherwise, int flags)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, first, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, second, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, otherwise),
		BPF_STMT(BPF_RET | BPF_K, if_either),
	};

	load(steps, ARRAY_SIZE(steps), flags);
}

void deny_system_call(int number)
{
	install(number, number, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW,
		SECCOMP_FILTER_FLAG_TSYNC);
}

void deny_cma(void)
{
	deny_system_call(SYS_process_vm_readv);
	deny_system_call(SYS_process_vm_writev);
}

void forbid_system_call(int number)
{
	install(number, number, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW,
		SECCOMP_FILTER_FLAG_TSYNC);
}

void forbid_prctl(int option)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, option, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	load(steps, ARRAY_SIZE(steps), SECCOMP_FILTER_FLAG_TSYNC);
}

void trap_system_calls(void)
{
	install(SYS_rt_sigsuspend, SYS_rt_sigreturn, SECCOMP_RET_ALLOW, SECCOMP_RET_TRAP, 0);
}
