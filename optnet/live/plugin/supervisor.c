/* Keep the optnet process running, without ever making a sweep wait past its deadline.
 *
 * The process sends an empty message when it has started, and whenever it wants a sweep. One that
 * misses a deadline may work on: when it is done, it gets a sweep in which to answer again.
 */

#include "optnet.h"

#include <unistd.h>

#define LOOK_MICROSECONDS 20000
#define FIRST_PAUSE 0.5		/* seconds; it doubles with each failure in a row */
#define LONGEST_PAUSE 120
#define MOST_IDLE_SECONDS 10	/* for a process that owes a message, and uses no CPU */
#define MOST_BUSY_SECONDS 600	/* for one that does, as when it compiles */
#define DRAIN_SECONDS 1

/* Put off the next try after a failure, for longer each time, and ask for a sweep after it. */
static void pause_for_a_while(struct supervisor *self)
{
	self->paused_until = now() + self->pause;
	self->pause = self->pause ? 2 * self->pause : FIRST_PAUSE;
	self->pause = self->pause < LONGEST_PAUSE ? self->pause : LONGEST_PAUSE;
	self->wants_sweep = self->has_swept;
}

/* End the process because of a fault. It is started again after a pause. */
static void stop(struct supervisor *self, const char *why)
{
	process_stop(&self->process);
	self->state = STOPPED;
	self->why_stopped = why;
	pause_for_a_while(self);
}

/* Enter the state STARTING or LATE, and start the clocks that tell whether the process hangs. */
static void start_waiting(struct supervisor *self, int state)
{
	self->state = state;
	self->busy_since = self->last_progress = now();
}

/* Return whether the process has been idle, or busy, for too long while it owes a message. */
static bool is_hung(struct supervisor *self)
{
	double cpu_seconds = process_cpu_seconds(&self->process);

	if (cpu_seconds > self->cpu_seconds + 0.1 || cpu_seconds < self->cpu_seconds) {
		self->cpu_seconds = cpu_seconds;
		self->last_progress = now();
	}
	return now() > self->last_progress + MOST_IDLE_SECONDS || now() > self->busy_since + MOST_BUSY_SECONDS;
}

/* Read a message that no sweep is waiting for. It means that the process has started, has a late
 * answer, or wants a sweep.
 */
static void take_a_message(struct supervisor *self)
{
	struct bytes message;
	const char *fault = process_receive(&self->process, &message, now() + DRAIN_SECONDS);

	free(message.data);
	if (fault) {
		SAY(self->osm, OSM_LOG_ERROR, "%s, and is started again\n", fault);
		return stop(self, fault);
	}
	if (self->state != STARTING)
		self->wants_sweep = true;
	if (self->state != LATE || message.size)
		self->state = READY;
}

/* Start the process if none runs and the pause is over. */
static void start_if_due(struct supervisor *self)
{
	const char *fault;

	if (self->state != STOPPED || now() < self->paused_until)
		return;
	if ((fault = process_start(&self->process, self->program)))
		stop(self, fault);
	else
		start_waiting(self, STARTING);
}

/* Do one round of supervision: start, hear or stop the process, and start a sweep if one is wanted.
 */
static void look_after(struct supervisor *self)
{
	osm_subn_t *subnet = &self->osm->subn;

	start_if_due(self);
	if (self->state != STOPPED && process_has_spoken(&self->process, 0)) {
		take_a_message(self);
	} else if ((self->state == STARTING || self->state == LATE) && is_hung(self)) {
		SAY(self->osm, OSM_LOG_ERROR, "its process hangs, and is started again\n");
		stop(self, "its process hung");
	}
	if (self->state != READY || !self->wants_sweep || now() < self->paused_until)
		return;
	self->wants_sweep = false;
	if (subnet->sm_state == IB_SMINFO_STATE_MASTER) {
		self->asked_for_sweep = true;
		subnet->force_heavy_sweep = TRUE;
		osm_sm_signal(&self->osm->sm, OSM_SIGNAL_SWEEP);
	}
}

/* The supervisor's thread runs this until OpenSM ends. */
static void *supervise(void *context)
{
	struct supervisor *self = context;

	for (bool goes_on = true; goes_on; usleep(LOOK_MICROSECONDS)) {
		pthread_mutex_lock(&self->lock);
		if ((goes_on = !self->is_ending && !osm_exit_flag))
			look_after(self);
		pthread_mutex_unlock(&self->lock);
	}
	return NULL;
}

/* Start the supervisor's thread, which starts the process. Return whether that worked. */
bool supervisor_start(struct supervisor *self)
{
	return !pthread_mutex_init(&self->lock, NULL) && !pthread_create(&self->thread, NULL, supervise, self);
}

/* End the supervisor's thread and the process. */
void supervisor_end(struct supervisor *self)
{
	pthread_mutex_lock(&self->lock);
	self->is_ending = true;
	pthread_mutex_unlock(&self->lock);
	pthread_join(self->thread, NULL);
	process_stop(&self->process);
}

/* Wait until the process can take a request. Return NULL, or why it cannot by the deadline. */
static const char *await_readiness(struct supervisor *self, double deadline)
{
	while (self->state != STOPPED && now() < deadline && process_has_spoken(&self->process, 0))
		take_a_message(self);
	start_if_due(self);
	if (self->state == STARTING && process_has_spoken(&self->process, deadline))
		take_a_message(self);
	if (self->state == READY)
		return NULL;
	if (self->state == STOPPED)
		return self->why_stopped;
	return self->state == LATE ? "it has not finished an earlier sweep" : "it is still starting";
}

/* Wait for a message that is not empty. If none comes by the deadline, the process counts as LATE.
 */
static const char *await_answer(struct supervisor *self, struct bytes *answer, double deadline)
{
	const char *fault = NULL;

	while (!fault && !answer->size) {
		if (now() > deadline || !process_has_spoken(&self->process, deadline)) {
			start_waiting(self, LATE);
			return "it did not answer in time";
		}
		fault = process_receive(&self->process, answer, deadline);
	}
	return fault;
}

/* Send the process a sweep's request, and wait for its answer until the header's deadline. */
const char *supervisor_ask(struct supervisor *self, struct request_header *header,
			   struct bytes fabric, struct bytes running, struct bytes *answer)
{
	struct bytes start = { (char *)header, sizeof(*header) };
	struct process *process = &self->process;
	const char *fault;

	pthread_mutex_lock(&self->lock);
	header->is_own = self->asked_for_sweep;
	self->asked_for_sweep = false;
	self->has_swept = true;
	if (!(fault = await_readiness(self, header->deadline))) {
		self->wants_sweep = false;
		fault = process_send(process, start, header->deadline)
		    ? : process_send(process, fabric, header->deadline)
		    ? : process_send(process, running, header->deadline)
		    ? : await_answer(self, answer, header->deadline);
		if (fault && self->state != LATE)
			stop(self, fault);
	}
	if (fault)
		self->wants_sweep = true;
	pthread_mutex_unlock(&self->lock);
	return fault;
}

/* Take note of the verdict on an answer. After a fault there is a pause and another try, with a new
 * process if `restarts` is set.
 */
void supervisor_judge(struct supervisor *self, const char *fault, bool restarts)
{
	pthread_mutex_lock(&self->lock);
	if (!fault)
		self->pause = self->paused_until = 0;
	else if (restarts)
		stop(self, fault);
	else
		pause_for_a_while(self);
	pthread_mutex_unlock(&self->lock);
}
