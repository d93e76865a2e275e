// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "providers/arbel/alloc-buf.h"

#include <rdma/arbel-abi.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "providers/arbel/arbeldv.h"
#include "providers/arbel/context.h"
#include "providers/arbel/pd.h"

/*
 * The device makes the pages of `region` shared before any other thread can know of them. The
 * program's own regions in the buffer then find them so, even those shorter than a page.
 */
struct arbeldv_buf {
#ifdef VERBS_HAS_BUFS
	struct ibv_buf ibv;
#endif
	struct verbs_mr region; /* only on a device that has ARBEL_CAP_FRESH_REGIONS */
	struct ibv_pd *pd;
	void *pages;
	size_t size;
};

static bool is_shared(struct ibv_pd *pd)
{
	return arbel_has(to_arbel_context(pd->context), ARBEL_CAP_FRESH_REGIONS);
}

void *arbeldv_alloc_buf(struct ibv_pd *pd, size_t size, struct arbeldv_buf **handle)
{
	size_t rounded = ALIGN_UP(size, (size_t)getpagesize());
	struct arbeldv_buf *buf;
	int error;

	if (!arbeldv_is_supported(pd->context->device))
		return null_with_errno(EOPNOTSUPP);
	if (!size || rounded < size)
		return null_with_errno(size ? ENOMEM : EINVAL);
	buf = calloc(1, sizeof(*buf));
	if (!buf)
		return NULL;
	buf->pages =
		mmap(NULL, rounded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (buf->pages == MAP_FAILED) {
		error = errno;
		goto err_free;
	}
	if (is_shared(pd)) {
		error = arbel_register(&buf->region, pd, buf->pages, rounded, (uintptr_t)buf->pages,
				       IBV_ACCESS_LOCAL_WRITE, ARBEL_MR_FRESH);
		if (error)
			goto err_unmap;
	}
	buf->pd = pd;
	buf->size = rounded;
	arbel_pd_get(pd);
	*handle = buf;
	return buf->pages;

err_unmap:
	munmap(buf->pages, rounded);
err_free:
	free(buf);
	return null_with_errno(error);
}

/* No QP has used the region, so only a forked child can fail to deregister it. */
void arbeldv_free_buf(struct arbeldv_buf *buf)
{
	if (is_shared(buf->pd))
		ibv_cmd_dereg_mr(&buf->region);
	/* The device frees discarded pages without keeping other threads' verbs waiting. */
	madvise(buf->pages, buf->size, MADV_DONTNEED);
	munmap(buf->pages, buf->size);
	arbel_pd_put(buf->pd);
	free(buf);
}

#ifdef VERBS_HAS_BUFS

static void *alloc_buf(struct ibv_pd *pd, size_t size, struct ibv_buf **result)
{
	struct arbeldv_buf *buf = NULL;
	void *pages = arbeldv_alloc_buf(pd, size, &buf);

	if (buf) {
		buf->ibv =
			(struct ibv_buf){ .addr = pages, .size = size, .pd = pd, .dmabuf_fd = -1 };
		*result = &buf->ibv;
	}
	return pages;
}

static void free_buf(struct ibv_buf *buf)
{
	arbeldv_free_buf(container_of(buf, struct arbeldv_buf, ibv));
}

const struct verbs_context_ops arbel_buf_ops = {
	.alloc_buf = alloc_buf,
	.free_buf = free_buf,
};

#else

const struct verbs_context_ops arbel_buf_ops;

#endif
