// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ibv_reg_mr_ex(), which libibverbs at first left wholly to providers. */
#include "tests/support/harness.h"

#if RDMA_CORE_RELEASE >= 59
#define try_region(ep, ...)                                                       \
	ibv_reg_mr_ex((ep)->pd, &(struct ibv_mr_init_attr){ .addr = (ep)->buffer, \
							    .length = PAGE,       \
							    .access = ACCESS_ALL, \
							    __VA_ARGS__ })

TEST(region_is_reached_by_its_address_or_its_iova)
{
	struct endpoint *a, *b;
	struct ibv_mr *mr;

	endpoint_loopback(NULL, &a, &b);
	fill_pattern(a->buffer, 8, 1);
	mr = own(try_region(b, .comp_mask = IBV_REG_MR_MASK_ADDR, .iova = PAGE));
	a->remote.rkey = mr->rkey;
	complete(a, IBV_WR_RDMA_WRITE, .length = 8);
	assert_pattern(b->buffer, 8, 1);

	mr = own(try_region(b, .comp_mask = IBV_REG_MR_MASK_ADDR | IBV_REG_MR_MASK_IOVA,
			    .iova = PAGE));
	a->remote.rkey = mr->rkey;
	a->remote.buffer = PAGE;
	complete(a, IBV_WR_RDMA_WRITE, .length = 8, .remote_offset = 64);
	assert_pattern(b->buffer + 64, 8, 1);
}

TEST(region_must_have_an_address_and_no_dma_buf)
{
	struct endpoint *ep = endpoint_open(NULL);

	assert_refused(try_region(ep, .comp_mask = IBV_REG_MR_MASK_IOVA), EINVAL);
	assert_refused(try_region(ep, .comp_mask = IBV_REG_MR_MASK_FD | IBV_REG_MR_MASK_FD_OFFSET |
						   IBV_REG_MR_MASK_IOVA),
		       EOPNOTSUPP);
}
#endif
