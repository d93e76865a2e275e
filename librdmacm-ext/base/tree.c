// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/base/tree.h"

#include <stdbool.h>

#include "util/util.h"

static bool is_less(const struct tree_key *a, const struct tree_key *b)
{
	for (size_t i = 0; i < ARRAY_SIZE(a->word); i++)
		if (a->word[i] != b->word[i])
			return a->word[i] < b->word[i];
	return false;
}

static struct tree_node **link_to(struct tree *tree, const struct tree_node *node)
{
	return node->parent ? &node->parent->child[node->parent->child[1] == node] : &tree->root;
}

static void rotate_up(struct tree *tree, struct tree_node *node)
{
	struct tree_node *parent = node->parent;
	bool side = parent->child[1] == node;
	struct tree_node *inner = node->child[!side];

	*link_to(tree, parent) = node;
	node->parent = parent->parent;
	node->child[!side] = parent;
	parent->parent = node;
	parent->child[side] = inner;
	if (inner)
		inner->parent = parent;
}

/* A linear congruential generator: comparisons look at its high bits, which are the good ones. */
static uint64_t next_priority(struct tree *tree)
{
	tree->seed = tree->seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return tree->seed;
}

void tree_insert(struct tree *tree, struct tree_node *node)
{
	struct tree_node **link = &tree->root;

	*node = (struct tree_node){ .key = node->key, .priority = next_priority(tree) };
	while (*link) {
		bool side = !is_less(&node->key, &(*link)->key);

		node->parent = *link;
		*(side ? &node->previous : &node->next) = *link;
		link = &(*link)->child[side];
	}
	*link = node;
	*(node->previous ? &node->previous->next : &tree->first) = node;
	*(node->next ? &node->next->previous : &tree->last) = node;
	while (node->parent && node->parent->priority < node->priority)
		rotate_up(tree, node);
}

void tree_remove(struct tree *tree, struct tree_node *node)
{
	struct tree_node *child;

	while (node->child[0] && node->child[1])
		rotate_up(tree, node->child[node->child[0]->priority < node->child[1]->priority]);
	child = node->child[!node->child[0]];
	*link_to(tree, node) = child;
	if (child)
		child->parent = node->parent;
	*(node->previous ? &node->previous->next : &tree->first) = node->next;
	*(node->next ? &node->next->previous : &tree->last) = node->previous;
}

struct tree_node *tree_seek(const struct tree *tree, const struct tree_key *key)
{
	struct tree_node *found = NULL;

	/* A counter tends to approach the keys from below. */
	if (!tree->first || !is_less(&tree->first->key, key))
		return tree->first;
	for (struct tree_node *node = tree->root; node;) {
		bool side = is_less(&node->key, key);

		if (!side)
			found = node;
		node = node->child[side];
	}
	return found;
}

struct tree_node *tree_find(const struct tree *tree, uint64_t number)
{
	struct tree_node *node = tree_seek(tree, &(struct tree_key){ { number } });

	return node && node->key.word[0] == number ? node : NULL;
}
