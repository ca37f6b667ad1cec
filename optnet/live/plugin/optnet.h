/* What the parts of the plug-in share. */

#ifndef OPTNET_H
#define OPTNET_H

#define _GNU_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* First, since the layout of OpenSM's structures depends on it. */
#include <opensm/osm_config.h>
#include <opensm/osm_opensm.h>
#include <opensm/osm_switch.h>

#define PORTS 256
#define LEVELS 16
#define NO_LEVEL 255

/* answer.c. The layout is that of optnet/live/protocol.py, in the machine's byte order. */

struct answer_header {
	char mark[8];
	uint32_t switches;	/* 0: optnet cannot route this fabric */
	uint32_t lids;
	uint32_t source_classes;
	uint32_t target_classes;
	uint32_t port_kinds;
	uint32_t sets_lanes;	/* 0: any SL is safe, so the site's own stand */
	uint32_t manager_level;	/* NO_LEVEL: each port's level for the manager's LID */
	char message[1004];
};

struct switch_answer {
	uint64_t guid;		/* rising */
	uint32_t parent;	/* in the multicast tree; the root is its own */
	uint16_t port_up;
	uint16_t port_down;	/* on the parent */
	uint8_t port_kind[PORTS];
};

struct answer {
	struct answer_header header;
	struct switch_answer *switches;	/* owns the memory of all that follows */
	uint32_t *source_class;	/* [LID] */
	uint32_t *target_class;	/* [LID] */
	uint8_t *ports;		/* [switch][LID] */
	uint8_t *levels;	/* [source class][target class] */
	uint8_t *turn_lanes;	/* [level][kind in][kind out] */
	uint8_t *entry_lanes;	/* [level] */
};

/* Functions that return a string return NULL, or why they failed. */
const char *answer_allocate(struct answer *answer, osm_subn_t *subnet, size_t *size);
const char *answer_check(const struct answer *answer, osm_subn_t *subnet);
int answer_switch(const struct answer *answer, const osm_node_t *node);
void answer_free(struct answer *answer);

/* fabric.c */

void write_fabric(FILE *file, osm_subn_t *subnet);
osm_physp_t *usable_peer(osm_node_t *node, unsigned port);
osm_node_t *switch_of(const osm_port_t *end, uint8_t *port);

/* process.c */

struct process {
	pid_t pid;		/* 0 if none runs */
	int socket;
	double deadline;
};

const char *process_start(struct process *process, char *program);
bool process_has_ended(const struct process *process);
void process_allow(struct process *process, double seconds);
const char *process_send(struct process *process, const void *bytes, size_t size);
const char *process_receive(struct process *process, void *bytes, size_t size);
void process_stop(struct process *process);

#define FOR_EACH(type, item, map) \
	for (type *item = (type *)cl_qmap_head(map); item != (type *)cl_qmap_end(map); \
	     item = (type *)cl_qmap_next(&item->map_item))

#endif
