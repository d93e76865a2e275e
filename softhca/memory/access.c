// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/memory/access.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "softhca/base/hooks.h"
#include "softhca/base/sparse.h"
#include "softhca/memory/guarded.h"

/* The share of the process's descriptors that peers' adoption files may take. */
#define DESCRIPTOR_SHARE 8

/* A copy of this many bytes takes the kernel as long as its call does. */
#define CALL_BYTES 8192

static atomic_uint kept_files;

int access_open(struct peer *peer, int memory_fd)
{
	bool maps = memory_fd >= 0 && self.map.tables->way == MEMORY_AUTO;

	peer->kernel_refuses = !peer->pid;
	if (maps && kept_files < (unsigned int)getdtablesize() / DESCRIPTOR_SHARE) {
		peer->memory_fd = memory_fd;
		kept_files++;
	} else if (memory_fd >= 0) {
		close(memory_fd);
	}
	peer->chunks = maps ? calloc(PEER_CHUNKS, sizeof(*peer->chunks)) : NULL;
	return maps && !peer->chunks ? ENOMEM : 0;
}

void access_close(struct peer *peer)
{
	for (size_t i = 0; peer->chunks && i < PEER_CHUNKS; i++)
		if (peer->chunks[i].tag)
			munmap(peer->chunks[i].base, MAP_CHUNK_SIZE);
	free(peer->chunks);
	peer_files_unmap(peer, true);
	if (peer->memory_fd >= 0) {
		close(peer->memory_fd);
		kept_files--;
	}
}

static void map_into(struct map_chunk *chunk, uint64_t index, int fd)
{
	void *base = sparse_map(fd, index << MAP_CHUNK_SHIFT, MAP_CHUNK_SIZE);

	if (!base)
		return;
	chunk->base = base;
	atomic_store_explicit(&chunk->tag, index + 1, memory_order_release);
}

static char *find_chunk(struct peer *peer, uint64_t index, int fd)
{
	for (size_t probe = 0; probe < PEER_CHUNKS; probe++) {
		struct map_chunk *chunk = &peer->chunks[(index + probe) % PEER_CHUNKS];
		uint64_t tag = atomic_load_explicit(&chunk->tag, memory_order_acquire);

		if (!tag && fd >= 0) {
			pthread_mutex_lock(&peer->mutex);
			if (!chunk->tag)
				map_into(chunk, index, fd);
			tag = chunk->tag;
			pthread_mutex_unlock(&peer->mutex);
		}
		if (!tag)
			break;
		if (tag == index + 1)
			return chunk->base;
	}
	return NULL;
}

char *access_map_chunk(struct peer *peer, uint64_t index)
{
	char *base = find_chunk(peer, index, peer->memory_fd);

	if (!base && peer->memory_fd < 0 && !atomic_exchange(&peer->wants_chunk, true))
		peer_notify(peer, MESSAGE_WANT_MEMORY, 0, index);
	return base;
}

void access_take_chunk(struct peer *peer, uint64_t index, int fd)
{
	if (peer->chunks && find_chunk(peer, index, fd))
		peer->wants_chunk = false;
	if (fd >= 0)
		close(fd);
}

static uint64_t tail_length(uint64_t address, uint64_t length)
{
	return min_u64((address + length) % sizeof(uint64_t) ? 1 : sizeof(uint64_t), length);
}

/* The kernel takes the remote vector in order, so a tail of its own lands last. */
static ssize_t kernel_copy(pid_t pid, uint64_t address, void *data, uint64_t length,
			   enum copy_direction direction)
{
	uint64_t tail = tail_length(address, length);
	struct iovec local = { data, length };
	struct iovec parts[2] = { { u64_to_ptr(address), length } }, *remote;
	size_t count = 1;
	ssize_t done;

	if (direction == TO_PEER_IN_ORDER && length > tail) {
		parts[0].iov_len -= tail;
		parts[count++] = (struct iovec){ u64_to_ptr(address + length - tail), tail };
	}
	remote = permit_begin_call(parts, count);
	if (!remote) {
		errno = EINVAL;
		return -1;
	}
	/* The bare call, which ThreadSanitizer does not take for an access by this thread. */
	done = syscall(direction == FROM_PEER ? SYS_process_vm_readv : SYS_process_vm_writev, pid,
		       &local, 1UL, remote, count, 0UL);
	permit_end_call(remote);
	return done;
}

static enum resp_status copy_guarded(char *theirs, char *data, uint64_t length,
				     enum copy_direction direction)
{
	uint64_t tail = direction == TO_PEER_IN_ORDER ? tail_length((uintptr_t)theirs, length) : 0;
	uint64_t body = length - tail;
	bool copied = direction == FROM_PEER ?
			      guarded_copy(data, theirs, length) :
			      guarded_copy(theirs, data, body) &&
				      guarded_copy(theirs + body, data + body, tail);

	return copied ? RESP_DONE : RESP_ACCESS_ERROR;
}

/* `process` is the peer; or ourselves, for an address where its memory is mapped here. */
static enum resp_status copy_across(struct peer *process, uint64_t address, void *data,
				    uint64_t length, enum copy_direction direction)
{
	int saved_errno = errno;
	ssize_t done = kernel_copy(process->pid, address, data, length, direction);
	enum resp_status answer = (uint64_t)done == length ? RESP_DONE : RESP_ACCESS_ERROR;

	if (done < 0 && errno == EINVAL) {
		answer = RESP_BUSY;
	} else if (done < 0 && errno != EFAULT) {
		process->kernel_refuses = errno != ENOMEM;
		answer = RESP_OWNER;
	}
	errno = saved_errno;
	return answer;
}

static enum resp_status access_by_kernel(struct peer *peer, uint64_t address, void *data,
					 uint64_t length, enum copy_direction direction)
{
	const struct segment *segment = peer->map.tables;

	if (peer != &self && peer->kernel_refuses)
		return RESP_OWNER;
	/* We hold the responder lock, so move_step() waits for us unless we see its range. */
	if (address < atomic_load(&segment->moving_end) &&
	    address + length > atomic_load(&segment->moving_start))
		return RESP_BUSY;
	return peer == &self ? copy_guarded(u64_to_ptr(address), data, length, direction) :
			       copy_across(peer, address, data, length, direction);
}

/* How far from `address` the same way holds. */
static uint64_t part_length(const struct peer *peer, const struct region *region, uint64_t address)
{
	uint64_t end = load_acquire(&region->mapped_end);

	if (!peer->chunks || address >= end)
		return UINT64_MAX;
	if (address < region->mapped_start)
		return region->mapped_start - address;
	return min_u64(end, ALIGN_UP(address + 1, MAP_CHUNK_SIZE)) - address;
}

/* Threads may lose each other's counts, which only puts the invitation off. */
static void count_kernel_copy(struct peer *peer, uint64_t length)
{
	int32_t left =
		load_relaxed(&peer->copies_before_invitation) - (int32_t)(1 + length / CALL_BYTES);

	store_relaxed(&peer->copies_before_invitation, left);
	if (left <= 0)
		device_handlers.invite(peer, length);
}

enum resp_status access_in_parts(struct peer *peer, const struct region *region, uint64_t address,
				 void *data, uint64_t length, enum copy_direction direction,
				 bool guarded)
{
	enum resp_status answer = RESP_DONE;

	if (peer != &self && !guarded) {
		if (access_is_for_owner(peer, region, address, length, false))
			return RESP_OWNER;
		if (access_is_private(peer, region, address, length))
			count_kernel_copy(peer, length);
	}
	for (uint64_t done = 0, part; done < length && answer == RESP_DONE; done += part) {
		enum copy_direction way = direction;
		void *mapped;

		part = min_u64(length - done, part_length(peer, region, address + done));
		if (direction == TO_PEER_IN_ORDER && done + part < length)
			way = TO_PEER;
		mapped = access_pointer(peer, region, address + done, part);
		if (mapped && guarded && peer == &self)
			answer = copy_guarded(mapped, (char *)data + done, part, way);
		else if (mapped && guarded)
			answer = copy_across(&self, (uintptr_t)mapped, (char *)data + done, part,
					     way);
		else if (mapped)
			answer = copy_mapped(peer, mapped, (char *)data + done, part, way) ?
					 RESP_DONE :
					 RESP_BUSY;
		else
			answer = access_by_kernel(peer, address + done, (char *)data + done, part,
						  way);
	}
	return answer;
}
