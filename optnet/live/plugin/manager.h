/* What ties one OpenSM to its folder: the record that `--status` reads, and the folder's subnet. */

#ifndef OPTNET_MANAGER_H
#define OPTNET_MANAGER_H

#include "optnet.h"

/* manager.c keeps a record of this OpenSM in the folder's managers/. */

struct manager *manager_start(osm_opensm_t *osm, const char *folder, const struct supervisor *supervisor);
void manager_end(struct manager *self);
void manager_hear(struct manager *self, osm_epi_event_id_t event);
bool manager_may_route(struct manager *self);

/* owner.c tells which subnet a folder belongs to. */

bool folder_serves(const char *folder, osm_subn_t *subnet, bool may_claim);

#endif
