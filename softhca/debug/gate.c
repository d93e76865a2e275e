/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/debug/gate.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "softhca/base/check.h"
#include "softhca/debug/explain.h"
#include "softhca/debug/inject.h"
#include "softhca/debug/straggler.h"
#include "softhca/debug/withhold.h"
#include "softhca/memory/vma.h"
#include "softhca/transport/retry.h"
#include "softhca/transport/wqe.h"

#define CHECK_DELAY NSEC_PER_MSEC
#define DEFAULT_LATENESS NSEC_PER_MSEC
#define DEFAULT_RNR_TIMER 12

struct gate_entry {
	uint64_t posted_at;
	uint64_t due;
	uint64_t digest; /* of its buffers; 0 if they are not watched */
};

static struct gate_entry *entry_of(const struct requester *requester, uint16_t counter)
{
	return &requester->gate.entries[counter & (requester->queue.depth - 1)];
}

static bool is_mapped(const struct sge *sge, bool writable)
{
	uint64_t start = (uintptr_t)sge->data;

	return !sge->key ||
	       vma_check_range(start, start + sge->length, writable ? PROT_WRITE : PROT_READ) !=
		       EFAULT ||
	       region_of_key(self.map.tables, sge->key)->flags & REGION_ON_DEMAND;
}

static uint64_t digest_of(const struct send_wqe *wqe)
{
	uint64_t digest = 1;

	for (const struct sge *sge = wqe->sges; sge < wqe->sges + wqe->count; sge++) {
		if (!sge->key || sge->guarded || !is_mapped(sge, false))
			continue;
		withhold_release_range((uintptr_t)sge->data, sge->length);
		for (uint32_t at = 0; at < sge->length; at += sizeof(uint64_t)) {
			uint64_t word = 0;

			memcpy(&word, sge->data + at, min_u64(sge->length - at, sizeof(word)));
			digest = (digest ^ digest >> 29 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
		}
	}
	return digest ?: 1;
}

/* A read before it may rightly fill its buffer, so such a send is not watched. */
static uint64_t watch_buffers(struct requester *requester, uint16_t counter)
{
	struct gate *gate = &requester->gate;
	uint16_t oldest = requester->completed;
	struct send_wqe wqe;
	uint8_t syndrome;

	syndrome = wqe_read_at(requester, counter, &wqe);
	if (syndrome || operation_of(wqe.request.opcode)->flags & OP_LOCAL)
		return 0;
	if (!(operation_of(wqe.request.opcode)->flags & OP_OUTBOUND))
		gate->after_fetch = counter + 1;
	if ((uint16_t)(gate->after_fetch - oldest - 1) <= (uint16_t)(counter - oldest))
		return 0;
	gate->after_fetch = oldest;
	return digest_of(&wqe);
}

void gate_note_posts(struct requester *requester)
{
	struct gate *gate = &requester->gate;
	uint16_t waiting = requester_posted(requester) - requester->completed;
	uint64_t now = monotonic_ns();

	if (!gate->entries && waiting)
		gate->entries = calloc(requester->queue.depth, sizeof(*gate->entries));
	if (!gate->entries || waiting > requester->queue.depth)
		return;
	if ((uint16_t)(gate->noted - requester->completed) > waiting)
		gate->noted = requester->completed;
	for (; (uint16_t)(gate->noted - requester->completed) < waiting; gate->noted++) {
		*entry_of(requester, gate->noted) = (struct gate_entry){
			now, now, withholding ? watch_buffers(requester, gate->noted) : 0
		};
		gate->polled = false;
	}
}

/* The link is the process's: all its QPs share the rate. */
static uint64_t take_turn_on_link(uint64_t ready, uint32_t length, uint64_t rate)
{
	static _Atomic uint64_t free_at;
	uint64_t seen = atomic_load(&free_at), end;

	do
		end = max_u64(seen, ready) +
		      (uint64_t)((double)length * NSEC_PER_SEC / (double)rate);
	while (!atomic_compare_exchange_weak(&free_at, &seen, end));
	return end;
}

static void judge(struct requester *requester, const struct send_wqe *wqe, struct gate_entry *entry)
{
	const struct request *request = &wqe->request;
	struct gate *gate = &requester->gate;
	unsigned int device = requester->device;
	struct fault_rule rule;

	gate->judged = true;
	gate->refusals = 0;
	gate->awaits_outage = inject_count_request(device);
	gate->syndrome = inject_pick(RULE_REQUEST, device, &rule) ? rule.error : 0;
	if (inject_pick(RULE_DELAY, device, &rule))
		entry->due += rule.duration;
	if (inject_pick(RULE_BANDWIDTH, device, &rule))
		entry->due = take_turn_on_link(entry->due, request->length, rule.amount);
	if (request->transport == TRANSPORT_RC &&
	    operation_of(request->opcode)->flags & (OP_SEND | OP_IMMEDIATE) &&
	    inject_pick(RULE_RNR, device, &rule))
		gate->refusals = rule.amount;
}

static bool must_wait(struct requester *requester, const struct gate_entry *entry)
{
	uint64_t now = monotonic_ns();

	/* The agent brings it about, and keeps the device lock until it has. */
	if (requester->gate.awaits_outage &&
	    (!device_is_locked_by_us() || inject_has_outage_due())) {
		retry_at(requester, now);
		return true;
	}
	if (now < entry->due) {
		retry_at(requester, entry->due);
		return true;
	}
	if (withholding && !requester->gate.polled && now < entry->posted_at + CHECK_DELAY) {
		retry_at(requester, entry->posted_at + CHECK_DELAY);
		return true;
	}
	return false;
}

/* True while the request is held up. It is offered for real once the last delay has run. */
static bool feign_rnr(struct requester *requester)
{
	struct gate *gate = &requester->gate;
	const struct qp_context *target = requester->to.qp;

	if (monotonic_ns() >= requester->retry.rnr_until) {
		if (!gate->refusals)
			return false;
		gate->refusals--;
	}
	gate->syndrome = retry_later(requester, ANSWER_RNR + (target && !requester->is_xrc ?
								      target->rnr_timer % 32 :
								      DEFAULT_RNR_TIMER));
	return !gate->syndrome;
}

static void check_buffers(struct requester *requester, const struct send_wqe *wqe,
			  const struct gate_entry *entry)
{
	bool is_fetch = !(operation_of(wqe->request.opcode)->flags & OP_OUTBOUND);
	char subject[SUBJECT_SIZE];

	for (const struct sge *sge = wqe->sges; sge < wqe->sges + wqe->count; sge++) {
		withhold_release_range((uintptr_t)sge->data, sge->length);
		if (is_mapped(sge, is_fetch))
			continue;
		check_misuse(
			"%s: the buffer at %p of region %#x has been unmapped, freed or protected",
			explain_subject(requester, subject), (void *)sge->data, sge->key);
		requester->gate.syndrome = ARBEL_SYNDROME_LOCAL_PROTECTION;
		return;
	}
	if (entry->digest && entry->digest != digest_of(wqe))
		check_misuse("%s: the buffer at %p was changed between the post and the completion",
			     explain_subject(requester, subject), (void *)wqe->sges[0].data);
}

enum gate_verdict gate_pass(struct requester *requester)
{
	struct gate *gate = &requester->gate;
	struct gate_entry *entry;
	struct send_wqe wqe;

	gate_note_posts(requester);
	/* A WQE that is at fault by itself is left to fail in the usual way. */
	if (gate->passed || requester->begun || !gate->entries || wqe_read(requester, &wqe))
		return GATE_OPEN;
	if (operation_of(wqe.request.opcode)->flags & OP_LOCAL)
		wqe.count = 0;
	entry = entry_of(requester, requester->completed);
	if (!gate->judged)
		judge(requester, &wqe, entry);
	if (must_wait(requester, entry) || (!gate->syndrome && feign_rnr(requester)))
		return GATE_WAIT;
	gate->injected = gate->syndrome;
	if (withholding && !gate->syndrome)
		check_buffers(requester, &wqe, entry);
	gate->passed = true;
	/* One poll earns one completion, lest the next buffer be changed unseen. */
	if (wqe.signaled)
		gate->polled = false;
	return gate->syndrome ? GATE_FAIL : GATE_OPEN;
}

bool gate_takes_datagram(struct requester *requester, const struct request *request,
			 const void *data)
{
	struct fault_rule rule;
	bool is_dropped = inject_strikes(RULE_DROP, requester->device);

	if (inject_pick(RULE_REORDER, requester->device, &rule) && !is_dropped)
		return straggler_hold(request, data, requester->devices,
				      rule.duration ?: DEFAULT_LATENESS);
	return is_dropped;
}
