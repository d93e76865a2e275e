// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The calls that give a thread a real-time priority, at which it could starve the agent. */
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "softhca/base/agent.h"
#include "softhca/base/interpose.h"

/* Other policies have a priority of 0. */
static int follow(int result, bool is_ours, const struct sched_param *parameters)
{
	if (!result && is_ours && parameters->sched_priority)
		agent_outrank(parameters->sched_priority);
	return result;
}

INTERPOSE(int, sched_setscheduler, pid_t id, int policy, const struct sched_param *parameters)
{
	return follow(NEXT(sched_setscheduler)(id, policy, parameters), !id || id == getpid(),
		      parameters);
}

INTERPOSE(int, sched_setparam, pid_t id, const struct sched_param *parameters)
{
	return follow(NEXT(sched_setparam)(id, parameters), !id || id == getpid(), parameters);
}

INTERPOSE(int, pthread_setschedparam, pthread_t thread, int policy,
	  const struct sched_param *parameters)
{
	return follow(NEXT(pthread_setschedparam)(thread, policy, parameters), true, parameters);
}

INTERPOSE(int, pthread_attr_setschedparam, pthread_attr_t *attributes,
	  const struct sched_param *parameters)
{
	return follow(NEXT(pthread_attr_setschedparam)(attributes, parameters), true, parameters);
}
