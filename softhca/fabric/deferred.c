// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/fabric/deferred.h"

#include "softhca/base/hooks.h"
#include "softhca/base/object.h"
#include "softhca/base/timer.h"

#define FIRST_RETRY (200 * NSEC_PER_USEC)
#define SLOWEST_RETRY (250 * NSEC_PER_MSEC)

static const enum object_kind object_kinds[DEFERRED_KINDS] = {
	[DEFERRED_QP] = OBJECT_QP, [DEFERRED_SYNC] = OBJECT_SYNC, [DEFERRED_SRQ] = OBJECT_SRQ,
	[DEFERRED_CQ] = OBJECT_CQ, [DEFERRED_EQ] = OBJECT_EQ,
};

static void serve_on_time(struct timer *timer);

static struct timer visit = { .expired = serve_on_time };
static uint64_t retry_delay = FIRST_RETRY;
/* Set while the agent serves, when asking again means "later", not "now". */
static __thread bool serving __attribute__((tls_model("initial-exec")));

static void mark(struct segment *segment, enum deferred_kind kind, uint32_t word, uint64_t bits)
{
	atomic_fetch_or(&segment->deferred[kind][word % DEFERRED_WORDS], bits);
	atomic_store(&segment->has_deferred, true);
}

void deferred_add(struct peer *peer, enum deferred_kind kind, uint32_t index)
{
	mark(peer->map.tables, kind, index / 64, UINT64_C(1) << index % 64);
	if (peer != &self)
		peer_poke(peer);
	else if (!serving)
		timer_start(&visit, 0);
}

void deferred_add_later(enum deferred_kind kind, uint32_t index)
{
	mark(self.map.tables, kind, index / 64, UINT64_C(1) << index % 64);
	if (!serving)
		timer_start(&visit, monotonic_ns() + NSEC_PER_MSEC);
}

void deferred_add_all(void)
{
	atomic_store(&self.map.tables->is_alerted, false);
	for (int kind = 0; kind < DEFERRED_KINDS; kind++)
		for (uint32_t index = 0; index < object_bound(object_kinds[kind]); index += 64)
			mark(self.map.tables, kind, index / 64, UINT64_MAX);
	timer_start(&visit, 0);
}

static void serve_kind(enum deferred_kind kind)
{
	for (uint32_t first = 0; first < object_bound(object_kinds[kind]); first += 64) {
		_Atomic uint64_t *word = &self.map.tables->deferred[kind][first / 64];

		for (uint64_t bits = atomic_load(word) ? atomic_exchange(word, 0) : 0; bits;
		     bits &= bits - 1) {
			uint32_t index = first + __builtin_ctzll(bits);
			struct object *object = object_at(object_kinds[kind], index);

			if (object && !device_handlers.serve[kind](object))
				deferred_add(&self, kind, index);
		}
	}
}

void deferred_serve(void)
{
	_Atomic bool *wanted = &self.map.tables->has_deferred;

	if (atomic_load(&self.map.tables->is_alerted))
		deferred_add_all();
	if (!atomic_load(wanted))
		return;
	atomic_store(wanted, false);
	serving = true;
	for (int kind = 0; kind < DEFERRED_KINDS; kind++)
		serve_kind(kind);
	serving = false;
	if (atomic_load(wanted)) {
		timer_start(&visit, monotonic_ns() + retry_delay);
		retry_delay = min_u64(2 * retry_delay, SLOWEST_RETRY);
	} else {
		retry_delay = FIRST_RETRY;
	}
}

static void serve_on_time(struct timer *timer)
{
	(void)timer;
	deferred_serve();
}
