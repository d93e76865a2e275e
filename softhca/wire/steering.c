// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/wire/steering.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "softhca/base/agent.h"
#include "softhca/base/config.h"
#include "softhca/base/fd.h"
#include "softhca/base/hooks.h"
#include "softhca/base/timer.h"
#include "softhca/fabric/fabric.h"
#include "softhca/roce/packet.h"
#include "softhca/wire/socket.h"

/* Of QP numbers with one owner. The filter must fit the smallest net.core.optmem_max. */
#define MAX_RANGES 400
/* No socket has this index, so the kernel picks one by the sender's address. */
#define ANY_PLACE UINT32_MAX
/* A process is marked dead a little before its socket closes. */
#define CLOSING_TIMEOUT NSEC_PER_SEC
#define RECHECK_DELAY NSEC_PER_MSEC

#define for_each_neighbour(entry)                                    \
	for (struct steering_entry * (entry) = fabric->steering;     \
	     (entry) < fabric->steering + FABRIC_MEMBERS; (entry)++) \
		if (is_here(entry))

static struct steering_entry here;
static struct watch departures = { .fd = -1 };
static struct timer recheck;

static struct steering_entry *entry_of(uint32_t member)
{
	return &fabric->steering[member % FABRIC_MEMBERS];
}

static bool shares_our_port(const struct steering_entry *entry)
{
	return entry->interface == here.interface && entry->namespace == here.namespace;
}

static bool is_here(const struct steering_entry *entry)
{
	return load_relaxed(&entry->member) && shares_our_port(entry);
}

bool steering_is_neighbour(uint32_t member)
{
	const struct steering_entry *entry = entry_of(member);

	return load_acquire(&entry->member) == member && is_here(entry) && member_is_alive(member);
}

uint32_t steering_place(uint32_t member)
{
	return entry_of(member)->sock_index;
}

static uint32_t count_neighbours(void)
{
	uint32_t count = 0;

	for_each_neighbour(entry)
		count++;
	return count;
}

/* The kernel fills the gap with the last socket. */
static void remove_entry(struct steering_entry *gone)
{
	uint32_t last = count_neighbours() - 1;

	permit_store(&gone->member, 0);
	for_each_neighbour(entry)
		if (entry->sock_index == last)
			permit_store(&entry->sock_index, gone->sock_index);
}

/* Whatever a death in the middle of a change has left, the indices become 0, 1, 2... again. */
static void renumber(void)
{
	uint32_t count = count_neighbours(), vacant = 0;
	const struct steering_entry *holders[FABRIC_MEMBERS] = {};

	for_each_neighbour(entry)
		if (entry->sock_index < count)
			holders[entry->sock_index] = entry;
	for_each_neighbour(entry) {
		if (entry->sock_index < count && holders[entry->sock_index] == entry)
			continue;
		while (vacant < count && holders[vacant])
			vacant++;
		permit_store(&entry->sock_index, vacant);
		vacant++;
	}
}

/* The kernel puts a new socket last. */
static bool give_place(struct steering_entry *entry, uint32_t joiner)
{
	return permit_store(&entry->sock_index, count_neighbours(), &entry->member, joiner,
			    &entry->joiner, 0);
}

/* One that was stopped as it bound its socket could not take its index, but may have one. */
static void place_stopped_joiners(void)
{
	for (struct steering_entry *entry = fabric->steering;
	     entry < fabric->steering + FABRIC_MEMBERS; entry++) {
		uint32_t joiner = load_acquire(&entry->joiner);

		if (joiner && !entry->member && shares_our_port(entry) && member_is_alive(joiner) &&
		    socket_is_bound(entry->socket_inode))
			give_place(entry, joiner);
	}
}

/* Returns false while a dead member's socket is still open. */
static bool reap(void)
{
	bool settled = true;

	place_stopped_joiners();
	for_each_neighbour(entry) {
		if (member_is_gone(entry->member))
			remove_entry(entry);
		else
			settled &= member_is_alive(entry->member);
	}
	renumber();
	return settled;
}

/* Blocks rise, so a range needs only its upper end. Returns the first block that is left out. */
static uint32_t add_ranges(struct sock_filter *program, unsigned int *length, unsigned int room)
{
	uint32_t previous = 0;

	for (uint32_t block = 1, index; block < FABRIC_NUMBER_BLOCKS; block++) {
		uint32_t member = fabric_find_number(NUMBERS_QP, block * NUMBERS_PER_BLOCK, &index);

		if (!member || !steering_is_neighbour(member))
			continue;
		if (member == previous)
			*length -= 2;
		else if (*length + 2 > room)
			return block;
		program[(*length)++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGT, block, 1, 0);
		program[(*length)++] =
			(struct sock_filter)BPF_STMT(BPF_RET, entry_of(member)->sock_index);
		previous = member;
	}
	return FABRIC_NUMBER_BLOCKS;
}

static void add_management(struct sock_filter *program, unsigned int *length)
{
	device_handlers.add_mad_filter(program, length);
	/* Anyone can pass on the rest, and a retry may miss a stopped member. */
	program[(*length)++] =
		(struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_RANDOM);
	program[(*length)++] = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_MOD, count_neighbours());
	program[(*length)++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_A, 0);
}

static void write_filter(void)
{
	static const struct sock_filter start[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, BTH_QPN_WORD),
		BPF_STMT(BPF_ALU | BPF_AND, QPN_MASK),
		BPF_STMT(BPF_ALU | BPF_DIV, NUMBERS_PER_BLOCK),
		BPF_JUMP(BPF_JMP | BPF_JGT, 0, 0, 0),
	};
	static struct sock_filter program[ARRAY_SIZE(start) + 2 * (size_t)MAX_RANGES + 1];
	unsigned int length = 0;
	uint32_t steered;

	for (; length < ARRAY_SIZE(start); length++)
		program[length] = start[length];
	add_management(program, &length);
	program[ARRAY_SIZE(start) - 1].jt = length - ARRAY_SIZE(start);
	steered = add_ranges(program, &length, ARRAY_SIZE(program) - 1);
	program[length++] = (struct sock_filter)BPF_STMT(BPF_RET, ANY_PLACE);
	if (permit_is_valid())
		socket_steer(program, length);
	for_each_neighbour(entry) {
		permit_store(&entry->steered_blocks, steered);
		__atomic_fetch_add(&entry->epoch, 1, __ATOMIC_SEQ_CST);
	}
}

/* With a stopped holder that has no permit we go on relaying, which is only slower. */
static bool lock_steering(void)
{
	if (lock_acquire_by_permit(&fabric->steering_lock, DATA_TIMEOUT))
		return true;
	timer_start(&recheck, monotonic_ns() + 20 * RECHECK_DELAY);
	return false;
}

/* If the lock was taken from us, our filter may have replaced a newer one. */
static void steer_and_unlock(void)
{
	bool settled = reap();

	write_filter();
	if (!lock_release_by_permit(&fabric->steering_lock) || !settled)
		timer_start(&recheck, monotonic_ns() + RECHECK_DELAY);
}

void steering_update(void)
{
	if (here.member && lock_steering())
		steer_and_unlock();
}

uint32_t steering_epoch(void)
{
	return __atomic_load_n(&entry_of(member_self)->epoch, __ATOMIC_SEQ_CST);
}

static bool has_dead_neighbour(void)
{
	for_each_neighbour(entry)
		if (!member_is_alive(load_relaxed(&entry->member)))
			return true;
	return false;
}

/* Ours must be the index that it was thought to have. Each such swap puts one right for good. */
void steering_correct(uint32_t epoch, uint32_t member, uint32_t qpn)
{
	struct steering_entry *ours = entry_of(member_self), *theirs = entry_of(member);

	if (epoch != steering_epoch() || qpn / NUMBERS_PER_BLOCK >= ours->steered_blocks ||
	    !lock_steering())
		return;
	if (epoch == steering_epoch() && !has_dead_neighbour()) {
		uint32_t theirs_before = theirs->sock_index;

		permit_store(&theirs->sock_index, ours->sock_index, &ours->sock_index,
			     theirs_before);
	}
	steer_and_unlock();
}

static void look_again(struct timer *timer)
{
	steering_update();
}

static void note_departure(struct watch *watch)
{
	char events[sizeof(struct inotify_event) + NAME_MAX + 1];

	if (read(watch->fd, events, sizeof(events)) > 0 && has_dead_neighbour())
		steering_update();
}

/*
 * However a member ends, it closes the fabric's file. A user has only so many watchers, and
 * one is not essential: without it, the first packet that goes astray tells of the death.
 */
static void watch_departures(void)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" FABRIC_FILE, config_get()->fabric);
	departures = (struct watch){ private_fd(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)),
				     note_departure };
	if (departures.fd >= 0 && inotify_add_watch(departures.fd, path, IN_CLOSE_WRITE) >= 0)
		agent_watch(&departures);
}

static bool has_living_neighbour(void)
{
	for_each_neighbour(entry)
		if (member_is_alive(entry->member))
			return true;
	return false;
}

/* Only a living neighbour proves that the group is ours and not another fabric's. */
static int try_to_take_place(bool may_wait)
{
	struct steering_entry *ours = entry_of(member_self);
	bool alone;
	int error;

	if (!reap() && may_wait)
		return EAGAIN;
	alone = !has_living_neighbour();
	error = socket_open(here.interface, &here.socket_inode);
	if (!error) {
		*ours = here;
		store_release(&ours->joiner, member_self);
		error = socket_bind(alone);
	}
	if (!error && (alone || has_living_neighbour()))
		return 0;
	store_relaxed(&ours->joiner, 0);
	socket_close();
	return !error || (error == EADDRINUSE && may_wait) ? EAGAIN : error;
}

/* Leaves the lock held if it succeeds. */
static int take_place(void)
{
	uint64_t start = monotonic_ns();
	bool follows_another = false;

	for (uint64_t waited = 0;; waited = monotonic_ns() - start) {
		enum lock_result result =
			lock_acquire_by_permit(&fabric->steering_lock, COMMAND_TIMEOUT);
		int error;

		if (result == LOCK_BUSY)
			return EBUSY;
		follows_another |= result == LOCK_TAKEN_OVER || has_dead_neighbour();
		error = try_to_take_place(follows_another && waited < CLOSING_TIMEOUT);
		if (!error)
			return 0;
		if (lock_release_by_permit(&fabric->steering_lock) && error != EAGAIN)
			return error;
		follows_another = true;
		lock_pause(waited + NSEC_PER_MSEC);
	}
}

int steering_open(unsigned int interface)
{
	struct steering_entry *ours = entry_of(member_self);
	struct stat namespace;
	int error;

	if (stat("/proc/thread-self/ns/net", &namespace))
		return errno;
	here = (struct steering_entry){ .namespace = namespace.st_ino, .interface = interface };
	recheck = (struct timer){ .expired = look_again };
	error = take_place();
	if (error)
		return error;
	while (load_relaxed(&ours->member) != member_self && !give_place(ours, member_self) &&
	       lock_acquire_by_permit(&fabric->steering_lock, COMMAND_TIMEOUT))
		;
	here.member = member_self;
	watch_departures();
	steer_and_unlock();
	return 0;
}

void steering_close(void)
{
	socket_close();
	if (departures.fd >= 0)
		close(departures.fd);
	departures.fd = -1;
	here.member = 0;
}
