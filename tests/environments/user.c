// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Stands for a user's program. Two copies are started, each in its own way, with
 * the ends of one socket as their standard input and the same case to run.
 */
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/environments/exchange.h"
#include "tests/support/seccomp.h"

#define MESSAGES 200
#define SLOTS 4
#define SLOT_SIZE (8 * KIB)

static struct peer other = { .socket = STDIN_FILENO };

static int destroy_block(void *block)
{
	free(block);
	return 0;
}

static struct endpoint *connect_with(uint8_t *buffer, size_t size)
{
	struct endpoint *ep = endpoint_open(OPTIONS(.channel = true, .size = PAGE));

	ep->buffer = buffer;
	ep->mr = own(ibv_reg_mr(ep->pd, buffer, size, ACCESS_ALL));
	ep->local.buffer = (uintptr_t)buffer;
	ep->local.rkey = ep->mr->rkey;
	endpoint_meet(ep, &other);
	endpoint_connect(ep);
	return ep;
}

static void exchange_in_all_memory(void)
{
	exchange(connect_with(own_with(malloc(EXCHANGE_SIZE), destroy_block), EXCHANGE_SIZE), 1);
	/* A read-only root has no room for a file. */
	for (enum buffer_kind kind = 0; kind < BUFFER_KINDS; kind++)
		if (kind != BUFFER_FILE)
			exchange(connect_with(buffer_alloc(kind, EXCHANGE_SIZE), EXCHANGE_SIZE), 2);
}

TEST(plain)
{
	exchange_in_all_memory();
}

TEST(not_dumpable)
{
	assert_ok(prctl(PR_SET_DUMPABLE, 0));
	exchange_in_all_memory();
}

TEST(filtered)
{
	deny_cma();
	deny_system_call(SYS_userfaultfd);
	deny_system_call(SYS_membarrier);
	exchange_in_all_memory();
}

/* More than a container's /dev/shm holds. Needs no other copy. */
TEST(large)
{
	struct endpoint *a, *b;

	endpoint_loopback(OPTIONS(.size = 80 * MIB), &a, &b);
	memset(a->buffer, 1, a->size);
	complete(a, IBV_WR_RDMA_WRITE, .length = a->size);
	assert_ok(memcmp(a->buffer, b->buffer, a->size));
}

/* An allocator purges what is freed, and then expects zeros. */
TEST(recycling)
{
	for (uint32_t round = 1; round <= 4; round++) {
		uint8_t *block = own_with(calloc(1, 4 * MIB), destroy_block);
		struct endpoint *ep;

		assert_filled(block, EXCHANGE_SIZE, 0);
		ep = connect_with(block, 4 * MIB);
		exchange(ep, round);
		assert_ok(release(ep->mr));
		assert_pattern(block + 128, KIB, round);
		assert_ok(release(block));
	}
}

static uint32_t length_of(uint32_t message)
{
	return message % 2 ? SLOT_SIZE : 64;
}

/* Runs beside the main thread, and shares nothing with it but the device. */
static void *send_all(void *endpoint)
{
	struct endpoint *ep = endpoint;

	for (uint32_t message = 0; message < MESSAGES; message++) {
		fill_pattern(ep->buffer, length_of(message), message);
		complete(ep, IBV_WR_SEND, .length = length_of(message));
	}
	return NULL;
}

/* Needs no other copy. */
TEST(threads)
{
	struct endpoint *sender, *receiver;
	pthread_t thread;

	endpoint_loopback(NULL, &sender, &receiver);
	post_recvs(receiver, SLOTS, SLOT_SIZE);
	assert_ok(pthread_create(&thread, NULL, send_all, sender));
	for (uint32_t message = 0; message < MESSAGES; message++) {
		size_t slot = message % SLOTS;

		expect_wc(receiver->cq, slot, IBV_WC_SUCCESS);
		assert_pattern(receiver->buffer + slot * SLOT_SIZE, length_of(message), message);
		post_recv(receiver, .id = slot, .offset = slot * SLOT_SIZE, .length = SLOT_SIZE);
	}
	assert_ok(pthread_join(thread, NULL));
}

/* For a copy on another fabric. Its address means nothing here, or by chance means our own. */
TEST(stranger)
{
	struct endpoint *ep = connect_with(buffer_alloc(BUFFER_PAGES, PAGE), PAGE);
	uint64_t *words = (uint64_t *)ep->buffer, others;

	words[0] = getpid();
	post(ep, IBV_WR_RDMA_WRITE, .length = sizeof(*words), .remote_offset = sizeof(*words));
	next_wc(ep->cq);
	others = peer_swap(&other, words[0]);
	assert_int_not_equal(words[1], others);
}

static volatile int contested;

static void *contest(void *unused)
{
	contested++;
	return NULL;
}

/* Faults of the program's own, which a tool must still find. */
TEST(own_race)
{
	pthread_t thread;

	open_device();
	assert_ok(pthread_create(&thread, NULL, contest, NULL));
	sleep_ms(50);
	contest(NULL);
	assert_ok(pthread_join(thread, NULL));
}

TEST(own_uninitialised_read)
{
	uint8_t *volatile block = own_with(malloc(PAGE), destroy_block);

	own(ibv_reg_mr(open_pd(), block, PAGE / 2, ACCESS_ALL));
	if (block[PAGE - 1]) /* NOLINT(clang-analyzer-core.uninitialized.Branch) */
		sleep_ms(1);
}
