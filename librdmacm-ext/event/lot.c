// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/event/lot.h"

enum {
	KEY_MASK,
	KEY_COMPARISON,
	KEY_OPERAND,
	KEY_TICKET
};

static struct tree_key key_of(const struct condition *condition, uint64_t ticket)
{
	return (struct tree_key){ { condition->mask, condition->how & HOW_COMPARISON,
				    condition->operand, ticket } };
}

static bool fails_on_death(const struct waiter *waiter)
{
	return waiter->condition.how & RDMA_SYNC_FAIL_ON_DEATH;
}

void lot_add(struct lot *lot, struct waiter *waiter)
{
	/* The lock makes us the only writer. An updater that misses the ticket overlaps us. */
	waiter->ticket = atomic_load_explicit(&lot->tickets, memory_order_relaxed) + 1;
	atomic_store_explicit(&lot->tickets, waiter->ticket, memory_order_release);
	waiter->node.key = key_of(&waiter->condition, waiter->ticket);
	lot->fail_on_death += fails_on_death(waiter);
	waiter->queued = true;
	tree_insert(&lot->index, &waiter->node);
	TAILQ_INSERT_TAIL(&lot->fifo, waiter, fifo_entry);
	/* Sequentially consistent, as is the load in update_counter(). */
	atomic_fetch_add(&lot->count, 1);
}

void lot_remove(struct lot *lot, struct waiter *waiter)
{
	if (waiter->unwatch)
		waiter->unwatch(waiter);
	waiter->unwatch = NULL;
	lot->fail_on_death -= fails_on_death(waiter);
	waiter->queued = false;
	tree_remove(&lot->index, &waiter->node);
	TAILQ_REMOVE(&lot->fifo, waiter, fifo_entry);
	/* An updater that sees this late only takes the lock for nothing. */
	atomic_store_explicit(&lot->count, lot->count - 1, memory_order_release);
}

struct waiter *lot_find(struct lot *lot, const struct condition *condition, uint64_t ticket)
{
	struct tree_key key = key_of(condition, ticket);
	struct tree_node *node = tree_seek(&lot->index, &key);

	if (!node || node->key.word[KEY_TICKET] != ticket)
		return NULL;
	return container_of(node, struct waiter, node);
}

void lot_unpark(struct lot *lot, struct waiter *waiter, int status, uint64_t value)
{
	lot_remove(lot, waiter);
	waiter_finish(waiter, status, value);
}

static bool is_in_group(const struct tree_node *node, const struct tree_key *group)
{
	return node && node->key.word[KEY_MASK] == group->word[KEY_MASK] &&
	       node->key.word[KEY_COMPARISON] == group->word[KEY_COMPARISON];
}

static struct tree_node *seek(struct lot *lot, const struct tree_key *group, uint64_t operand)
{
	return tree_seek(&lot->index,
			 &(struct tree_key){
				 { group->word[KEY_MASK], group->word[KEY_COMPARISON], operand } });
}

/*
 * In a large lot an unparking is a chain of cache misses. A counter tends to meet the keys in
 * order, so we fetch what the next one will touch, and the waiter after that.
 */
static void prefetch_from(const struct tree_node *node)
{
	const struct waiter *waiter = container_of(node, struct waiter, node);
	const struct waiter *later = TAILQ_NEXT(waiter, fifo_entry);

	prefetch_for_write(waiter->fifo_entry.tqe_prev);
	if (later)
		prefetch_for_write(&later->fifo_entry);
	if (node->parent)
		prefetch_for_write(node->parent->child);
	if (node->child[1])
		prefetch_for_write(&node->child[1]->parent);
	for (size_t offset = 0; node->next && offset < WAITER_PREFETCH_BYTES; offset += CACHE_LINE)
		prefetch_for_write((const char *)node->next + offset);
}

/* A group is the waiters with one mask and comparison. Unparks from `node` while they are met. */
static void unpark_run(struct lot *lot, struct tree_node *node, const struct tree_key *group,
		       uint64_t value, uint64_t ticket)
{
	while (is_in_group(node, group)) {
		struct waiter *waiter = container_of(node, struct waiter, node);

		if (!condition_is_met(&waiter->condition, value))
			return;
		node = node->next;
		if (node)
			prefetch_from(node);
		if (waiter->ticket <= ticket)
			lot_unpark(lot, waiter, 0, value);
	}
}

void lot_unpark_met(struct lot *lot, uint64_t value, uint64_t ticket)
{
	for (struct tree_node *node = lot->index.first; node;) {
		struct tree_key group = node->key;
		uint64_t masked = value & group.word[KEY_MASK];
		bool is_last = is_in_group(lot->index.last, &group);

		if (group.word[KEY_COMPARISON] == RDMA_SYNC_EQ)
			node = seek(lot, &group, masked);
		unpark_run(lot, node, &group, value, ticket);
		if (group.word[KEY_COMPARISON] == RDMA_SYNC_NE && masked != UINT64_MAX)
			unpark_run(lot, seek(lot, &group, masked + 1), &group, value, ticket);
		group.word[KEY_COMPARISON]++;
		node = is_last ? NULL : seek(lot, &group, 0);
	}
}

void lot_fail(struct lot *lot, uint32_t flags, int status)
{
	for (struct waiter *waiter = TAILQ_FIRST(&lot->fifo), *next; waiter; waiter = next) {
		next = TAILQ_NEXT(waiter, fifo_entry);
		if ((waiter->condition.how & flags) == flags)
			lot_unpark(lot, waiter, status, 0);
	}
}
