// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Runs a command without the system calls that the device can do without. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/seccomp.h"

int main(int argc, char **argv)
{
	deny_cma();
	deny_system_call(SYS_userfaultfd);
	deny_system_call(SYS_membarrier);
	if (argc > 1)
		execv(argv[1], argv + 1);
	return EXIT_FAILURE;
}
