// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* mlockall(MCL_CURRENT), for a process that has the model's sparse mappings. */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/memory/hooks.h"
#include "softhca/memory/vma.h"
#include "softhca/sparse.h"

/* The kernel makes its checks and locks everything, but fills nothing; then we fill the rest. */
int lock_all_but_sparse(int (*call)(int flags), int flags)
{
	struct vma_walk walk;
	struct vma vma = {};
	int result;

	if (!(flags & MCL_CURRENT) || flags & MCL_ONFAULT || !sparse_is_used() ||
	    vma_walk_begin(&walk))
		return call(flags);
	result = call(flags | MCL_ONFAULT);
	if (!result && flags & MCL_FUTURE)
		result = call(MCL_FUTURE);
	while (!result && vma_walk_find(&walk, vma.end, &vma))
		syscall(vma.kind == VMA_DEVICE || sparse_contains(vma.start) ? SYS_munlock :
									       SYS_mlock,
			vma.start, vma.end - vma.start);
	vma_walk_end(&walk);
	return result;
}
