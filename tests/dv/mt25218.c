// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The provider on a device with no extensions, where it brings its own rings. */
#include <sys/wait.h>

#include "tests/support/dv.h"

TEST(direct_verbs_are_not_supported)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_cq *cq = own(ibv_create_cq(pd->context, 1, NULL, NULL, 0));
	struct arbeldv_device_attr attr;

	assert_true(arbeldv_is_supported(pd->context->device));
	assert_ok(arbeldv_query_device(pd->context, &attr, sizeof(attr)));
	assert_filled(&attr, sizeof(attr), 0);
	assert_refused(try_eq(pd->context, .entries = 4), EOPNOTSUPP);
	assert_refused(try_sync(pd, .cq = cq), EOPNOTSUPP);
	assert_int_equal(arbeldv_unbind_cq(cq), EOPNOTSUPP);
}

TEST(timestamps_are_not_supported)
{
	struct ibv_context *context = open_device();
	struct ibv_cq_init_attr_ex attr = { .cqe = 1,
					    .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP };
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	assert_refused(ibv_create_cq_ex(context, &attr), EOPNOTSUPP);
	assert_int_equal(ibv_query_rt_values_ex(context, &values), EOPNOTSUPP);
}

TEST(sge_of_2_gib_is_refused_rather_than_sent_as_empty)
{
	struct endpoint *a, *b;

	endpoint_loopback(NULL, &a, &b);
	assert_int_equal(try_post(a, IBV_WR_RDMA_WRITE, .length = 1u << 31), EINVAL);
	assert_int_equal(try_post_recv(b, .length = 1u << 31), EINVAL);
	complete(a, IBV_WR_RDMA_WRITE, .length = 8);
}

TEST(rings_survive_a_fork)
{
	struct endpoint *a, *b;
	pid_t child;

	endpoint_loopback(NULL, &a, &b);
	post_recv(b, .id = 1, .length = 64);
	child = fork();
	if (!child)
		_exit(0);
	assert_int_equal(waitpid(child, NULL, 0), child);

	fill_pattern(a->buffer, 64, 1);
	complete(a, IBV_WR_SEND, .length = 64);
	expect_wc(b->cq, 1, IBV_WC_SUCCESS);
	assert_pattern(b->buffer, 64, 1);
}
