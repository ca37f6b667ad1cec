/* What the parts of the plug-in share. Functions that return a string return NULL, or why they failed. */

#ifndef OPTNET_H
#define OPTNET_H

#define _GNU_SOURCE
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* First, since the layout of OpenSM's structures depends on it. */
#include <opensm/osm_config.h>
#include <opensm/osm_opensm.h>
#include <opensm/osm_switch.h>

/* OpenSM exports these, and its headers leave them out. */
int osm_mcast_mgr_process(osm_sm_t *sm, boolean_t config_all);
int wait_for_pending_transactions(osm_stats_t *stats);

#define PORTS 256
#define LEVELS 16
#define NO_LEVEL 255
#define NONE (-1)
#define MARK "optnet 2"
#define SAY(osm, level, ...) osm_log(&(osm)->log, level, "optnet: " __VA_ARGS__)
#define FOR_EACH(type, item, map) \
	for (type *item = (type *)cl_qmap_head(map); item != (type *)cl_qmap_end(map); \
	     item = (type *)cl_qmap_next(&item->map_item))

struct bytes {
	char *data;
	size_t size;
};

/* net.c finds the part of the subnet that can be routed. A net holds for one sweep. */

struct net_switch {
	uint64_t guid;		/* in rising order */
	osm_switch_t *sw;
	int peer[PORTS];	/* the switch at the far end of a cable that routes may take, or NONE */
	uint8_t far_port[PORTS];
	bool has_hosts;
	bool had_multicast[PORTS];	/* before this sweep, as far as that is known */
};

struct net_lid {
	int home;		/* the switch that delivers to it, or NONE */
	uint8_t port;
};

struct net {
	osm_subn_t *subnet;
	struct net_switch *switches;
	struct net_lid *lids;
	unsigned switch_count, lid_count, host_count;
};

const char *net_survey(struct net *net, osm_subn_t *subnet);
void net_free(struct net *net);
int net_switch_of(const struct net *net, const osm_node_t *node);
osm_physp_t *net_host_at(const struct net *net, int index, unsigned port);
bool net_is_sick(const struct net *net, int index, unsigned port);
uint64_t net_cabling(const struct net *net);
osm_physp_t *port_of(osm_node_t *node, unsigned port);
osm_node_t *switch_of(const osm_port_t *end, uint8_t *port);
int part_of(int *parts, int index);
int compare_guids(const void *one, const void *other);

/* fabric.c describes the subnet to the engine. */

void write_fabric(FILE *file, const struct net *net);
void write_plain(FILE *file, const char *text);

/* answer.c reads and checks answers. The layouts are those of optnet/live/protocol.py, in the
 * machine's byte order.
 */

struct request_header {
	uint64_t cabling;
	double deadline;	/* on the monotonic clock */
	uint32_t manager_lid;
	uint32_t lids;		/* in each of the running tables */
	uint32_t is_own;	/* whether optnet asked for this sweep */
	uint32_t has_perfmgr;
	char root_guid_file[4096];	/* empty if the site has none */
};

struct answer_header {
	char mark[8];
	uint32_t switches;	/* 0: optnet cannot route this fabric */
	uint32_t lids;
	uint32_t source_classes;
	uint32_t target_classes;
	uint32_t port_kinds;
	uint32_t sets_lanes;	/* 0: any SL is safe, so the site's own stand */
	uint32_t manager_level;	/* NO_LEVEL: each port's level for the manager's LID */
	uint32_t clears_first;	/* whether the tables go up in two rounds; see `is_cleared` */
	uint64_t cabling;	/* that of the request */
	char message[992];
};

struct switch_answer {
	uint64_t guid;		/* in rising order */
	uint32_t parent;	/* in the multicast tree; a root is its own */
	uint16_t port_up;
	uint16_t port_down;	/* on the parent */
	uint8_t port_kind[PORTS];
};

struct answer {
	struct bytes bytes;	/* owns the memory of all that follows */
	struct answer_header *header;
	struct switch_answer *switches;
	uint32_t *source_class;	/* [LID] */
	uint32_t *target_class;	/* [LID] */
	uint8_t *ports;		/* [switch][LID] */
	uint8_t *levels;	/* [source class][target class] */
	uint8_t *turn_lanes;	/* [level][kind in][kind out] */
	uint8_t *entry_lanes;	/* [level] */
	uint8_t *is_cleared;	/* [switch][LID]: the first round only empties these entries */
};

size_t answer_size(const struct answer_header *header);
const char *answer_parse(struct answer *answer);
const char *answer_check(const struct answer *answer, const struct net *net);
int answer_switch(const struct answer *answer, const osm_node_t *node);
void answer_free(struct answer *answer);

/* running.c knows what the switches hold now. */

#define PORT_IS_ACTIVE 1
#define PORT_HAS_MULTICAST 2

void read_running_tables(osm_opensm_t *osm, bool takes_over);
uint8_t running_port(const osm_switch_t *sw, unsigned lid);
unsigned long count_unloaded(const struct answer *answer, const struct net *net);
bool is_active(const struct net_switch *one, unsigned port);
void write_running(FILE *file, const struct net *net);

/* loops.c looks for credit loops, in an answer that is known to reach every LID. */

/* A channel is numbered switch x PORTS + port. */
struct channel {
	uint8_t waits_for[PORTS / 8];	/* a bit for each port of the switch at its far end */
	uint8_t would_loop[PORTS / 8];	/* likewise, for the turns that closes_loop has found to do so */
	unsigned waited_for;
};

void add_turn(struct channel *channels, const struct net *net, int at, uint8_t port, uint8_t onward);
bool is_harmless_turn(const struct channel *channels, const struct net *net, int at, uint8_t port, uint8_t onward);
bool closes_loop(struct channel *channels, const struct net *net, int at, uint8_t port, uint8_t onward);
const char *check_credit_loops(const struct answer *answer, const struct net *net);

/* updown.c routes without the engine. */

const char *route_updown(struct answer *answer, const struct net *net);

/* mending_tree.c keeps what still works of the multicast tree. */

bool fit_tree(struct switch_answer *tree, const struct net *net, struct channel *channels, bool keeps_old);

/* mending.c keeps what still works of the running tables. */

const char *mend_running_tables(struct answer *answer, const struct net *whole);

/* process.c runs the engine. A message is its length, and then its bytes. */

struct process {
	pid_t pid;		/* 0 if none runs */
	int socket;
};

double now(void);
const char *process_start(struct process *process, char *program);
bool process_has_spoken(const struct process *process, double deadline);
double process_cpu_seconds(const struct process *process);
const char *process_send(struct process *process, struct bytes message, double deadline);
const char *process_receive(struct process *process, struct bytes *message, double deadline);
void process_stop(struct process *process);

/* supervisor.c keeps the process running, and asks for sweeps. */

struct supervisor {
	osm_opensm_t *osm;
	char *program;
	pthread_t thread;
	pthread_mutex_t lock;	/* guards all that follows */
	struct process process;
	enum { STOPPED, STARTING, READY, LATE } state;
	const char *why_stopped;
	bool is_ending, has_swept, wants_sweep, asked_for_sweep;
	double pause, paused_until;	/* after failures */
	double busy_since, cpu_seconds, last_progress;
};

bool supervisor_start(struct supervisor *self);
void supervisor_end(struct supervisor *self);
const char *supervisor_ask(struct supervisor *self, struct request_header *header,
			   struct bytes fabric, struct bytes running, struct bytes *answer);
void supervisor_judge(struct supervisor *self, const char *fault, bool restarts);

/* status.c records the last sweep, for monitoring. */

struct status {
	const char *router;	/* "optnet", "last tables", "updown" or "nobody" */
	const char *reason;
	double seconds;
	unsigned long changed;
	char *sick_ports;	/* as the members of a JSON list */
};

void note_sick_ports(struct status *status, const struct net *net);
void write_status(const struct status *status, const char *folder);

/* lanes.c keeps OpenSM from folding lanes together on ports that it has yet to raise. */

struct raised_ports {
	struct raised { uint64_t guid; uint8_t port, lanes; } *ports;
	size_t count;
};

const char *raise_lanes(struct raised_ports *raised, const struct net *net);
void restore_lanes(struct raised_ports *raised, osm_subn_t *subnet);

/* sweep.c chooses each sweep's tables. */

/* All that the plug-in keeps from one sweep to the next. */
struct plugin {
	osm_opensm_t *osm;
	char *folder;
	struct supervisor supervisor;
	struct manager *manager;
	struct net net;		/* of the sweep under way; its pointers into OpenSM hold only that long */
	struct answer in_force;	/* OpenSM's lock guards it */
	struct switch_answer *pruned;	/* the multicast tree to write first in this sweep, or NULL */
	bool is_own_block[IB_MCAST_MAX_BLOCK_ID + 1];	/* of the multicast tables, since the takeover */
	bool has_second_round;	/* whether this sweep has so far only cleared entries */
	bool is_heavy;		/* whether the sweep under way is a heavy one */
	pthread_t sweeper;
	struct raised_ports raised;
	struct status status;
	char reason[1024];
};

bool route_sweep(struct plugin *self);
void finish_tables(struct plugin *self);

/* fallback.c finds tables when the engine gives none. */

void recall_stored(struct plugin *self, const struct net *net);
const char *fall_back(struct plugin *self, const struct net *net);

/* multicast.c routes the groups. */

void note_multicast(struct net *net, const struct answer *answer);
struct switch_answer *pruned_tree(const struct answer *answer, const struct net *net, bool is_old_known);
void prune_multicast(struct plugin *plugin);
ib_api_status_t build_tree(void *context, osm_mgrp_box_t *group);

#endif
