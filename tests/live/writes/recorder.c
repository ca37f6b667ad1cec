/* Record what a subnet manager writes to the subnet, in order. It is preloaded into OpenSM, and
 * appends a line for each thing to the file that RECORD_OF_WRITES names. judge.py reads them.
 */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <infiniband/umad.h>

/* The places of a management datagram's fields, and their values, as in the InfiniBand standard. */
enum { CLASS = 1, METHOD = 3, STATUS = 4, HOPS = 7, ATTRIBUTE = 16, MODIFIER = 20 };
enum { SA_DATA = 56, DATA = 64, DATA_BYTES = 64, ROUTE = 128 };
enum { ADMINISTRATION = 0x03, DIRECTED = 0x81 };
enum { GET = 0x01, SET = 0x02, ANSWER = 0x81 };
enum { NODE_INFO = 0x11, SWITCH_INFO = 0x12, PORT_INFO = 0x15, UNICAST = 0x19, MULTICAST = 0x1b };
enum { MEMBER_RECORD = 0x38 };

/* Append one line. It is a single write, so the lines of threads and managers do not mix. */
static void record(const char *kind, const char *text)
{
	char line[4096];
	struct timespec now;
	int file = open(getenv("RECORD_OF_WRITES"), O_WRONLY | O_APPEND | O_CLOEXEC), size;

	clock_gettime(CLOCK_MONOTONIC, &now);
	size = snprintf(line, sizeof(line), "%ld.%06ld %s %.4000s\n", now.tv_sec, now.tv_nsec / 1000, kind, text);
	if (file < 0 || write(file, line, size) != size)
		abort();
	close(file);
}

static char *append_hex(char *text, const uint8_t *bytes, int count)
{
	for (int at = 0; at < count; at++)
		text += sprintf(text, "%02x", bytes[at]);
	return text + sprintf(text, " ");
}

/* Record a Set: the manager's node, the directed route from there, the modifier and the data. */
static void record_set(const char *kind, const uint8_t *mad)
{
	char text[1024], *end = text + sprintf(text, "%.100s ", getenv("SIM_HOST") ? : "-");

	end = append_hex(end, mad + ROUTE, mad[HOPS] + 1);
	end = append_hex(end, mad + MODIFIER, 4);
	append_hex(end, mad + DATA, DATA_BYTES);
	record(kind, text);
}

static void record_datagram(const uint8_t *mad)
{
	unsigned attribute = mad[ATTRIBUTE] << 8 | mad[ATTRIBUTE + 1];
	char text[256];

	if (mad[CLASS] == DIRECTED && mad[METHOD] == SET) {
		if (attribute == UNICAST)
			record_set("unicast", mad);
		if (attribute == MULTICAST)
			record_set("multicast", mad);
		if (attribute == SWITCH_INFO)
			record_set("switch", mad);
		if (attribute == PORT_INFO)
			record_set("port", mad);
	}
	/* A heavy sweep begins by asking for the manager's own node. */
	if (mad[CLASS] == DIRECTED && mad[METHOD] == GET && attribute == NODE_INFO && !mad[HOPS])
		record("begin", "");
	if (mad[CLASS] == ADMINISTRATION && mad[METHOD] == ANSWER && attribute == MEMBER_RECORD
	    && !mad[STATUS] && !mad[STATUS + 1]) {
		append_hex(text, mad + SA_DATA, DATA_BYTES);
		record("join", text);
	}
}

int umad_send(int port, int agent, void *umad, int length, int timeout, int retries)
{
	typeof(umad_send) *send = dlsym(RTLD_NEXT, "umad_send");

	record_datagram(umad_get_mad(umad));
	return send(port, agent, umad, length, timeout, retries);
}

/* No datagram marks the end of a sweep or a new master, so those come from OpenSM's log. */
void osm_log_v2(void *log, uint8_t level, int file, const char *format, ...)
{
	typeof(osm_log_v2) *say = dlsym(RTLD_NEXT, "osm_log_v2");
	char text[4096];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	say(log, level, file, "%s", text);
	if (strstr(text, "SUBNET UP") || strstr(text, "Errors during initialization"))
		record("end", "");
	if (strstr(text, "Entering MASTER"))
		record("master", "");
	if (strstr(text, "Entering STANDBY"))
		record("standby", "");
}

/* The plug-in logs through this. Its words tell a reader what a faulty sweep was meant to do. */
void osm_log(void *log, uint8_t level, const char *format, ...)
{
	typeof(osm_log) *say = dlsym(RTLD_NEXT, "osm_log");
	char text[4096];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	say(log, level, "%s", text);
	text[strcspn(text, "\n")] = 0;
	if (strstr(text, "optnet: "))
		record("said", text);
}
