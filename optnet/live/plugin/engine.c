/* An OpenSM routing engine that hands the fabric to optnet, and applies what comes back. */

#include "optnet.h"

#include <dlfcn.h>
#include <libgen.h>
#include <pthread.h>

#include <opensm/osm_event_plugin.h>
#include <opensm/osm_mcast_mgr.h>
#include <opensm/osm_version.h>

#define MARK "optnet 1"
#define SECONDS_PER_ENTRY 5e-6	/* on top of TIMEOUT_SECONDS, for checking large tables */

struct engine {
	osm_opensm_t *osm;
	char *program;
	struct process process;
	struct answer answer;	/* OpenSM's lock guards it */
	pthread_t sweeper;
};

#define SAY(engine, level, ...) osm_log(&(engine)->osm->log, level, "optnet: " __VA_ARGS__)

static const char *send_fabric(struct engine *engine)
{
	char *text = NULL;
	size_t size = 0;
	FILE *file = open_memstream(&text, &size);
	const char *fault = "there is no memory to describe the fabric";

	if (file)
		write_fabric(file, &engine->osm->subn);
	if (file && !fclose(file)) {
		uint64_t length = size;

		fault = process_send(&engine->process, &length, sizeof(length))
		    ? : process_send(&engine->process, text, size);
	}
	free(text);
	return fault;
}

static const char *receive_answer(struct engine *engine)
{
	struct answer *answer = &engine->answer;
	struct answer_header *header = &answer->header;
	const char *fault = process_receive(&engine->process, header, sizeof(*header));
	size_t size = 0;

	if (fault || memcmp(header->mark, MARK, sizeof(header->mark)))
		return fault ? : "its answer cannot be read. Run optnet plugin again";
	header->message[sizeof(header->message) - 1] = '\0';
	if (!header->switches)
		return NULL;
	return answer_allocate(answer, &engine->osm->subn, &size)
	    ? : process_receive(&engine->process, answer->switches, size)
	    ? : answer_check(answer, &engine->osm->subn);
}

static const char *ask(struct engine *engine)
{
	osm_subn_t *subnet = &engine->osm->subn;
	struct process *process = &engine->process;
	double entries = (double)cl_qmap_count(&subnet->sw_guid_tbl)
	    * cl_qmap_count(&subnet->port_guid_tbl);
	const char *fault = NULL;

	if (process_has_ended(process)) {
		SAY(engine, OSM_LOG_ERROR, "its process ended, and is started again\n");
		process_stop(process);
	}
	if (!process->pid)
		fault = process_start(process, engine->program);
	process_allow(process, TIMEOUT_SECONDS + SECONDS_PER_ENTRY * entries);
	return fault ? : send_fabric(engine) ? : receive_answer(engine);
}

/* Below 0, OpenSM turns to its next engine. */
static int build_tables(void *context)
{
	struct engine *engine = context;
	struct answer *answer = &engine->answer;
	const char *fault;
	size_t lids;

	engine->sweeper = pthread_self();
	answer_free(answer);
	fault = ask(engine);
	if (fault)
		process_stop(&engine->process);
	if (fault || !answer->switches) {
		SAY(engine, OSM_LOG_SYS, "%s routes this sweep, since optnet failed: %s. See %.900s.log\n",
		    FALLBACK, fault ? : answer->header.message, engine->program);
		answer_free(answer);
		return -1;
	}
	lids = answer->header.lids;
	FOR_EACH(osm_switch_t, sw, &engine->osm->subn.sw_guid_tbl)
		memcpy(sw->new_lft, answer->ports + answer_switch(answer, sw->p_node) * lids,
		       lids < sw->lft_size ? lids : sw->lft_size);
	SAY(engine, OSM_LOG_INFO, "%s\n", answer->header.message);
	return 0;
}

static uint8_t path_level(void *context, uint8_t hint, ib_net16_t from, ib_net16_t to)
{
	const struct engine *engine = context;
	const struct answer *answer = &engine->answer;
	const struct answer_header *header = &answer->header;
	unsigned source = cl_ntoh16(from), target = cl_ntoh16(to);

	if (!header->sets_lanes || source >= header->lids || target >= header->lids)
		return hint;
	/* The sweep asks only to tell each port its SL for queries. Hosts ask on other threads. */
	if (header->manager_level != NO_LEVEL && pthread_equal(pthread_self(), engine->sweeper))
		return header->manager_level;
	return answer->levels[(size_t)answer->source_class[source] * header->target_classes
			      + answer->target_class[target]];
}

static void set_lanes(void *context, osm_physp_t *port, uint8_t in, uint8_t out,
		      ib_slvl_table_t *table)
{
	const struct answer *answer = &((struct engine *)context)->answer;
	size_t kinds = answer->header.port_kinds;
	int index = answer_switch(answer, port->p_node);

	for (unsigned level = 0; answer->header.sets_lanes && level < LEVELS; level++) {
		uint8_t lane = answer->entry_lanes[level];

		if (index >= 0) {
			const uint8_t *kind = answer->switches[index].port_kind;

			lane = answer->turn_lanes[(level * kinds + kind[in]) * kinds + kind[out]];
		}
		ib_slvl_table_set(table, level, lane);
	}
}

static void forward(struct engine *engine, unsigned index, uint16_t group, uint8_t port)
{
	ib_net64_t guid = cl_hton64(engine->answer.switches[index].guid);
	osm_switch_t *sw = osm_get_switch_by_guid(&engine->osm->subn, guid);

	if (sw && osm_switch_supports_mcast(sw))
		osm_mcast_tbl_set(osm_switch_get_mcast_tbl_ptr(sw), group, port);
}

/* A group takes those links of the one tree that have members on both sides. */
static ib_api_status_t build_tree(void *context, osm_mgrp_box_t *group)
{
	struct engine *engine = context;
	const struct answer *answer = &engine->answer;
	const struct switch_answer *switches = answer->switches;
	unsigned *below = calloc(answer->header.switches + 1, sizeof(*below)), members = 0;
	cl_qlist_t list;
	cl_qmap_t map;
	bool failed = osm_mcast_make_port_list_and_map(&list, &map, group) || !below;

	osm_purge_mtree(&engine->osm->sm, group);
	for (cl_list_item_t *item = cl_qlist_head(&list); !failed && item != cl_qlist_end(&list);
	     item = cl_qlist_next(item)) {
		uint8_t port;
		int at = answer_switch(answer, switch_of(((osm_mcast_work_obj_t *)item)->p_port, &port));

		if (at < 0)
			continue;
		forward(engine, at, group->mlid, port);
		for (members++; (int)switches[at].parent != at; at = switches[at].parent)
			below[at]++;
	}
	for (unsigned at = 0; !failed && at < answer->header.switches; at++)
		if (below[at] && below[at] < members) {
			forward(engine, at, group->mlid, switches[at].port_up);
			forward(engine, switches[at].parent, group->mlid, switches[at].port_down);
		}
	osm_mcast_drop_port_list(&list);
	free(below);
	return failed ? IB_INSUFFICIENT_MEMORY : IB_SUCCESS;
}

static int set_up(struct osm_routing_engine *routing, osm_opensm_t *osm)
{
	struct engine *engine = routing->context;

	(void)osm;
	routing->ucast_build_fwd_tables = build_tables;
	routing->path_sl = path_level;
	routing->update_sl2vl = set_lanes;
	routing->mcast_build_stree = build_tree;
	/* It loads while OpenSM explores. If it cannot start, the first sweep says why. */
	process_start(&engine->process, engine->program);
	return 0;
}

/* The program `engine` lies beside this library. */
static char *find_program(void)
{
	char *library, *program = NULL;
	Dl_info self;

	if (!dladdr((void *)find_program, &self) || !(library = realpath(self.dli_fname, NULL)))
		return NULL;
	if (asprintf(&program, "%s/engine", dirname(library)) < 0)
		program = NULL;
	free(library);
	return program;
}

static void destroy(void *context)
{
	struct engine *engine = context;

	process_stop(&engine->process);
	answer_free(&engine->answer);
	free(engine->program);
	free(engine);
}

static void *create(osm_opensm_t *osm)
{
	external_routing_engine_module_t module = { "optnet", set_up, NULL };
	struct engine *engine;

	/* OpenSM compares only the version, and one version can be built in several ways. */
	if (osm->subn.p_osm != osm || osm->sm.p_subn != &osm->subn || osm->sm.p_log != &osm->log) {
		fputs("optnet: this OpenSM has other headers. Run optnet plugin again\n", stderr);
		return NULL;
	}
	if (!(module.context = engine = calloc(1, sizeof(*engine))))
		return NULL;
	engine->osm = osm;
	engine->program = find_program();
	if (engine->program && osm_register_external_routing_engine(osm, &module, engine) == CL_SUCCESS)
		return engine;
	destroy(engine);
	return NULL;
}

__attribute__((visibility("default")))
osm_event_plugin_t osm_event_plugin = { OSM_VERSION, create, destroy, NULL };
