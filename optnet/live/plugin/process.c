/* The optnet process, and a socket to it that has no name and never blocks past a deadline. */

#include "optnet.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MOST_BYTES (1ul << 31)
#define POLL_MILLISECONDS 50

/* Return the seconds on the monotonic clock, which the engine reads too. */
double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

/* Start the program, with one end of a new socket as its standard input. */
const char *process_start(struct process *process, char *program)
{
	/* The program sets its own environment, and must not inherit LD_PRELOAD. */
	char *arguments[] = { program, NULL }, *environment[] = { NULL };
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t no_signals;
	int ends[2], error;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return strerror(errno);
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
	posix_spawnattr_init(&attributes);
	sigemptyset(&no_signals);
	posix_spawnattr_setsigmask(&attributes, &no_signals);
	/* A group of its own, so that its searches end with it. */
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
	error = posix_spawn(&process->pid, program, &files, &attributes, arguments, environment);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	close(ends[1]);
	process->socket = ends[0];
	if (error) {
		close(ends[0]);
		process->pid = 0;
	}
	return error ? strerror(error) : NULL;
}

/* Wait until the socket can be read or written, as `direction` says. Return false if the deadline
 * comes first, or OpenSM is ending.
 */
static bool is_ready(const struct process *process, short direction, double deadline)
{
	struct pollfd socket = { .fd = process->socket, .events = direction };

	while (poll(&socket, 1, now() < deadline ? POLL_MILLISECONDS : 0) <= 0)
		if (now() >= deadline || osm_exit_flag)
			return false;
	return true;
}

/* Wait until the deadline for something to read from the process, and return whether there is. */
bool process_has_spoken(const struct process *process, double deadline)
{
	return is_ready(process, POLLIN, deadline);
}

double process_cpu_seconds(const struct process *process)
{
	struct timespec time = { 0 };
	clockid_t clock;

	if (!clock_getcpuclockid(process->pid, &clock))
		clock_gettime(clock, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

/* Receive exactly `size` bytes if `direction` is POLLIN, and else send them. */
static const char *transfer(struct process *process, void *start, size_t size, short direction, double deadline)
{
	for (char *bytes = start; size;) {
		ssize_t done;

		if (now() > deadline + 0.1 || !is_ready(process, direction, deadline))
			return "it did not answer in time";
		if (direction == POLLIN)
			done = recv(process->socket, bytes, size, MSG_DONTWAIT);
		else
			done = send(process->socket, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
		if (done < 0 && (errno == EAGAIN || errno == EINTR))
			continue;
		if (done <= 0)
			return "its process ended";
		bytes += done;
		size -= done;
	}
	return NULL;
}

const char *process_send(struct process *process, struct bytes message, double deadline)
{
	uint64_t length = message.size;

	return transfer(process, &length, sizeof(length), POLLOUT, deadline)
	    ? : transfer(process, message.data, message.size, POLLOUT, deadline);
}

/* Receive one message, which may be empty. The caller frees it, also after a fault. */
const char *process_receive(struct process *process, struct bytes *message, double deadline)
{
	uint64_t length = 0;
	const char *fault = transfer(process, &length, sizeof(length), POLLIN, deadline);

	*message = (struct bytes) { 0 };
	if (fault || !length)
		return fault;
	if (length > MOST_BYTES || !(message->data = malloc(length)))
		return "its answer cannot be read. Run optnet plugin again";
	message->size = length;
	return transfer(process, message->data, length, POLLIN, deadline);
}

/* Kill the process and those that it has started, and close its socket. */
void process_stop(struct process *process)
{
	if (!process->pid)
		return;
	kill(-process->pid, SIGKILL);
	close(process->socket);
	/* One that is stuck on a dead disk must not take OpenSM with it. */
	for (double deadline = now() + 0.3; !waitpid(process->pid, NULL, WNOHANG) && now() < deadline;)
		usleep(1000);
	process->pid = 0;
}
