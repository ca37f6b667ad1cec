/* Find tables without the engine: the last ones that still hold, or else up-and-down. */

#include "optnet.h"

#include <sys/stat.h>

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

/* Count the folder's last answer as in force, if the switches hold its tables. It then tells a
 * manager that starts or takes over what they cannot: the multicast tree and the SLs.
 */
void recall_stored(struct plugin *self, const struct net *net)
{
	read_stored(self->folder, &self->in_force);
	if (count_unloaded(&self->in_force, net))
		answer_free(&self->in_force);
}

/* Return whether the running routes from all switches arrive at this LID. */
static bool still_arrives(const struct net *net, unsigned lid)
{
	const struct net_lid *end = &net->lids[lid];

	for (unsigned start = 0; start < net->switch_count; start++) {
		unsigned hops = 0;

		for (int at = start; at != end->home;)
			if (++hops > net->switch_count
			    || (at = net->switches[at].peer[running_port(net->switches[at].sw, lid)]) == NONE)
				return false;
	}
	return running_port(net->switches[end->home].sw, lid) == end->port;
}

/* Put the running routes into an up-and-down answer, for each host that they still reach from
 * everywhere. Return whether that is so for all hosts.
 */
static bool keep_running_routes(struct answer *answer, const struct net *net)
{
	bool keeps_all = true;

	for (unsigned lid = 1; lid < net->lid_count; lid++) {
		bool is_host = net->lids[lid].home != NONE && net->lids[lid].port;
		bool keeps = is_host && still_arrives(net, lid);

		for (size_t at = 0; keeps && at < net->switch_count; at++)
			answer->ports[at * answer->header->lids + lid] = running_port(net->switches[at].sw, lid);
		keeps_all &= keeps || !is_host;
	}
	return keeps_all;
}

/* Give an answer the multicast tree of another for the same switches, if the result passes. */
static void keep_tree(struct answer *answer, const struct answer *old, const struct net *net)
{
	struct switch_answer *own = answer->switches;

	if (!old->switches || old->header->switches != net->switch_count || old->header->port_kinds > 1)
		return;
	answer->switches = old->switches;
	if (!answer_check(answer, net))
		memcpy(own, old->switches, net->switch_count * sizeof(*own));
	answer->switches = own;
}

/* Route up and down, but only the hosts whose routes are broken if the rest is safe beside that.
 * Return the name of what has routed.
 */
static const char *route_without_engine(struct answer *answer, const struct net *net)
{
	bool keeps_all;

	if (route_updown(answer, net))
		return NULL;
	keeps_all = keep_running_routes(answer, net);
	if (!answer_check(answer, net))
		return keeps_all ? "last tables" : "updown";
	answer_free(answer);
	return route_updown(answer, net) ? NULL : "updown";
}

/* Put tables in force without the engine. Return the name of what has routed, for the status. */
const char *fall_back(struct plugin *self, const struct net *net)
{
	struct answer answer = { 0 };
	const char *router;

	/* Tables that need their lanes cannot be kept without their SLs, so older ones may do. */
	if (!self->in_force.switches) {
		read_stored(self->folder, &self->in_force);
		if (self->in_force.switches && !self->in_force.header->sets_lanes)
			answer_free(&self->in_force);
	}
	if (self->in_force.switches && !answer_check(&self->in_force, net))
		return self->in_force.header->message[0] ? "last tables" : "updown";
	if ((router = route_without_engine(&answer, net)))
		keep_tree(&answer, &self->in_force, net);
	else
		answer_free(&answer);
	if (router && strcmp(router, "updown"))
		strcpy(answer.header->message, "kept the running tables");
	answer_free(&self->in_force);
	self->in_force = answer;
	return router ? : "nobody";
}
