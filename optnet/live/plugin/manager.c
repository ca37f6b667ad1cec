/* Keep a record of this OpenSM in the folder's managers/, for `optnet plugin --status`.
 *
 * OpenSM reports no event when it hands the subnet over, so a thread watches its state. The record
 * is locked for as long as it is true: the kernel frees the lock however OpenSM ends, and a copy of
 * the folder has none. Its time is renewed every second, which shows an OpenSM that is frozen.
 */

#include "manager.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOOK_MICROSECONDS 50000
#define RENEW_SECONDS 1
#define CRC32_POLYNOMIAL 0xedb88320

struct manager {
	osm_opensm_t *osm;
	const char *folder;
	const struct supervisor *supervisor;
	char *records, *path;	/* the folder managers/, and this OpenSM's file in it */
	uint32_t settings, library;	/* checksums, from the time when OpenSM started */
	pthread_t thread;
	pthread_mutex_t lock;	/* guards all that follows */
	bool is_ending;
	bool is_foreign;	/* whether the folder belongs to another subnet */
	const char *routed_by;	/* the routing engine of the last sweep; NULL until this master has routed */
	pid_t engine;
	uint32_t options;	/* the checksum of engine.json, from the time when `engine` started */
	int file;		/* the open record, or NONE */
	char *text;		/* what was last written, or was to be */
	double renewed;
};

/* Return a file's CRC-32, as zlib computes it. That of a missing file is 0. */
static uint32_t checksum(const char *path)
{
	FILE *file = path ? fopen(path, "rbe") : NULL;
	uint32_t sum = UINT32_MAX;

	for (int byte; file && (byte = fgetc(file)) != EOF;) {
		sum ^= byte;
		for (int bit = 0; bit < 8; bit++)
			sum = sum & 1 ? sum >> 1 ^ CRC32_POLYNOMIAL : sum >> 1;
	}
	if (file)
		fclose(file);
	return ~sum;
}

static uint32_t checksum_in(const char *folder, const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return checksum(path);
}

static const char *name_of_state(uint8_t state)
{
	switch (state) {
	case IB_SMINFO_STATE_MASTER:
		return "master";
	case IB_SMINFO_STATE_STANDBY:
		return "standby";
	case IB_SMINFO_STATE_DISCOVERING:
		return "discovering";
	default:
		return "inactive";
	}
}

/* Return the record as it now should be, for the caller to free. optnet/live/managers.py reads it.
 *
 * It takes neither OpenSM's lock nor the supervisor's, since a sweep holds those while it waits.
 */
static char *describe(struct manager *self)
{
	const osm_subn_t *subnet = &self->osm->subn;
	uint8_t state = __atomic_load_n(&subnet->sm_state, __ATOMIC_RELAXED);
	int engine_state = __atomic_load_n(&self->supervisor->state, __ATOMIC_RELAXED);
	pid_t engine = __atomic_load_n(&self->supervisor->process.pid, __ATOMIC_RELAXED);
	char machine[HOST_NAME_MAX + 1] = "";
	struct bytes text = { 0 };
	FILE *file = open_memstream(&text.data, &text.size);

	if (engine && engine != self->engine)
		self->options = checksum_in(self->folder, "engine.json");
	self->engine = engine;
	if (state != IB_SMINFO_STATE_MASTER)
		self->routed_by = NULL;
	if (!file)
		return NULL;
	gethostname(machine, HOST_NAME_MAX);
	fputs("{\"machine\": \"", file);
	write_plain(file, machine);
	fprintf(file, "\", \"pid\": %d, \"port\": \"0x%016" PRIx64 "\", \"state\": \"%s\", \"routed_by\": \"%s\", ",
		getpid(), cl_ntoh64(subnet->sm_port_guid), name_of_state(state), self->routed_by ? : "");
	fprintf(file, "\"is_foreign\": %s, \"engine_pid\": %d, \"engine_is_starting\": %s, ",
		self->is_foreign ? "true" : "false", engine, engine_state == STARTING ? "true" : "false");
	fprintf(file, "\"settings\": %" PRIu32 ", \"library\": %" PRIu32 ", \"options\": %" PRIu32 "}\n",
		self->settings, self->library, self->options);
	fclose(file);
	return text.data;
}

/* Replace the record in one step. If that fails, the old one is left unlocked, as no longer true. */
static void write_record(struct manager *self)
{
	char draft[PATH_MAX];
	int file;

	snprintf(draft, sizeof(draft), "%s/.record-XXXXXX", self->records);
	mkdir(self->records, S_IRWXU);
	file = self->text ? mkostemp(draft, O_CLOEXEC) : NONE;
	if (file != NONE && (flock(file, LOCK_EX | LOCK_NB) || dprintf(file, "%s", self->text) < 0
			     || rename(draft, self->path))) {
		unlink(draft);
		close(file);
		file = NONE;
	}
	if (self->file != NONE)
		close(self->file);
	self->file = file;
}

/* Renew the record's time. Return false if it has been removed or replaced, as by a copy of the folder. */
static bool renew_record(const struct manager *self)
{
	struct stat ours, there;

	return !fstat(self->file, &ours) && !stat(self->path, &there) && ours.st_ino == there.st_ino
	    && !futimens(self->file, NULL);
}

/* Write the record if anything has changed, and else renew it when that is due. The caller holds the lock. */
static void update_record(struct manager *self)
{
	char *text = describe(self);
	bool has_changed = !text || !self->text || strcmp(text, self->text);

	free(self->text);
	self->text = text;
	if (!has_changed && now() < self->renewed + RENEW_SECONDS)
		return;
	if (has_changed || !renew_record(self))
		write_record(self);
	self->renewed = now();
}

/* Remove the records that nobody has locked, which killed managers and copies leave behind. */
static void remove_old_records(const char *records)
{
	DIR *folder = opendir(records);

	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		int file = entry->d_name[0] == '.' ? NONE : openat(dirfd(folder), entry->d_name, O_RDONLY | O_CLOEXEC);

		if (file == NONE)
			continue;
		if (!flock(file, LOCK_SH | LOCK_NB))
			unlinkat(dirfd(folder), entry->d_name, 0);
		close(file);
	}
	if (folder)
		closedir(folder);
}

/* The watching thread runs this until OpenSM ends. */
static void *watch(void *context)
{
	struct manager *self = context;

	for (bool goes_on = true; goes_on; usleep(LOOK_MICROSECONDS)) {
		pthread_mutex_lock(&self->lock);
		if ((goes_on = !self->is_ending))
			update_record(self);
		pthread_mutex_unlock(&self->lock);
	}
	return NULL;
}

static void release(struct manager *self)
{
	if (self->file != NONE) {
		unlink(self->path);
		close(self->file);
	}
	free(self->text);
	free(self->path);
	free(self->records);
	free(self);
}

/* Write the first record, and start to watch. Return NULL if there is no memory or no thread. */
struct manager *manager_start(osm_opensm_t *osm, const char *folder, const struct supervisor *supervisor)
{
	struct manager *self = malloc(sizeof(*self));
	char machine[HOST_NAME_MAX + 1] = "";

	if (!self)
		return NULL;
	*self = (struct manager) {
		.osm = osm, .folder = folder, .supervisor = supervisor, .file = NONE,
		.settings = checksum(osm->subn.opt.config_file), .library = checksum_in(folder, "liboptnet.so"),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	gethostname(machine, HOST_NAME_MAX);
	if (asprintf(&self->records, "%s/managers", folder) < 0)
		self->records = NULL;
	if (asprintf(&self->path, "%s/managers/%s-%d.json", folder, machine, getpid()) < 0)
		self->path = NULL;
	if (self->records && self->path) {
		remove_old_records(self->records);
		update_record(self);
		if (!pthread_create(&self->thread, NULL, watch, self))
			return self;
	}
	release(self);
	return NULL;
}

/* End the watching thread, and remove the record. */
void manager_end(struct manager *self)
{
	pthread_mutex_lock(&self->lock);
	self->is_ending = true;
	pthread_mutex_unlock(&self->lock);
	pthread_join(self->thread, NULL);
	release(self);
}

/* Record whether the folder belongs to another subnet, and if so say what to do. */
static bool check_subnet(struct manager *self, bool may_claim)
{
	bool is_foreign = !folder_serves(self->folder, &self->osm->subn, may_claim);

	if (is_foreign)
		SAY(self->osm, OSM_LOG_SYS, "%.900s belongs to another subnet, so the site's own engine routes this one. "
		    "Give this port a folder of its own, with optnet plugin --out. To give this folder to this "
		    "subnet instead, remove its state/ and send a SIGHUP\n", self->folder);
	pthread_mutex_lock(&self->lock);
	self->is_foreign = is_foreign;
	update_record(self);
	pthread_mutex_unlock(&self->lock);
	return !is_foreign;
}

/* Return whether optnet may route this sweep. The caller holds OpenSM's lock. */
bool manager_may_route(struct manager *self)
{
	return check_subnet(self, true);
}

/* Take note of one of OpenSM's events. */
void manager_hear(struct manager *self, osm_epi_event_id_t event)
{
	osm_opensm_t *osm = self->osm;

	/* A standby has now seen the subnet, so it can say long before a takeover that its folder is wrong. */
	if (event == OSM_EVENT_ID_STATE_CHANGE && osm->subn.sm_state == IB_SMINFO_STATE_STANDBY) {
		CL_PLOCK_ACQUIRE(&osm->lock);
		check_subnet(self, false);
		CL_PLOCK_RELEASE(&osm->lock);
	}
	if (event == OSM_EVENT_ID_UCAST_ROUTING_DONE) {
		pthread_mutex_lock(&self->lock);
		self->routed_by = osm->routing_engine_used ? osm->routing_engine_used->name : NULL;
		/* It is written even if it is the same, to find out whether the folder still takes files. */
		free(self->text);
		self->text = NULL;
		update_record(self);
		pthread_mutex_unlock(&self->lock);
	}
}
