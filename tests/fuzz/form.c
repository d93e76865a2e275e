// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/fuzz/form.h"

#include <endian.h>
#include <infiniband/ib.h>
#include <netinet/in.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>
#include <string.h>
#include <sys/mman.h>

#define PAGE 4096
/* Its last two pages are read-only and inaccessible. */
#define ARENA_SIZE (34 * PAGE)
#define POOL_SIZE 8

static struct {
	uint32_t values[POOL_SIZE], count;
} pools[POOL_COUNT];

static char *arena;
static int own_file;

void forms_start(void)
{
	arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(arena != MAP_FAILED);
	require(!mprotect(arena + ARENA_SIZE - 2 * PAGE, PAGE, PROT_READ));
	require(!mprotect(arena + ARENA_SIZE - PAGE, PAGE, PROT_NONE));
	own_file = memfd_create("xrc-domain", MFD_CLOEXEC);
	require(own_file >= 0);
}

void forms_reset(void)
{
	memset(pools, 0, sizeof(pools));
	require(!madvise(arena, ARENA_SIZE, MADV_DONTNEED));
}

void pool_add(enum pool pool, uint32_t value)
{
	pools[pool].values[pools[pool].count++ % POOL_SIZE] = value;
}

static uint32_t from_pool(enum pool pool, uint32_t age)
{
	uint32_t count = pools[pool].count;

	return count ? pools[pool].values[(count - 1 - age % count) % POOL_SIZE] : UINT32_MAX;
}

static void put(char *request, const struct field *field, uint64_t value)
{
	memcpy(request + field->offset,
	       (char *)&value + (BYTE_ORDER == BIG_ENDIAN ? sizeof(value) - field->size : 0),
	       field->size);
}

/* Most fields of an unusual command are still usual, or none would pass. */
static bool varies(bool unusual)
{
	return unusual && take_chance(3);
}

static uint32_t take_value(const struct field *field, bool unusual)
{
	uint32_t value = field->usual;

	if (field->role == HANDLE || field->role == BIG_ENDIAN_HANDLE)
		value = from_pool(field->bound, varies(unusual) ? take_byte() : field->usual);
	else if (field->bound && varies(unusual))
		value = take_below(field->bound);
	return field->role == BIG_ENDIAN_NUMBER || field->role == BIG_ENDIAN_HANDLE ?
		       htobe32(value) :
		       value;
}

static uint64_t take_pointer(uint32_t usual, bool unusual)
{
	uint32_t offset = varies(unusual) ? take_below(ARENA_SIZE) : usual;

	if (varies(unusual))
		offset = ALIGN_DOWN(offset, PAGE);
	return varies(unusual) && take_chance(2) ? 0 : (uintptr_t)arena + offset;
}

/* A range ends within the arena, unless it wraps round or starts in the unmapped first page. */
static void fill_range(char *at, bool unusual)
{
	uint64_t start = take_pointer(0, unusual), length = 16 * PAGE, iova = start;
	uint64_t room = start ? (uintptr_t)arena + ARENA_SIZE - start : PAGE;

	length = min_u64(varies(unusual) ? take_below(ARENA_SIZE) : length, room);
	if (start && unusual && take_chance(16))
		length = UINT64_MAX - take_byte();
	if (varies(unusual))
		damage(&iova, sizeof(iova));
	memcpy(at, (uint64_t[]){ start, length, iova }, 3 * sizeof(uint64_t));
}

static void fill_sges(char *at, bool unusual)
{
	static struct ib_uverbs_sge sges[4];
	uint32_t count = varies(unusual) ? take_below(ARRAY_SIZE(sges) + 1) : 1;
	uint64_t address = unusual && take_chance(16) ? 0 : (uintptr_t)(sges + 4 - count);

	for (size_t i = ARRAY_SIZE(sges) - count; i < ARRAY_SIZE(sges); i++) {
		sges[i] = (struct ib_uverbs_sge){ take_pointer(0, unusual), PAGE,
						  from_pool(KEYS, unusual ? take_byte() : 0) };
		if (varies(unusual))
			damage(&sges[i].length, sizeof(sges[i].length) + sizeof(sges[i].lkey));
	}
	memcpy(at, &address, sizeof(address));
	memcpy(at + sizeof(address), &count, sizeof(count));
}

/* Loopback, no address at all, or a group that is local to one interface. */
static struct in6_addr take_host(bool is_group, bool unusual)
{
	static const struct in6_addr hosts[] = {
		{ .s6_addr = { [10] = 0xff, 0xff, 127, 0, 0, 1 } },
		{ .s6_addr = { 0xff, 0x01, [15] = 1 } },
		{ .s6_addr = { 0xff, 0x01, [15] = 2 } },
		{ .s6_addr = { [10] = 0xff, 0xff, 127, 0, 0, 2 } },
		{ .s6_addr = { [10] = 0xff, 0xff } },
		IN6ADDR_LOOPBACK_INIT,
		IN6ADDR_ANY_INIT,
	};

	return varies(unusual) ? take_from(hosts) : hosts[is_group];
}

static void fill_sockaddr(char *at, const struct field *field, bool unusual)
{
	static const sa_family_t families[] = { AF_INET6, AF_INET, AF_IB, AF_UNSPEC, AF_UNIX };
	sa_family_t family = varies(unusual) ? take_from(families) : AF_INET6;
	struct in6_addr host = take_host(field->role == GROUP_SOCKADDR, unusual);
	uint16_t port = varies(unusual) ? take_below(4) * field->usual : field->usual;
	union {
		struct sockaddr_in ipv4;
		struct sockaddr_in6 ipv6;
		struct sockaddr_ib ib;
	} address = { .ib = { .sib_family = family } };

	if (family == AF_INET) {
		address.ipv4.sin_port = htobe16(port);
		address.ipv4.sin_addr.s_addr =
			IN6_IS_ADDR_V4MAPPED(&host) ? host.s6_addr32[3] : INADDR_ANY;
	} else if (family == AF_IB) {
		address.ib.sib_sid = htobe64((uint64_t)RDMA_PS_TCP << 16 | port);
		address.ib.sib_sid_mask = UINT64_MAX;
		if (varies(unusual))
			damage(&address.ib.sib_sid, 2 * sizeof(address.ib.sib_sid));
		memcpy(&address.ib.sib_addr, &host, sizeof(host));
	} else {
		address.ipv6.sin6_port = htobe16(port);
		address.ipv6.sin6_addr = host;
		address.ipv6.sin6_scope_id = varies(unusual);
	}
	memcpy(at, &address, min_u64(field->size, sizeof(address)));
}

static void fill_option(struct rdma_ucm_set_option *request, bool unusual)
{
	static struct ib_path_rec_data paths[2];
	struct in6_addr host = take_host(false, unusual);

	memset(paths, 0, sizeof(paths));
	paths[0].flags = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL;
	if (varies(unusual))
		damage(paths, sizeof(paths));
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		memcpy(&paths[i].path_rec[2], &host, sizeof(host));
	request->optlen %= sizeof(paths) + 1;
	request->optval = unusual && take_chance(16) ? 0 : (uintptr_t)paths;
}

static void fill_safely(char *request, const struct field *field, void *response, bool unusual)
{
	char *at = request + field->offset;
	struct in6_addr host;

	switch (field->role) {
	case RESPONSE:
		return put(request, field, unusual && take_chance(32) ? 0 : (uintptr_t)response);
	case POINTER:
		return put(request, field, take_pointer(field->usual, unusual));
	case BIG_ENDIAN_POINTER:
		return put(request, field, htobe64(take_pointer(field->usual, unusual)));
	case RANGE:
		return fill_range(at, unusual);
	case SGES:
		return fill_sges(at, unusual);
	case OPTION:
		return fill_option((void *)request, unusual);
	case GID:
		host = take_host(field->usual, unusual);
		memcpy(at, &host, sizeof(host));
		return;
	case OWN_FILE:
		return put(request, field, varies(unusual) ? own_file : -1 - varies(unusual));
	default:
		return fill_sockaddr(at, field, unusual);
	}
}

void form_fill(const struct form *form, void *request, void *response)
{
	const struct field *end = form->fields + ARRAY_SIZE(form->fields), *field;
	bool unusual = take_chance(3);

	for (field = form->fields; field < end; field++)
		if (field->role != END && field->role < RESPONSE)
			put(request, field, take_value(field, unusual));
	if (varies(unusual))
		damage(request, form->request_size);
	for (field = form->fields; field < end; field++)
		if (field->role >= RESPONSE)
			fill_safely(request, field, response, unusual);
}
