// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A treap: a search tree by start and a heap by a hash, which keeps its depth logarithmic. */
#include "softhca/memory/interval.h"

#include <stdbool.h>

#include "util/util.h"

static uint64_t priority(const struct interval *node)
{
	uint64_t hash = (uintptr_t)node * UINT64_C(0x9e3779b97f4a7c15);

	return (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

static bool follows(const struct interval *a, const struct interval *b)
{
	return a->start != b->start ? a->start > b->start : (uintptr_t)a > (uintptr_t)b;
}

static struct interval *set_child(struct interval *node, bool side, struct interval *child)
{
	node->child[side] = child;
	node->subtree_end = node->end;
	for (int i = 0; i < 2; i++)
		if (node->child[i])
			node->subtree_end = max_u64(node->subtree_end, node->child[i]->subtree_end);
	return node;
}

struct interval *interval_insert(struct interval *root, struct interval *node)
{
	struct interval *child;
	bool side;

	if (!root) {
		node->child[1] = NULL;
		return set_child(node, 0, NULL);
	}
	side = follows(node, root);
	child = interval_insert(root->child[side], node);
	if (priority(child) <= priority(root))
		return set_child(root, side, child);
	return set_child(child, !side, set_child(root, side, child->child[!side]));
}

static struct interval *join(struct interval *left, struct interval *right)
{
	if (!left || !right)
		return left ?: right;
	if (priority(left) > priority(right))
		return set_child(left, 1, join(left->child[1], right));
	return set_child(right, 0, join(left, right->child[0]));
}

struct interval *interval_remove(struct interval *root, struct interval *node)
{
	bool side = follows(node, root);

	if (root == node)
		return join(node->child[0], node->child[1]);
	return set_child(root, side, interval_remove(root->child[side], node));
}

struct interval *interval_next(struct interval *root, uint64_t start, uint64_t end,
			       const struct interval *after)
{
	for (; root && root->subtree_end > start; root = root->child[1]) {
		struct interval *found;

		if (after && !follows(root, after))
			continue;
		found = interval_next(root->child[0], start, end, after);
		if (found || root->start >= end)
			return found;
		if (root->end > start)
			return root;
	}
	return NULL;
}
