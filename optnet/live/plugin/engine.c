/* What OpenSM calls: a routing engine, with its SLs, lanes and multicast tree. */

#include "manager.h"

#include <dlfcn.h>
#include <libgen.h>

#include <opensm/osm_event_plugin.h>
#include <opensm/osm_version.h>

/* OpenSM calls this to fill in the forwarding tables. It returns 0 if the subnet is routed. If
 * not, OpenSM turns to the site's own engines.
 */
static int build_tables(void *context)
{
	struct plugin *plugin = context;
	bool is_routed = manager_may_route(plugin->manager) && route_sweep(plugin);

	plugin->sweeper = pthread_self();
	plugin->is_heavy = false;
	return is_routed ? 0 : -1;
}

/* OpenSM calls this for the SL of a path between two LIDs. Where the answer sets no lanes, OpenSM's
 * own hint stands.
 */
static uint8_t path_level(void *context, uint8_t hint, ib_net16_t from, ib_net16_t to)
{
	const struct plugin *plugin = context;
	const struct answer *answer = &plugin->in_force;
	const struct answer_header *header = answer->header;
	unsigned source = cl_ntoh16(from), target = cl_ntoh16(to);

	if (!header || !header->sets_lanes || source >= header->lids || target >= header->lids)
		return hint;
	/* The sweep asks only to tell each port its SL for queries. Hosts ask on other threads. */
	if (header->manager_level != NO_LEVEL && pthread_equal(pthread_self(), plugin->sweeper))
		return header->manager_level;
	return answer->levels[(size_t)answer->source_class[source] * header->target_classes
			      + answer->target_class[target]];
}

/* OpenSM calls this for the SL-to-lane table of one turn of a switch, or of a host's port. */
static void set_lanes(void *context, osm_physp_t *port, uint8_t in, uint8_t out,
		      ib_slvl_table_t *table)
{
	const struct answer *answer = &((struct plugin *)context)->in_force;
	size_t kinds = answer->header && answer->header->sets_lanes ? answer->header->port_kinds : 0;
	int index = answer_switch(answer, port->p_node);

	for (unsigned level = 0; kinds && level < LEVELS; level++) {
		uint8_t lane = answer->entry_lanes[level];

		if (index >= 0) {
			const uint8_t *kind = answer->switches[index].port_kind;

			lane = answer->turn_lanes[(level * kinds + kind[in]) * kinds + kind[out]];
		}
		ib_slvl_table_set(table, level, lane);
	}
}

/* Give OpenSM the functions of this routing engine. */
static int set_up(struct osm_routing_engine *routing, osm_opensm_t *osm)
{
	(void)osm;
	routing->ucast_build_fwd_tables = build_tables;
	routing->path_sl = path_level;
	routing->update_sl2vl = set_lanes;
	routing->mcast_build_stree = build_tree;
	return 0;
}

/* Return whether another manager, or none, may have routed the subnet since this one last did. */
static bool takes_over(const osm_subn_t *subnet)
{
	return subnet->sm_state != IB_SMINFO_STATE_MASTER || subnet->coming_out_of_standby;
}

/* OpenSM calls this on each of its events. It holds no lock at those that matter here. */
static void report(void *context, osm_epi_event_id_t event, void *data)
{
	struct plugin *plugin = context;
	osm_opensm_t *osm = plugin->osm;

	(void)data;
	switch (event) {
	case OSM_EVENT_ID_HEAVY_SWEEP_START:
		plugin->is_heavy = true;
		restore_lanes(&plugin->raised, &osm->subn);
		break;
	case OSM_EVENT_ID_HEAVY_SWEEP_DONE:	/* The fabric is explored, and not yet routed. */
		if (takes_over(&osm->subn)) {
			CL_PLOCK_EXCL_ACQUIRE(&osm->lock);
			answer_free(&plugin->in_force);
			memset(plugin->is_own_block, 0, sizeof(plugin->is_own_block));
			CL_PLOCK_RELEASE(&osm->lock);
		}
		read_running_tables(osm, takes_over(&osm->subn));
		break;
	case OSM_EVENT_ID_UCAST_ROUTING_DONE:
		restore_lanes(&plugin->raised, &osm->subn);
		prune_multicast(plugin);
		finish_tables(plugin);
		break;
	default:
		break;
	}
	manager_hear(plugin->manager, event);
}

/* Return the folder of this library, which also holds the engine and its state. The caller frees
 * it.
 */
static char *find_folder(void)
{
	Dl_info self;
	char *library = dladdr((void *)find_folder, &self) ? realpath(self.dli_fname, NULL) : NULL;

	return library ? dirname(library) : NULL;
}

/* Free the plug-in's memory. */
static void release(struct plugin *plugin)
{
	answer_free(&plugin->in_force);
	net_free(&plugin->net);
	free(plugin->pruned);
	free(plugin->raised.ports);
	free(plugin->status.sick_ports);
	free(plugin->supervisor.program);
	free(plugin->folder);
	free(plugin);
}

/* OpenSM calls this as it ends, which stops the engine too. */
static void destroy(void *context)
{
	struct plugin *plugin = context;

	if (plugin->manager)
		manager_end(plugin->manager);
	supervisor_end(&plugin->supervisor);
	release(plugin);
}

/* OpenSM calls this when it loads the library. It returns the plug-in, or NULL on a fault. The
 * engine starts at once, so that it loads while OpenSM explores the fabric or stands by.
 */
static void *create(osm_opensm_t *osm)
{
	external_routing_engine_module_t module = { "optnet", set_up, NULL };
	struct plugin *plugin;

	/* OpenSM compares only the version, and one version can be built in several ways. */
	if (osm->subn.p_osm != osm || osm->sm.p_subn != &osm->subn || osm->sm.p_log != &osm->log) {
		fputs("optnet: this OpenSM has other headers. Run optnet plugin again\n", stderr);
		return NULL;
	}
	if (!(module.context = plugin = calloc(1, sizeof(*plugin))))
		return NULL;
	plugin->osm = plugin->supervisor.osm = osm;
	plugin->folder = find_folder();
	if (!plugin->folder || asprintf(&plugin->supervisor.program, "%s/engine", plugin->folder) < 0
	    || !supervisor_start(&plugin->supervisor)) {
		release(plugin);
		return NULL;
	}
	plugin->manager = manager_start(osm, plugin->folder, &plugin->supervisor);
	if (!plugin->manager || osm_register_external_routing_engine(osm, &module, plugin) != CL_SUCCESS) {
		destroy(plugin);
		return NULL;
	}
	/* With its cache, OpenSM would not ask at every heavy sweep. The settings leave it as the site
	 * has it, for when the library cannot be loaded.
	 */
	osm->subn.opt.use_ucast_cache = FALSE;
	return plugin;
}

__attribute__((visibility("default")))
osm_event_plugin_t osm_event_plugin = { OSM_VERSION, create, destroy, report };
