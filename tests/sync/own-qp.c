// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What is peculiar to a QP of the program's. The other suites use one too. */
#include "tests/sync/pair.h"

static struct ibv_send_wr empty_send(void)
{
	return (struct ibv_send_wr){ .wr_id = 1,
				     .opcode = IBV_WR_SEND_WITH_IMM,
				     .send_flags = IBV_SEND_SIGNALED,
				     .imm_data = htobe32(RDMA_SYNC_IMM_PREFIX << 16) };
}

/* Each side sends one message, and sees both completions. */
static void assert_qp_is_well(const struct pair *pair)
{
	struct ibv_send_wr wr = empty_send(), *bad_wr;

	wait_until((poll_own_qp(pair->qp), !ibv_post_send(pair->attr.qp, &wr, &bad_wr)));
	wait_until((poll_own_qp(pair->qp), pair->qp->foreign == 2));
	peer_sync(pair->peer);
}

static const struct {
	const char *name;
	uint32_t depth;
} depths[] = { { "default", 0 }, { "one", 1 }, { "whole", OWN_QP_DEPTH } };

TEST_EACH(one_thread_is_enough_with_a_progress_callback, depths)
{
	struct rdma_sync_completion completion;
	rdma_sync_async_t async;
	struct pair *pair;

	if (!isolate())
		return;
	pair = share(BY_QP, .uses_progress = true, .send_depth = row->depth);
	for (uint64_t turn = !pair->is_owner; turn < 100; turn += 2) {
		wait_for(pair->event, RDMA_SYNC_GE, turn);
		assert_works(rdma_sync_write(pair->event, 0, &turn, sizeof(turn), 1));
	}
	async = new_async();
	if (pair->is_owner) {
		post_async(async, .when = when(pair->event, RDMA_SYNC_EQ, 1000));
		completion = expect_completion(async, 0, 0);
		assert_int_equal(completion.value, 1000);
	} else {
		post_async(async, .action = RDMA_SYNC_SET, .target = pair->event, .value = 1000);
		assert_int_equal(expect_completion(async, 0, 0).previous, 100);
	}
	assert_works(rdma_sync_destroy(pair->event));
	assert_qp_is_well(pair);
}

ISOLATED_TEST(met_wait_posts_a_prepared_request)
{
	struct pair *pair = share(BY_QP);
	struct ibv_send_wr wr = empty_send();
	rdma_sync_async_t async = new_async();

	if (pair->is_owner)
		post_async(async, .when = when(pair->event, RDMA_SYNC_GE, 2),
			   .action = RDMA_SYNC_POST_SEND, .qp = pair->attr.qp, .wr = &wr);
	peer_sync(pair->peer);
	if (pair->is_owner) {
		expect_completion(async, 0, 0);
		return;
	}
	add(pair->event, 1);
	sleep_ms(QUIET_MS);
	assert_int_equal(pair->qp->foreign, 0);
	add(pair->event, 1);
	wait_until(pair->qp->foreign == 1);
}

ISOLATED_TEST(refused_import_spares_the_qp)
{
	struct pair *pair = share(BY_QP);
	rdma_sync_t again;

	if (!pair->is_owner) {
		assert_fails(import_again(pair, &again), EBUSY);
		assert_fails(rdma_sync_import(pair->blob, sizeof(pair->blob), NULL, 0, &again),
			     EINVAL);
	}
	peer_sync(pair->peer);
	if (pair->is_owner)
		assert_works(rdma_sync_revoke(pair->export));
	peer_sync(pair->peer);
	if (!pair->is_owner)
		assert_fails(import_again(pair, &again), EKEYREVOKED);
	assert_qp_is_well(pair);
}

ISOLATED_TEST(unfit_qp_is_refused)
{
	struct peer *peer = peer_fork();
	struct rdma_sync_link_attr attr = { .qp = connect_own_qp(peer)->id->qp,
					    .send_depth = UINT32_MAX };
	struct ibv_qp_attr change = { .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
				      .qp_state = IBV_QPS_ERR };
	uint8_t blob[RDMA_SYNC_BLOB_SIZE];
	rdma_sync_t event = new_event();

	assert_fails(rdma_sync_export(event, NULL, &attr, sizeof(attr), blob, NULL), EINVAL);
	attr.send_depth = 0;
	assert_fails(rdma_sync_export(event, test_host(), &attr, sizeof(attr), blob, NULL), EINVAL);
	assert_ok(ibv_modify_qp(attr.qp, &change, IBV_QP_ACCESS_FLAGS));
	assert_fails(rdma_sync_export(event, NULL, &attr, sizeof(attr), blob, NULL), EACCES);
	assert_ok(ibv_modify_qp(attr.qp, &change, IBV_QP_STATE));
	assert_fails(rdma_sync_export(event, NULL, &attr, sizeof(attr), blob, NULL), ENOTCONN);
}

/* Together their links may ask for more entries than the send queue has. */
ISOLATED_TEST(events_in_both_directions_share_a_qp)
{
	struct pair *pair = share(BY_QP);
	rdma_sync_t ours[3], theirs[ARRAY_SIZE(ours)];
	uint8_t blob[RDMA_SYNC_BLOB_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(ours); i++) {
		ours[i] = new_event();
		assert_works(rdma_sync_export(ours[i], NULL, &pair->attr, sizeof(pair->attr), blob,
					      NULL));
		peer_send(pair->peer, blob, sizeof(blob));
		peer_receive(pair->peer, blob, sizeof(blob));
		assert_works(rdma_sync_import(blob, sizeof(blob), &pair->attr, sizeof(pair->attr),
					      &theirs[i]));
		own_event(theirs[i]);
	}
	for (int round = 0; round < 100; round++)
		for (size_t i = 0; i < ARRAY_SIZE(ours); i++)
			assert_works(rdma_sync_post_add(theirs[i], i + 1));
	for (size_t i = 0; i < ARRAY_SIZE(ours); i++)
		assert_int_equal(wait_for(ours[i], RDMA_SYNC_GE, 100 * (i + 1)), 100 * (i + 1));
	assert_qp_is_well(pair);
}

ISOLATED_TEST(event_is_shared_on_a_qp_and_by_name_at_once)
{
	struct pair *pair = share(BY_QP);
	struct sleeper *sleeper;
	rdma_sync_t named;

	if (pair->is_owner) {
		assert_works(rdma_sync_publish(pair->event, test_path("both"), NULL, 0, NULL));
		sleeper = start_sleeper(when(pair->event, RDMA_SYNC_GE, 3));
		peer_sync(pair->peer);
		assert_int_equal(join_sleeper(sleeper, 0), 3);
		return;
	}
	peer_sync(pair->peer);
	assert_works(rdma_sync_lookup(test_path("both"), NULL, 0, PATIENCE_NS, &named));
	add(own_event(named), 1);
	add(pair->event, 2);
}
