// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/buffer.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/support/own.h"

const struct named_buffer_kind buffer_kinds[BUFFER_KINDS] = {
	{ "pages", BUFFER_PAGES },
	{ "malloc", BUFFER_MALLOC },
	{ "stack", BUFFER_STACK },
	{ "file", BUFFER_FILE },
};

struct mapping {
	void *start;
	size_t size;
};

static uint8_t *stack_room;
static size_t stack_used;

void buffer_lend_stack(uint8_t *room)
{
	stack_room = room;
}

static int unmap(void *object)
{
	const struct mapping *mapping = object;

	return munmap(mapping->start, mapping->size) ? errno : 0;
}

static uint8_t *map(size_t size, int flags, int fd)
{
	struct mapping *mapping = own_zeroed(sizeof(*mapping));

	mapping->size = size;
	mapping->start = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);
	assert_ptr_not_equal(mapping->start, MAP_FAILED);
	return own_with(mapping, unmap)->start;
}

static int close_file(void *file)
{
	return fclose(file) ? errno : 0;
}

static uint8_t *map_file(size_t size)
{
	int fd = fileno(own_with(tmpfile(), close_file));

	assert_ok(ftruncate(fd, (off_t)size));
	return map(size, MAP_SHARED, fd);
}

static int return_to_stack(void *buffer)
{
	stack_used = (uint8_t *)buffer - stack_room;
	return 0;
}

static uint8_t *take_from_stack(size_t size)
{
	uint8_t *buffer = stack_room + stack_used;

	assert_true(size <= STACK_BUFFER_ROOM - stack_used);
	stack_used += ALIGN_UP(size, sizeof(uint64_t));
	memset(buffer, 0, size);
	return own_with(buffer, return_to_stack);
}

uint8_t *buffer_alloc(enum buffer_kind kind, size_t size)
{
	switch (kind) {
	case BUFFER_MALLOC:
		/* malloc aligns to 16 bytes. */
		return (uint8_t *)own_zeroed(size + sizeof(uint64_t)) + sizeof(uint64_t);
	case BUFFER_STACK:
		return take_from_stack(size);
	case BUFFER_FILE:
		return map_file(size);
	default:
		return map(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	}
}

/* Seven bits of a multiplicative hash, so never BLANK. */
static uint8_t pattern_byte(size_t index, uint32_t seed)
{
	uint64_t mixed = (index + 1 + ((uint64_t)seed << 32)) * UINT64_C(0x9e3779b97f4a7c15);

	return (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93) >> 57;
}

void fill_pattern(void *data, size_t size, uint32_t seed)
{
	uint8_t *bytes = data;

	for (size_t i = 0; i < size; i++)
		bytes[i] = pattern_byte(i, seed);
}

static void check_byte(struct site site, const uint8_t *bytes, size_t index, uint8_t expected)
{
	if (bytes[index] != expected)
		fail_at(site, "byte %zu is %#x, not %#x", index, bytes[index], expected);
}

void assert_pattern_at(struct site site, const void *data, size_t size, uint32_t seed)
{
	for (size_t i = 0; i < size; i++)
		check_byte(site, data, i, pattern_byte(i, seed));
}

void assert_filled_at(struct site site, const void *data, size_t size, uint8_t byte)
{
	for (size_t i = 0; i < size; i++)
		check_byte(site, data, i, byte);
}

void *bare_syscall_function(void)
{
	return dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), "syscall");
}
