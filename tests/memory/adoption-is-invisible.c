// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Registered memory goes on behaving as the private anonymous memory that it was. */
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "tests/support/client.h"
#include "tests/support/process.h"

#define SIZE (16 * PAGE)
#define SNAPSHOT_SIZE MIB
#define READ_WRITE (PROT_READ | PROT_WRITE)

static uint8_t *patterned_pages(size_t size, uint32_t seed)
{
	uint8_t *data = buffer_alloc(BUFFER_PAGES, size);

	fill_pattern(data, size, seed);
	return data;
}

/* Has the client use the region, so that it maps whatever it can. */
static struct ibv_mr *share(struct client *client, void *data, size_t size, uint32_t seed)
{
	struct ibv_mr *mr = expose(client->server, data, size);

	assert_shared(client, mr, seed);
	return mr;
}

static void map_fresh(void *address, size_t size)
{
	assert_ptr_equal(
		mmap(address, size, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
		address);
}

/* The pattern is there, and a forked child cannot change it. */
#define assert_private(data, size, seed) assert_private_at(HERE, data, size, seed)
static void assert_private_at(struct site site, void *data, size_t size, uint32_t seed)
{
	struct peer *peer = peer_fork();

	if (in_child()) {
		assert_pattern_at(site, data, size, seed);
		memset(data, BLANK, size);
		_Exit(EXIT_SUCCESS);
	}
	peer_join(peer);
	assert_pattern_at(site, data, size, seed);
}

TEST(whole_pages_are_adopted_unless_the_way_forbids_it)
{
	uint8_t *data = patterned_pages(SIZE, 1);
	struct ibv_mr *mr = own(ibv_reg_mr(open_pd(), data + 1, SIZE - 2, ACCESS_ALL));

	for (size_t at = 0; at < SIZE; at += PAGE)
		assert_int_equal(is_adopted(data + at), can_adopt() && at && at < SIZE - PAGE);
	assert_pattern(data, SIZE, 1);
	assert_ok(release(mr));
	assert_false(is_adopted(data + PAGE));
	assert_private(data, SIZE, 1);
}

TEST(protection_is_kept)
{
	uint8_t *data = patterned_pages(SIZE, 1);
	struct ibv_pd *pd = open_pd();
	struct ibv_mr *mr;

	assert_ok(mprotect(data, PAGE, PROT_READ));
	mr = own(ibv_reg_mr(pd, data, SIZE, IBV_ACCESS_REMOTE_READ));
	assert_false(is_writable(data));
	assert_ok(mprotect(data + 2 * PAGE, PAGE, PROT_READ));
	assert_ok(release(mr));
	for (size_t page = 0; page < 4; page++)
		assert_int_equal(is_writable(data + page * PAGE), page % 2);
	assert_pattern(data, SIZE, 1);
}

TEST(forked_child_gets_a_snapshot)
{
	struct client *client = client_start(NULL);
	uint8_t *data = buffer_alloc(BUFFER_PAGES, SNAPSHOT_SIZE);
	struct ibv_mr *mr = share(client, data, SNAPSHOT_SIZE, 1);
	struct peer *peer = peer_fork();

	if (in_parent()) {
		/* At once and from the far end, in case the child is still copying. */
		for (size_t at = SNAPSHOT_SIZE; at; at -= PAGE)
			data[at - 1] = BLANK;
		assert_shared(client, mr, 2);
	}
	peer_sync(peer);
	if (in_child()) {
		assert_pattern(data, SNAPSHOT_SIZE, 1);
		fill_pattern(data, SNAPSHOT_SIZE, 3);
	}
	peer_sync(peer);
	if (in_parent()) {
		assert_pattern(data, SNAPSHOT_SIZE, 2);
		assert_ok(release(mr));
	}
	peer_sync(peer);
	assert_pattern(data, SNAPSHOT_SIZE, in_parent() ? 2 : 3);
}

TEST(forked_child_can_register_its_copy)
{
	struct client *client = client_start(NULL);
	struct ibv_mr *mr = share(client, buffer_alloc(BUFFER_PAGES, SIZE), SIZE, 1);

	if (in_disposable_process()) {
		share(client_start(NULL), mr->addr, SIZE, 2);
		return;
	}
	assert_pattern(mr->addr, SIZE, 1);
	assert_shared(client, mr, 3);
}

static void expect_discard_zeroes(uint8_t *data)
{
	fill_pattern(data, PAGE, 2);
	memset(data + PAGE, BLANK, 2 * PAGE);
	fill_pattern(data + 3 * PAGE, SIZE - 3 * PAGE, 3);
	assert_ok(madvise(data + PAGE, 2 * PAGE, MADV_DONTNEED));
	assert_pattern(data, PAGE, 2);
	assert_filled(data + PAGE, 2 * PAGE, 0);
	assert_pattern(data + 3 * PAGE, SIZE - 3 * PAGE, 3);

	/* This range runs out of the region at both ends. */
	assert_ok(madvise(data, SIZE, MADV_DONTNEED));
	assert_filled(data, SIZE, 0);
}

TEST(madv_dontneed_zeroes_during_and_after_registration)
{
	uint8_t *data = buffer_alloc(BUFFER_PAGES, SIZE);
	struct ibv_mr *mr = share(client_start(NULL), data + PAGE, SIZE - 2 * PAGE, 1);

	expect_discard_zeroes(data);
	fill_pattern(data, SIZE, 4);
	assert_ok(release(mr));
	assert_pattern(data, SIZE, 4);
	expect_discard_zeroes(data);
}

static const struct remapping {
	const char *name;
	size_t new_pages; /* of the 16 that are mapped */
	size_t first, count; /* the pages that are registered */
	bool moves;
} remappings[] = {
	{ "grow", 48, 0, 16, false },
	{ "grow_round_the_region", 48, 4, 8, false },
	{ "shrink", 8, 0, 16, false },
	{ "move", 16, 0, 16, true },
	{ "move_and_grow_round_the_region", 48, 4, 8, true },
};

TEST_EACH(mremap_keeps_the_data_and_spares_the_neighbours, remappings)
{
	struct client *client = client_start(NULL);
	size_t size = row->new_pages * PAGE, kept = min_u64(size, SIZE);
	uint8_t *old = buffer_alloc(BUFFER_PAGES, 8 * SIZE);
	uint8_t *moved = row->moves ? old + 4 * SIZE : old;
	struct ibv_mr *mr = share(client, old + row->first * PAGE, row->count * PAGE, 1);
	struct ibv_mr *next = share(client, old + 3 * SIZE, SIZE, 2);

	fill_pattern(old, SIZE, 3);
	assert_ok(munmap(old + SIZE, 2 * SIZE));
	assert_ptr_equal(
		mremap(old, SIZE, size, row->moves ? MREMAP_MAYMOVE | MREMAP_FIXED : 0, moved),
		moved);
	/* The holes are filled, since the whole range is unmapped when the test ends. */
	if (row->moves || size < 3 * SIZE)
		map_fresh(row->moves ? old : old + size, 3 * SIZE - (row->moves ? 0 : size));
	assert_pattern(moved, kept, 3);
	assert_filled(moved + kept, size - kept, 0);
	fill_pattern(moved, size, 4);
	assert_ok(release(mr));
	assert_private(moved, size, 4);
	if (row->moves)
		assert_filled(old, SIZE, 0);
	assert_pattern(next->addr, SIZE, 2);
	assert_shared(client, next, 5);
}

TEST(dereg_leaves_alone_what_has_replaced_part_of_the_region)
{
	uint8_t *data = buffer_alloc(BUFFER_PAGES, SIZE);
	struct ibv_mr *mr = share(client_start(NULL), data, SIZE, 1);
	uint8_t *replaced = data + 4 * PAGE, *hole = data + 8 * PAGE, *rest = hole + PAGE;

	map_fresh(replaced, 4 * PAGE);
	fill_pattern(replaced, 4 * PAGE, 2);
	fill_pattern(rest, 7 * PAGE, 3);
	assert_ok(munmap(hole, PAGE));
	assert_ok(release(mr));
	assert_int_equal(msync(hole, PAGE, MS_ASYNC), -1);
	map_fresh(hole, PAGE);
	assert_private(data, 4 * PAGE, 1);
	assert_private(replaced, 4 * PAGE, 2);
	assert_private(rest, 7 * PAGE, 3);
}

static const struct order {
	const char *name;
	bool older_first;
} orders[] = { { "older_first", true }, { "newer_first", false } };

TEST_EACH(new_mapping_at_a_registered_address_is_new_memory, orders)
{
	struct client *client = client_start(NULL);
	uint8_t *data = buffer_alloc(BUFFER_PAGES, SIZE);
	struct ibv_mr *older = share(client, data, SIZE, 1), *newer;

	assert_ok(munmap(data, SIZE));
	map_fresh(data, SIZE);
	newer = expose(client->server, data, SIZE);
	assert_filled(data, SIZE, 0);
	assert_shared(client, newer, 2);
	assert_ok(release(row->older_first ? older : newer));
	assert_pattern(data, SIZE, 2);
	if (row->older_first)
		assert_shared(client, newer, 2);
	assert_ok(release(row->older_first ? newer : older));
	assert_private(data, SIZE, 2);
}

static void overlap(struct client *client, size_t offset, size_t size, bool older_first)
{
	uint8_t *data = buffer_alloc(BUFFER_PAGES, SIZE);
	struct ibv_mr *older = share(client, data + 4 * PAGE, 8 * PAGE, 1);
	struct ibv_mr *newer = share(client, data + offset, size, 2);
	struct ibv_mr *last = older_first ? newer : older;

	assert_shared(client, older, 3);
	fill_pattern(data, SIZE, 4);
	assert_ok(release(older_first ? older : newer));
	assert_pattern(data, SIZE, 4);
	assert_shared(client, last, 5);
	fill_pattern(data, SIZE, 6);
	assert_ok(release(last));
	for (size_t at = 0; at < SIZE; at += PAGE)
		assert_false(is_adopted(data + at));
	assert_private(data, SIZE, 6);
}

TEST_EACH(overlapping_regions_see_the_same_bytes, orders)
{
	struct client *client = client_start(NULL);

	overlap(client, 4 * PAGE, 8 * PAGE, row->older_first);
	overlap(client, 6 * PAGE + 1, 3 * PAGE, row->older_first);
	overlap(client, 0, SIZE, row->older_first);
	overlap(client, 100, 6 * PAGE, row->older_first);
	overlap(client, 10 * PAGE, 5 * PAGE + 9, row->older_first);
	overlap(client, 5 * PAGE + 8, 16, row->older_first);
}

/* Above the threshold glibc maps a chunk, and resizes it with an mremap that no preload sees. */
#define MMAP_THRESHOLD (128 * KIB)

static const struct chunk {
	const char *name;
	size_t size;
	bool rounded; /* registered out to whole pages, as UCX does */
} chunks[] = {
	{ "heap", 40 * KIB, false },
	{ "heap_rounded", 40 * KIB, true },
	{ "mapped", 600 * KIB, false },
	{ "mapped_rounded", 600 * KIB, true },
};

static uint8_t *allocate(size_t size, uint32_t seed)
{
	uint8_t *data;

	mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
	data = malloc(size);
	assert_non_null(data);
	fill_pattern(data, size, seed);
	return data;
}

static struct ibv_mr *expose_chunk(struct client *client, uint8_t *data, const struct chunk *chunk)
{
	uintptr_t start = (uintptr_t)data, end = start + chunk->size;

	if (chunk->rounded) {
		start = ALIGN_DOWN(start, PAGE);
		end = ALIGN_UP(end, PAGE);
	}
	return expose(client->server, u64_to_ptr(start), end - start);
}

TEST_EACH(realloc_keeps_the_data_and_spares_the_neighbours, chunks)
{
	struct client *client = client_start(NULL);
	size_t size = row->size;
	uint8_t *before = allocate(size, 1), *data = allocate(size, 2), *after = allocate(size, 3);
	struct ibv_mr *mr = expose_chunk(client, data, row),
		      *next = expose_chunk(client, after, row);

	data = realloc(data, 3 * size);
	assert_non_null(data);
	assert_pattern(data, size, 2);
	fill_pattern(data, 3 * size, 4);
	assert_pattern(after, size, 3);
	assert_ok(release(mr));
	assert_private(data, 3 * size, 4);
	assert_ok(release(next));

	/* What deregistration leaves must grow as well. */
	after = realloc(after, 3 * size);
	assert_non_null(after);
	assert_pattern(after, size, 3);
	fill_pattern(after, 3 * size, 5);
	assert_private(data, 3 * size, 4);
	assert_private(before, size, 1);
	assert_private(after, 3 * size, 5);
	free(before);
	free(data);
	free(after);
}

TEST_EACH(dereg_after_free_spares_the_next_owner, chunks)
{
	uint8_t *data = allocate(row->size, 1);
	struct ibv_mr *mr = expose_chunk(client_start(NULL), data, row);

	free(data);
	malloc_trim(0);
	data = calloc(1, row->size);
	assert_non_null(data);
	assert_filled(data, row->size, 0);
	fill_pattern(data, row->size, 2);
	assert_ok(release(mr));
	assert_private(data, row->size, 2);
	free(data);
}
