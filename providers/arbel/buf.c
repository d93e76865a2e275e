// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "providers/arbel/buf.h"

#include <rdma/arbel-abi.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "providers/arbel/alloc.h"
#include "providers/arbel/pd.h"

#ifdef VERBS_HAS_BUFS

/*
 * The device adopts the pages of `keeper` before any other thread can know of them. The
 * program's own regions in the buffer then find them adopted, even those shorter than a page.
 */
struct arbel_buf {
	struct ibv_buf ibv;
	struct verbs_mr keeper;
	size_t mapped;
};

static void *alloc_buf(struct ibv_pd *pd, size_t size, struct ibv_buf **result)
{
	size_t mapped = ALIGN_UP(size, (size_t)getpagesize());
	struct arbel_buf *buf;
	void *pages;
	int error;

	if (!size || mapped < size)
		return null_with_errno(size ? ENOMEM : EINVAL);
	buf = calloc(1, sizeof(*buf));
	if (!buf)
		return NULL;
	pages = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (pages == MAP_FAILED) {
		error = errno;
		goto err_free;
	}
	error = arbel_register(&buf->keeper, pd, pages, mapped, (uintptr_t)pages,
			       IBV_ACCESS_LOCAL_WRITE, ARBEL_MR_FRESH);
	if (error)
		goto err_unmap;
	buf->ibv = (struct ibv_buf){ .addr = pages, .size = size, .pd = pd, .dmabuf_fd = -1 };
	buf->mapped = mapped;
	arbel_pd_get(pd);
	*result = &buf->ibv;
	return pages;

err_unmap:
	munmap(pages, mapped);
err_free:
	free(buf);
	return null_with_errno(error);
}

/* No QP has used the keeper, so only a forked child can fail to deregister it. */
static void free_buf(struct ibv_buf *ibbuf)
{
	struct arbel_buf *buf = container_of(ibbuf, struct arbel_buf, ibv);

	ibv_cmd_dereg_mr(&buf->keeper);
	munmap(ibbuf->addr, buf->mapped);
	arbel_pd_put(ibbuf->pd);
	free(buf);
}

const struct verbs_context_ops arbel_buf_ops = {
	.alloc_buf = alloc_buf,
	.free_buf = free_buf,
};

#else

const struct verbs_context_ops arbel_buf_ops;

#endif
