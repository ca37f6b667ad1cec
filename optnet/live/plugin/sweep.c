/* Choose the tables of a sweep, and hand them to OpenSM. */

#include "optnet.h"

#define USUAL_HOSTS 2000
#define SECONDS_PER_ENTRY 2e-6	/* with more hosts, on top of TIMEOUT_SECONDS */

/* Let `write` describe the subnet into `text`, for the engine to read. */
static const char *describe(void (*write)(FILE *, const struct net *), const struct net *net, struct bytes *text)
{
	FILE *file = open_memstream(&text->data, &text->size);

	if (file)
		write(file, net);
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
		.lids = net->lid_count,
#ifdef ENABLE_OSM_PERF_MGR
		.has_perfmgr = net->subnet->opt.perfmgr,
#endif
	};
	struct bytes text = { 0 }, running = { 0 };
	const char *fault;

	snprintf(header.root_guid_file, sizeof(header.root_guid_file), "%s", net->subnet->opt.root_guid_file ? : "");
	fault = describe(write_fabric, net, &text) ? : describe(write_running, net, &running)
	    ? : supervisor_ask(&self->supervisor, &header, text, running, &answer->bytes);
	free(text.data);
	free(running.data);
	if (fault)
		return fault;
	fault = answer_parse(answer) ? : answer_check(answer, net);
	supervisor_judge(&self->supervisor, fault, !answer->header || fault != answer->header->message);
	return fault;
}

/* Fill in the tables that OpenSM uploads next: with the answer's entries, or for a first round with
 * the running ones less those that the answer clears.
 */
static void apply(const struct answer *answer, const struct net *net, bool is_first_round)
{
	size_t lids = answer->header->lids;

	for (unsigned at = 0; at < net->switch_count; at++) {
		osm_switch_t *sw = net->switches[at].sw;

		for (size_t lid = 1; lid < net->lid_count && lid < sw->lft_size; lid++) {
			if (net->lids[lid].home == NONE)
				continue;
			if (!is_first_round)
				sw->new_lft[lid] = answer->ports[at * lids + lid];
			else if (!answer->is_cleared[at * lids + lid])
				sw->new_lft[lid] = running_port(sw, lid);
		}
	}
}

/* Upload the answer's entries, if this sweep has so far only cleared old ones. The caller must not
 * hold OpenSM's lock.
 */
void finish_tables(struct plugin *self)
{
	const struct answer *answer = &self->in_force;

	if (!self->has_second_round)
		return;
	self->has_second_round = false;
	CL_PLOCK_EXCL_ACQUIRE(&self->osm->lock);
	apply(answer, &self->net, false);
	osm_ucast_mgr_set_fwd_tables(&self->osm->sm.ucast_mgr);
	CL_PLOCK_RELEASE(&self->osm->lock);
	wait_for_pending_transactions(&self->osm->stats);
}

/* Put the engine's answer in force, or a fallback if it fails, and log what has changed. */
static void choose_tables(struct plugin *self, struct net *net, double started)
{
	struct answer answer = { 0 };
	struct status *status = &self->status;
	const char *fault;
	bool is_tree_known;

	if (!self->in_force.switches)
		recall_stored(self, net);
	is_tree_known = self->in_force.switches;
	note_multicast(net, &self->in_force);
	fault = ask(self, net, &answer, started);
	snprintf(self->reason, sizeof(self->reason), "%s", fault ? : answer.header->message);
	if (fault) {
		answer_free(&answer);
		status->router = fall_back(self, net);
		SAY(self->osm, OSM_LOG_SYS, "this sweep is routed by %s, since optnet failed: %s. "
		    "It will be tried again. See %.900s/engine.log\n", status->router, self->reason, self->folder);
	} else {
		answer_free(&self->in_force);
		self->in_force = answer;
		self->has_second_round = answer.is_cleared;
		status->router = "optnet";
	}
	if (self->in_force.switches)
		self->pruned = pruned_tree(&self->in_force, net, is_tree_known);
	status->changed = count_unloaded(&self->in_force, net);
	if (!fault)
		SAY(self->osm, OSM_LOG_INFO, "%s; %lu entries changed\n", self->reason, status->changed);
}

/* Give OpenSM the tables for one sweep, and return whether there are any. The console's `reroute`
 * sets no multicast tree, so it gets the tables that are in force.
 */
bool route_sweep(struct plugin *self)
{
	double started = now();
	struct net *net = &self->net;
	bool is_routed;

	net_free(net);
	free(self->pruned);
	self->pruned = NULL;
	self->has_second_round = false;
	is_routed = !net_survey(net, &self->osm->subn);
	if (is_routed && !self->is_heavy && self->in_force.switches && !answer_check(&self->in_force, net)) {
		SAY(self->osm, OSM_LOG_INFO, "kept the tables, as this is no heavy sweep\n");
	} else if (is_routed) {
		note_sick_ports(&self->status, net);
		choose_tables(self, net, started);
		is_routed = self->in_force.switches;
		self->status.reason = self->reason;
		self->status.seconds = now() - started;
		write_status(&self->status, self->folder);
	}
	if (is_routed && self->is_heavy && self->in_force.header->sets_lanes)
		is_routed = !raise_lanes(&self->raised, net);
	if (is_routed)
		apply(&self->in_force, net, self->has_second_round);
	else
		self->has_second_round = false;
	return is_routed;
}
