/* Find tables without the engine: the last ones if they still hold, or else mended ones. */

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
	if (!(router = mend_running_tables(&answer, net)))
		answer_free(&answer);
	self->has_second_round = router;
	if (router && strcmp(router, "updown"))
		strcpy(answer.header->message, "kept the running tables");
	answer_free(&self->in_force);
	self->in_force = answer;
	return router ? : "nobody";
}
