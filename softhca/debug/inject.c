/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/debug/inject.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "softhca/base/config.h"
#include "softhca/debug/outage.h"
#include "softhca/verbs/qp.h"

#define NEVER UINT64_MAX

struct active_rule {
	struct fault_rule rule;
	uint64_t occasions;
	uint64_t due; /* of an outage */
};

static void serve_outages(struct timer *timer);

/* Nothing is locked inside it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
	bool started;
	_Atomic bool active;
	uint64_t seed;
	unsigned int count;
	struct active_rule rules[FAULT_MAX_RULES];
} faults;
static struct timer outage_timer = { .expired = serve_outages };

static bool is_outage(const struct fault_rule *rule)
{
	return rule->kind >= RULE_PORT_DOWN && rule->kind <= RULE_ADDRESS;
}

static bool concerns(const struct fault_rule *rule, unsigned int device)
{
	return rule->device == FAULT_ANY_DEVICE || rule->device == device;
}

static uint64_t mix(uint64_t value)
{
	for (int round = 0; round < 3; round++)
		value = (value ^ value >> 31) * UINT64_C(0x9e3779b97f4a7c15) + 1;
	return value;
}

static bool picks(struct active_rule *active)
{
	const struct fault_rule *rule = &active->rule;
	uint64_t occasion = ++active->occasions;

	if (rule->nth)
		return occasion == rule->nth;
	if (rule->every)
		return occasion % rule->every == 0;
	return !rule->chance ||
	       mix(mix(faults.seed + (active - faults.rules) * UINT32_MAX) + occasion) >> 32 <
		       rule->chance - 1;
}

static bool pick(enum rule_kind kind, unsigned int device, const char *verb,
		 struct fault_rule *picked)
{
	bool found = false;

	if (!faults.active)
		return false;
	pthread_mutex_lock(&mutex);
	for (struct active_rule *active = faults.rules; active < faults.rules + faults.count;
	     active++) {
		if (active->rule.kind != kind || !concerns(&active->rule, device) ||
		    (verb && strcmp(verb, fault_verbs[active->rule.verb]) != 0))
			continue;
		if (picks(active) && !found) {
			*picked = active->rule;
			found = true;
		}
	}
	pthread_mutex_unlock(&mutex);
	return found;
}

bool inject_pick(enum rule_kind kind, unsigned int device, struct fault_rule *picked)
{
	return pick(kind, device, NULL, picked);
}

int inject_verb(const char *name, unsigned int device)
{
	struct fault_rule picked;

	return pick(RULE_VERB, device, name, &picked) ? (int)picked.error : 0;
}

bool inject_count_request(unsigned int device)
{
	bool begins = false;

	pthread_mutex_lock(&mutex);
	for (struct active_rule *active = faults.rules; active < faults.rules + faults.count;
	     active++) {
		if (is_outage(&active->rule) && active->rule.nth &&
		    concerns(&active->rule, device) && picks(active)) {
			active->due = 0;
			begins = true;
		}
	}
	pthread_mutex_unlock(&mutex);
	if (begins)
		timer_start(&outage_timer, 0);
	return begins;
}

bool inject_has_outage_due(void)
{
	bool due = false;

	pthread_mutex_lock(&mutex);
	for (unsigned int i = 0; i < faults.count; i++)
		due |= !faults.rules[i].due;
	pthread_mutex_unlock(&mutex);
	return due;
}

/* One that lasts for a time becomes its own ending. */
static bool take_due_outage(uint64_t now, struct fault_rule *rule, uint64_t *next_due)
{
	struct active_rule *first = NULL;
	bool is_due;

	pthread_mutex_lock(&mutex);
	for (struct active_rule *active = faults.rules; active < faults.rules + faults.count;
	     active++)
		if (!first || active->due < first->due)
			first = active;
	*next_due = first ? first->due : NEVER;
	is_due = first && first->due <= now;
	if (is_due) {
		*rule = first->rule;
		first->due = rule->duration ? now + rule->duration : NEVER;
		first->rule =
			(struct fault_rule){ .kind = rule->duration ? rule->kind + 1 : RULE_CLEAR,
					     .device = rule->device };
	}
	pthread_mutex_unlock(&mutex);
	return is_due;
}

static_assert(RULE_PORT_UP == RULE_PORT_DOWN + 1 && RULE_REPLUG == RULE_UNPLUG + 1,
	      "endings follow");

static void serve_outages(struct timer *timer)
{
	struct fault_rule rule;
	uint64_t next_due;

	while (take_due_outage(monotonic_ns(), &rule, &next_due))
		for (unsigned int device = 0; device < config_get()->devices; device++)
			if (concerns(&rule, device))
				outage_apply(&rule, device);
	if (next_due != NEVER)
		timer_start(timer, next_due);
}

bool inject_is_active(void)
{
	return faults.active;
}

static void set_active(bool active)
{
	faults.active = active;
	for (uint32_t index = 0; index < object_bound(OBJECT_QP); index++) {
		struct qp *qp = object_at(OBJECT_QP, index);

		if (qp)
			requester_update_intercept(&qp->requester);
	}
}

static bool is_sound(const struct fault_rule *rule)
{
	for (unsigned int verb = 0; verb <= rule->verb; verb++)
		if (!fault_verbs[verb])
			return false;
	return rule->kind < RULE_KINDS && rule->error && (rule->amount || rule->kind == RULE_SEED);
}

/* The slot of an outage that is over is used again. */
static int store(const struct fault_rule *rule)
{
	struct active_rule *slot = faults.rules;

	while (slot < faults.rules + faults.count && slot->rule.kind != RULE_CLEAR)
		slot++;
	if (slot == faults.rules + FAULT_MAX_RULES)
		return ENOSPC;
	faults.count += slot == faults.rules + faults.count;
	*slot = (struct active_rule){ .rule = *rule,
				      .due = is_outage(rule) && !rule->nth ?
						     monotonic_ns() + rule->at :
						     NEVER };
	return 0;
}

int inject_add(const struct fault_rule *rule)
{
	int error = 0;

	if (!is_sound(rule))
		return EINVAL;
	if (rule->device != FAULT_ANY_DEVICE && rule->device >= config_get()->devices)
		return ENODEV;
	if (rule->kind == RULE_ADDRESS && rule->gid_index > port_get(0)->gid_count)
		return ERANGE;
	pthread_mutex_lock(&mutex);
	if (rule->kind == RULE_SEED)
		faults.seed = rule->amount;
	else if (rule->kind == RULE_CLEAR)
		faults.count = 0;
	else
		error = store(rule);
	pthread_mutex_unlock(&mutex);
	for (unsigned int device = 0; rule->kind == RULE_CLEAR && device < config_get()->devices;
	     device++) {
		outage_apply(&(struct fault_rule){ .kind = RULE_REPLUG }, device);
		outage_apply(&(struct fault_rule){ .kind = RULE_PORT_UP }, device);
	}
	if (faults.active != (faults.count > 0))
		set_active(faults.count);
	if (faults.started)
		serve_outages(&outage_timer);
	return error;
}

void inject_start(void)
{
	struct fault_spec spec = {};

	if (!faults.started && config_get()->fault &&
	    !fault_spec_parse(config_get()->fault, &spec)) {
		report("ARBEL_FAULT is ignored: %s", spec.error);
		spec.count = 0;
	}
	for (unsigned int i = 0; i < spec.count; i++) {
		int error = inject_add(&spec.rules[i]);

		if (error)
			report("fault %u of --fault is ignored: %s", i + 1,
			       error == ERANGE ? "its index would leave a gap in the GID table" :
						 strerror(error));
	}
	faults.started = true;
}

void inject_resume(void)
{
	if (faults.active)
		serve_outages(&outage_timer);
}

void inject_stop(bool forked)
{
	outage_timer = (struct timer){ .expired = serve_outages };
	if (!forked)
		return;
	pthread_mutex_init(&mutex, NULL);
	memset(&faults, 0, sizeof(faults));
}
