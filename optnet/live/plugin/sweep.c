/* Choose the tables of a sweep: the engine's, else the last ones that still hold, else up-and-down. */

#include "optnet.h"

#include <limits.h>
#include <sys/stat.h>

#define USUAL_HOSTS 2000
#define SECONDS_PER_ENTRY 2e-6	/* with more hosts, on top of TIMEOUT_SECONDS */

/* Count the LIDs in use, below `lids`, for which two tables of one switch differ. */
static unsigned long count_differences(const uint8_t *some, const uint8_t *others, const struct net *net, size_t lids)
{
	unsigned long count = 0;

	for (size_t lid = 1; lid < lids && lid < net->lid_count; lid++)
		count += net->lids[lid].home != NONE && some[lid] != others[lid];
	return count;
}

/* Count the answer's entries that the switches have not confirmed. */
static unsigned long count_unloaded(const struct answer *answer, const struct net *net)
{
	unsigned long count = 0;

	for (unsigned at = 0; answer->switches && at < net->switch_count; at++) {
		const osm_switch_t *sw = net->switches[at].sw;
		size_t lids = answer->header->lids;
		int index = answer_switch(answer, sw->p_node);

		if (index != NONE && sw->lft)
			count += count_differences(answer->ports + index * lids, sw->lft, net,
						   lids < sw->lft_size ? lids : sw->lft_size);
	}
	return count;
}

/* Count the entries that an answer changes. OpenSM never reads a switch's table, so after a start
 * or a takeover they are counted against the `stored` answer.
 */
static unsigned long count_changes(const struct answer *answer, const struct answer *stored, const struct net *net)
{
	unsigned long count = 0;

	if (!answer->switches || !stored->switches)
		return count_unloaded(answer, net);
	for (unsigned at = 0; at < net->switch_count; at++) {
		size_t lids = answer->header->lids, old_lids = stored->header->lids;
		int index = answer_switch(stored, net->switches[at].sw->p_node);

		if (index == NONE || old_lids < net->lid_count)
			return count_unloaded(answer, net);
		count += count_differences(answer->ports + at * lids, stored->ports + index * old_lids, net, lids);
	}
	return count;
}

/* Write the fabric into `text` as a dump, for the engine to read. */
static const char *describe(const struct net *net, struct bytes *text)
{
	FILE *file = open_memstream(&text->data, &text->size);

	if (file)
		write_fabric(file, net);
	return file && !fclose(file) ? NULL : "there is no memory to describe the fabric";
}

/* Ask the engine for this sweep's tables, and check its answer. */
static const char *ask(struct plugin *self, const struct net *net, struct answer *answer, double started)
{
	double entries = net->host_count > USUAL_HOSTS ? (double)net->switch_count * net->lid_count : 0;
	struct request_header header = {
		.cabling = net_cabling(net),
		.deadline = started + TIMEOUT_SECONDS + SECONDS_PER_ENTRY * entries,
		.manager_lid = cl_ntoh16(net->subnet->sm_base_lid),
		.is_loaded = !count_unloaded(&self->in_force, net),
#ifdef ENABLE_OSM_PERF_MGR
		.has_perfmgr = net->subnet->opt.perfmgr,
#endif
	};
	struct bytes text = { 0 }, unknown = self->is_engines ? (struct bytes) { 0 } : self->in_force.bytes;
	const char *fault = describe(net, &text)
	    ? : supervisor_ask(&self->supervisor, &header, text, unknown, &answer->bytes);

	free(text.data);
	if (fault)
		return fault;
	fault = answer_parse(answer) ? : answer_check(answer, net);
	supervisor_judge(&self->supervisor, fault, !answer->header || fault != answer->header->message);
	return fault;
}

/* Read the last answer from the folder, where the engine stores each for a manager that starts or
 * takes over. `answer` stays empty if there is none.
 */
static void read_stored(const char *folder, struct answer *answer)
{
	char path[PATH_MAX];
	struct stat facts;
	FILE *file;

	snprintf(path, sizeof(path), "%s/state/answer.bin", folder);
	if (!(file = fopen(path, "rbe")))
		return;
	if (!fstat(fileno(file), &facts) && (answer->bytes.data = malloc(facts.st_size + 1)))
		answer->bytes.size = fread(answer->bytes.data, 1, facts.st_size, file);
	fclose(file);
	if (answer_parse(answer))
		answer_free(answer);
}

/* Put tables in force without the engine: the last ones if they still hold, and else up-and-down.
 * Return the name of what has routed, for the status.
 */
static const char *fall_back(struct plugin *self, const struct net *net)
{
	if (!self->in_force.switches)
		read_stored(self->folder, &self->in_force);
	if (self->in_force.switches && !self->in_force.header->is_pruned && !answer_check(&self->in_force, net))
		return self->in_force.header->message[0] ? "last tables" : "updown";
	answer_free(&self->in_force);
	if (!route_updown(&self->in_force, net))
		return "updown";
	answer_free(&self->in_force);
	return "nobody";
}

/* Copy the answer's entries into the tables that OpenSM uploads next. */
static void apply(const struct answer *answer, const struct net *net)
{
	size_t lids = answer->header->lids;

	for (unsigned at = 0; at < net->switch_count; at++) {
		osm_switch_t *sw = net->switches[at].sw;

		for (size_t lid = 1; lid < net->lid_count && lid < sw->lft_size; lid++)
			if (net->lids[lid].home != NONE)
				sw->new_lft[lid] = answer->ports[at * lids + lid];
	}
}

/* Put the engine's answer in force, or a fallback if it fails, and log what has changed. */
static void choose_tables(struct plugin *self, const struct net *net, double started)
{
	struct answer answer = { 0 }, stored = { 0 };
	struct status *status = &self->status;
	const char *fault;

	if (self->osm->subn.first_time_master_sweep)
		read_stored(self->folder, &stored);
	fault = ask(self, net, &answer, started);
	snprintf(self->reason, sizeof(self->reason), "%s", fault ? : answer.header->message);
	self->is_engines = !fault;
	if (fault) {
		answer_free(&answer);
		status->router = fall_back(self, net);
		SAY(self->osm, OSM_LOG_SYS, "this sweep is routed by %s, since optnet failed: %s. "
		    "It will be tried again. See %.900s/engine.log\n", status->router, self->reason, self->folder);
	} else {
		answer_free(&self->in_force);
		self->in_force = answer;
		status->router = "optnet";
	}
	status->changed = count_changes(&self->in_force, &stored, net);
	answer_free(&stored);
	if (!fault)
		SAY(self->osm, OSM_LOG_INFO, "%s; %lu entries changed\n", self->reason, status->changed);
}

/* Give OpenSM the tables for one sweep, and return whether there are any. The console's `reroute`
 * sets no multicast tree, so it gets the tables that are in force.
 */
bool route_sweep(struct plugin *self)
{
	double started = now();
	struct net net;
	bool is_routed = !net_survey(&net, &self->osm->subn);
	bool keeps = is_routed && !self->is_heavy && self->in_force.switches && !answer_check(&self->in_force, &net);

	if (keeps) {
		SAY(self->osm, OSM_LOG_INFO, "kept the tables, as this is no heavy sweep\n");
	} else if (is_routed) {
		note_sick_ports(&self->status, &net);
		choose_tables(self, &net, started);
		is_routed = self->in_force.switches;
		self->status.reason = self->reason;
		self->status.seconds = now() - started;
		write_status(&self->status, self->folder);
	}
	if (is_routed && self->is_heavy && self->in_force.header->sets_lanes)
		is_routed = !raise_lanes(&self->raised, &net);
	if (is_routed)
		apply(&self->in_force, &net);
	net_free(&net);
	return is_routed;
}
