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

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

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

/* Between sweeps it has nothing to say, so anything on the socket means the end. */
bool process_has_ended(const struct process *process)
{
	struct pollfd socket = { .fd = process->socket, .events = POLLIN };

	return process->pid && poll(&socket, 1, 0) > 0;
}

void process_allow(struct process *process, double seconds)
{
	process->deadline = now() + seconds;
}

static const char *transfer(struct process *process, char *bytes, size_t size, short direction)
{
	struct pollfd socket = { .fd = process->socket, .events = direction };

	while (size) {
		ssize_t done;

		if (now() > process->deadline)
			return "it did not answer in time";
		if (poll(&socket, 1, 100) <= 0)
			continue;
		if (direction == POLLIN)
			done = recv(socket.fd, bytes, size, MSG_DONTWAIT);
		else
			done = send(socket.fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
		if (done < 0 && (errno == EAGAIN || errno == EINTR))
			continue;
		if (done <= 0)
			return "its process ended";
		bytes += done;
		size -= done;
	}
	return NULL;
}

const char *process_send(struct process *process, const void *bytes, size_t size)
{
	return transfer(process, (char *)bytes, size, POLLOUT);
}

const char *process_receive(struct process *process, void *bytes, size_t size)
{
	return transfer(process, bytes, size, POLLIN);
}

void process_stop(struct process *process)
{
	if (!process->pid)
		return;
	kill(-process->pid, SIGKILL);
	close(process->socket);
	/* One that is stuck on a dead disk must not take OpenSM with it. */
	process_allow(process, 1);
	while (!waitpid(process->pid, NULL, WNOHANG) && now() < process->deadline)
		usleep(1000);
	process->pid = 0;
}
