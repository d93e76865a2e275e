// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/fabric/fabric.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/base/config.h"
#include "softhca/base/fd.h"
#include "softhca/base/sparse.h"
#include "softhca/fabric/member-set.h"
#include "softhca/layout/segment.h"

#define JOIN_TIMEOUT (10 * NSEC_PER_SEC)
#define LONGEST_NAP (50 * NSEC_PER_MSEC)

struct fabric *fabric;

static int directory_fd = -1, sockets_fd = -1;
/* Never mapped: a mapping that a child inherited would keep our record locks alive. */
static int locks_fd = -1;
static pid_t joined_by;

static int set_lock(short type, off_t byte)
{
	struct flock range = { .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1 };

	return fcntl(locks_fd, F_OFD_SETLK, &range) ? errno : 0;
}

static bool others_hold_slots(uint32_t first, uint32_t count)
{
	struct flock range = { .l_type = F_WRLCK,
			       .l_whence = SEEK_SET,
			       .l_start = FABRIC_MEMBER_BYTE(first),
			       .l_len = count };

	return fcntl(locks_fd, F_OFD_GETLK, &range) || range.l_type != F_UNLCK;
}

bool member_is_gone(uint32_t id)
{
	uint32_t slot = id % FABRIC_MEMBERS;

	if (id == member_self || member_is_alive(id))
		return false;
	return atomic_load(&fabric->members[slot].id) != id || !others_hold_slots(slot, 1);
}

int fabric_directory(void)
{
	return directory_fd;
}

int fabric_sockets(void)
{
	return sockets_fd;
}

void member_remove_socket(uint32_t id)
{
	unlinkat(sockets_fd, member_socket_name(id).text, 0);
}

/* The kernel marks a member's death. The mark is cleared last, as we too may die on the way. */
static void remove_dead_sockets(void)
{
	for (struct member *member = fabric->members; member < fabric->members + FABRIC_MEMBERS;
	     member++) {
		uint32_t id = atomic_load(&member->id), life = atomic_load(&member->life);

		if (life && !(life & FUTEX_TID_MASK) && id == atomic_load(&member->id)) {
			member_remove_socket(id);
			atomic_compare_exchange_strong(&member->life, &life, 0);
		}
	}
}

static void remove_all_sockets(void)
{
	struct dirent **entries;
	int count = scandirat(sockets_fd, ".", &entries, NULL, NULL);

	for (int i = 0; i < count; i++) {
		unlinkat(sockets_fd, entries[i]->d_name, 0);
		free(entries[i]);
	}
	if (count >= 0)
		free(entries);
}

/* Calls `attempt` until it no longer gives EAGAIN. Many may be waiting, so each waits longer. */
static int persist(int (*attempt)(void))
{
	uint64_t start = monotonic_ns();
	int error;

	while ((error = attempt()) == EAGAIN) {
		uint64_t waited = monotonic_ns() - start;
		struct timespec nap = timespec_of(min_u64(waited / 2, LONGEST_NAP));

		if (waited > JOIN_TIMEOUT)
			return EBUSY;
		nanosleep(&nap, NULL);
	}
	return error;
}

/* Allocates blocks before they are used: a full disk would otherwise be a SIGBUS. */
static int start_afresh(void)
{
	const struct fabric_header header = { .magic = FABRIC_MAGIC, .layout = FABRIC_LAYOUT };
	uint32_t chances[2];
	int error;

	if (TEMP_FAILURE_RETRY(getrandom(chances, sizeof(chances), 0)) < 0 ||
	    ftruncate(locks_fd, 0) || pwrite(locks_fd, &header, sizeof(header), 0) < 0)
		return errno;
	error = posix_fallocate(locks_fd, 0, offsetof(struct fabric, domains));
	if (error)
		return error;
	remove_all_sockets();
	/* No other host can then guess a QP's number, nor is it likely to be a deleted fabric's. */
	atomic_store(&fabric->next_block[NUMBERS_QP], chances[0]);
	store_release(&fabric->identity, chances[1] ?: 1);
	return 0;
}

int fabric_reserve(const void *entry, size_t size)
{
	return posix_fallocate(locks_fd, (const char *)entry - (const char *)fabric, (off_t)size);
}

/* An idle fabric holds nothing of value, so any release may take it over. */
static int check_header(int fd, bool in_use)
{
	struct fabric_header header = {};
	ssize_t size = pread(fd, &header, sizeof(header), 0);

	if (size < 0)
		return errno;
	if (size && memcmp(header.magic, FABRIC_MAGIC, sizeof(header.magic)) != 0) {
		report("%s/" FABRIC_FILE " is not a fabric file", config_get()->fabric);
		return EPROTO;
	}
	if (in_use && header.layout != FABRIC_LAYOUT) {
		report("fabric %s is in use with layout version %u, and this release has version %u; choose another with --fabric",
		       config_get()->fabric, header.layout, FABRIC_LAYOUT);
		return EPROTO;
	}
	return 0;
}

static int map_fabric(void)
{
	int fd = openat(directory_fd, FABRIC_FILE, O_RDWR | O_CLOEXEC | O_NOFOLLOW), error;

	if (fd < 0)
		return errno;
	fabric = sparse_map(fd, 0, sizeof(*fabric));
	error = fabric ? 0 : errno;
	close(fd);
	return error;
}

static bool is_laid_out(void)
{
	return lseek(locks_fd, 0, SEEK_END) >= (off_t)offsetof(struct fabric, domains) &&
	       fabric->header.layout == FABRIC_LAYOUT && load_acquire(&fabric->identity);
}

/* Leaves us sharing the join lock, on a fabric that is in order. Only its first member waits. */
static int try_to_enter(void)
{
	int error = set_lock(F_RDLCK, FABRIC_JOIN_BYTE);

	if (error || others_hold_slots(0, FABRIC_MEMBERS))
		return error ?: check_header(locks_fd, true);
	if (!set_lock(F_WRLCK, FABRIC_JOIN_BYTE)) {
		bool in_use = others_hold_slots(0, FABRIC_MEMBERS);

		error = check_header(locks_fd, in_use) ?: in_use ? 0 : start_afresh();
		return error ?: set_lock(F_RDLCK, FABRIC_JOIN_BYTE);
	}
	/* Others are joining too, and may have done it. */
	if (is_laid_out())
		return check_header(locks_fd, false);
	set_lock(F_UNLCK, FABRIC_JOIN_BYTE);
	return EAGAIN;
}

static bool claim(uint32_t slot)
{
	struct member *member = &fabric->members[slot];
	uint32_t last;

	if (set_lock(F_WRLCK, FABRIC_MEMBER_BYTE(slot)))
		return false;
	last = atomic_load(&member->id);
	if (atomic_load(&member->life))
		member_remove_socket(last);
	atomic_store(&member->life, 0);
	member_self = ((last ?: slot) + FABRIC_MEMBERS) & ~PERMIT_IS_REVOCABLE;
	if (member_self < FABRIC_MEMBERS)
		member_self += FABRIC_MEMBERS;
	member_set_forget_slot(slot);
	atomic_store(&member->id, member_self);
	return true;
}

static int claim_slot(void)
{
	for (int pass = 0; pass < 2; pass++) {
		for (uint32_t slot = 0; slot < FABRIC_MEMBERS; slot++) {
			if (member_is_alive(atomic_load(&fabric->members[slot].id)) ||
			    (atomic_exchange(&fabric->is_being_claimed[slot], true) && !pass))
				continue;
			if (claim(slot))
				return 0;
			fabric->is_being_claimed[slot] = false;
		}
	}
	return EUSERS;
}

/* Returns its entry, or FABRIC_GIDS. */
static uint32_t find_gid(const uint8_t gid[16])
{
	/* Pairs with the store in add_gid(). */
	uint32_t count = atomic_load_explicit(&fabric->gid_count, memory_order_acquire);

	for (uint32_t i = 0; i < min_u64(count, FABRIC_GIDS); i++)
		if (!memcmp(fabric->gids[i].raw, gid, sizeof(struct gid)))
			return i;
	return FABRIC_GIDS;
}

static bool is_ours(const uint8_t gid[16])
{
	for (unsigned int device = 0; device < config_get()->devices; device++)
		if (port_lists(port_get(device), gid))
			return true;
	return false;
}

static bool is_held(uint32_t entry)
{
	return is_ours(fabric->gids[entry].raw) || member_set_any(&fabric->gid_holders[entry]);
}

bool fabric_has_gid(const uint8_t gid[16])
{
	uint32_t entry = find_gid(gid);

	return entry < FABRIC_GIDS && (!config_get()->netdev || is_held(entry));
}

static uint32_t find_room_for_gid(void)
{
	uint32_t entry = 0;

	if (fabric->gid_count < FABRIC_GIDS)
		return fabric->gid_count;
	while (entry < FABRIC_GIDS && is_held(entry))
		entry++;
	return entry;
}

static int add_gid(void *gid)
{
	uint32_t entry = find_gid(gid);

	if (entry == FABRIC_GIDS) {
		entry = find_room_for_gid();
		if (entry == FABRIC_GIDS)
			return EADDRNOTAVAIL;
		permit_copy(fabric->gids[entry].raw, gid, sizeof(struct gid));
		if (entry == fabric->gid_count)
			permit_store(&fabric->gid_count, entry + 1);
	}
	return member_set_join_by_permit(&fabric->gid_holders[entry]) ? 0 : EAGAIN;
}

static int publish_gid(struct gid gid)
{
	uint32_t entry = find_gid(gid.raw);

	if (entry == FABRIC_GIDS)
		return lock_and_change(&fabric->gid_lock, add_gid, gid.raw);
	member_set_join(&fabric->gid_holders[entry]);
	return 0;
}

int fabric_publish_gids(void)
{
	int error = 0;

	for (unsigned int device = 0; device < config_get()->devices; device++) {
		const struct port *port = port_get(device);

		for (unsigned int i = 0; i < port->gid_count && !error; i++)
			if (port_has_gid(port, i))
				error = publish_gid(port->gids[i]);
	}
	return error;
}

static uint64_t *network_of(uint32_t member)
{
	return &fabric->networks[member % FABRIC_MEMBERS];
}

/* Our neighbours have lost it too, though they may be stopped, or not be watching. */
void fabric_withdraw_gid(const uint8_t gid[16])
{
	uint32_t entry = find_gid(gid), slot = 0, member;

	while (entry < FABRIC_GIDS &&
	       (member = member_set_next(&fabric->gid_holders[entry], &slot)))
		if (*network_of(member) == *network_of(member_self))
			member_set_dismiss(&fabric->gid_holders[entry], member);
}

static void note_network(void)
{
	struct stat status;

	*network_of(member_self) = stat("/proc/thread-self/ns/net", &status) ? 0 : status.st_ino;
}

static int enter(void)
{
	int error;

	locks_fd = private_fd(
		openat(directory_fd, FABRIC_FILE, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
	if (locks_fd < 0)
		return errno;
	if ((mkdirat(directory_fd, FABRIC_SOCKETS, S_IRWXU) && errno != EEXIST) ||
	    (sockets_fd = private_fd(openat(directory_fd, FABRIC_SOCKETS,
					    O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW))) < 0 ||
	    fchmod(sockets_fd, S_IRWXU | S_IXGRP | S_IXOTH))
		return errno;
	error = map_fabric() ?: persist(try_to_enter);
	if (error)
		return error;
	remove_dead_sockets();
	error = claim_slot();
	if (!error)
		error = fabric_reserve(&fabric->permits[member_self % FABRIC_MEMBERS],
				       sizeof(struct permits));
	if (error)
		return error;
	permit_issue();
	note_network();
	return fabric_publish_gids();
}

static const char *join_failure(int error)
{
	switch (error) {
	case EBUSY:
		return "a stopped process holds its lock";
	case EUSERS:
		return "it already has 1024 processes";
	case EADDRNOTAVAIL:
		return "its processes already have 1024 addresses";
	default:
		return strerror(error);
	}
}

int fabric_join(void)
{
	int fd = config_open_fabric();
	int error;

	if (fd < 0)
		return -fd;
	directory_fd = private_fd(fd);
	joined_by = getpid();
	error = enter();
	if (!error)
		return 0;
	if (error != EPROTO)
		report("cannot join fabric %s: %s", config_get()->fabric, join_failure(error));
	fabric_leave();
	return error;
}

bool fabric_is_joined(void)
{
	return member_self && joined_by == getpid();
}

void fabric_joined(void)
{
	fabric->is_being_claimed[member_self % FABRIC_MEMBERS] = false;
	set_lock(F_UNLCK, FABRIC_JOIN_BYTE);
}

/* Replaces glibc's robust list, which this thread does not use. */
void fabric_stake_life(void)
{
	static struct robust_list_head head;
	static struct robust_list entry;
	_Atomic uint32_t *life = &fabric->members[member_self % FABRIC_MEMBERS].life;

	entry.next = &head.list;
	head.list.next = &entry;
	head.futex_offset = (long)((uintptr_t)life - (uintptr_t)&entry);
	syscall(SYS_set_robust_list, &head, sizeof(head));
	atomic_store_explicit(life, syscall(SYS_gettid), memory_order_release);
}

void fabric_leave(void)
{
	if (fabric)
		munmap(fabric, sizeof(*fabric));
	if (locks_fd >= 0)
		close(locks_fd);
	if (sockets_fd >= 0)
		close(sockets_fd);
	close(directory_fd);
	fabric = NULL;
	locks_fd = sockets_fd = directory_fd = -1;
	member_self = 0;
}

/*
 * If the file is deleted, its members and those of the next are two fabrics in one directory.
 * A lock on the directory keeps them from having the same numbers.
 */
static bool reserve_in_directory(enum number_space space, uint32_t block)
{
	struct flock range = { .l_type = F_RDLCK,
			       .l_start = space * FABRIC_NUMBER_BLOCKS + block,
			       .l_len = 1 },
		     other = range;

	other.l_type = F_WRLCK;
	return fcntl(sockets_fd, F_OFD_SETLK, &range) || fcntl(sockets_fd, F_OFD_GETLK, &other) ||
	       other.l_type == F_UNLCK;
}

/* Blocks go out in rotation, so that a dead member's numbers rest before they return. */
uint32_t fabric_claim_numbers(enum number_space space, uint32_t own_block)
{
	for (uint32_t tries = 0; tries < 2 * FABRIC_NUMBER_BLOCKS; tries++) {
		uint32_t block =
			atomic_fetch_add(&fabric->next_block[space], 1) % FABRIC_NUMBER_BLOCKS;
		_Atomic uint64_t *entry = &fabric->blocks[space][block];
		uint64_t last = atomic_load(entry);

		/* Block 0 has the management QPs. */
		if (block && !member_is_alive(last >> 32) && reserve_in_directory(space, block) &&
		    atomic_compare_exchange_strong(entry, &last,
						   (uint64_t)member_self << 32 | own_block))
			return block * NUMBERS_PER_BLOCK;
	}
	return 0;
}

uint32_t fabric_find_number(enum number_space space, uint32_t number, uint32_t *index)
{
	uint32_t block = number / NUMBERS_PER_BLOCK;
	uint64_t entry;

	if (block >= FABRIC_NUMBER_BLOCKS)
		return 0;
	/* Relaxed: the entry is one word, and the context it leads to is checked in turn. */
	entry = atomic_load_explicit(&fabric->blocks[space][block], memory_order_relaxed);
	*index = (uint32_t)entry * NUMBERS_PER_BLOCK + number % NUMBERS_PER_BLOCK;
	return entry >> 32;
}

uint32_t fabric_own_index(enum number_space space, uint32_t number)
{
	uint32_t index = NO_INDEX;

	return fabric_find_number(space, number, &index) == member_self ? index : NO_INDEX;
}
