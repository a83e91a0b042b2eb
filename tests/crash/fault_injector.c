/* Loaded with LD_PRELOAD. Logs every libc call that modifies a file under `root_directory`, whichever library makes
   it, and raises SIGKILL instead of the call with the index `kill_index`. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static char root_directory[PATH_MAX];
static int log_fd, kill_index, call_count;
static pid_t target_pid;
static pthread_mutex_t log_mutex = PTHREAD_MUTEX_INITIALIZER;

void enable_fault_injection(const char *directory, int descriptor, int index) {
    snprintf(root_directory, sizeof root_directory, "%s", directory);
    log_fd = descriptor;
    kill_index = index;
    target_pid = getpid();
}

/* Logs the call, and returns whether to kill at it. If so, the mutex stays locked to block all later calls. */
static int log_call(const char *kind, int directory_fd, const char *name, const char *source, long size) {
    char path[2 * PATH_MAX] = "", link[32];
    if (target_pid != getpid()) return 0;
    if (*name != '/') {
        snprintf(link, sizeof link, "/proc/self/fd/%d", directory_fd);
        if (readlink(link, path, PATH_MAX) < 0) return 0;
        if (*name) strcat(path, "/");
    }
    strncat(path, name, PATH_MAX - 1);
    if (strncmp(path, root_directory, strlen(root_directory))) return 0;
    pthread_mutex_lock(&log_mutex);
    dprintf(log_fd, "%s\t%s\t%s\t%ld\n", kind, path, source, size);
    return call_count++ == kill_index || pthread_mutex_unlock(&log_mutex);
}

static void kill_if_selected(const char *kind, int directory_fd, const char *name, const char *source) {
    if (log_call(kind, directory_fd, name, source, 0)) raise(SIGKILL);
}

/* A write has two kill points: before its first byte, and after half of them. */
static int log_write(int fd, long size) {
    kill_if_selected("write", fd, "", "");
    return log_call("half-write", fd, "", "", size);
}

ssize_t write(int fd, const void *data, size_t size) {
    if (log_write(fd, size)) REAL(write)(fd, data, size / 2), raise(SIGKILL);
    return REAL(write)(fd, data, size);
}

ssize_t sendfile64(int fd, int source, off64_t *offset, size_t limit) {
    struct stat source_stat;
    long remaining_bytes = offset && !fstat(source, &source_stat) ? source_stat.st_size - *offset : 0;
    if (remaining_bytes && log_write(fd, remaining_bytes))
        REAL(sendfile64)(fd, source, offset, remaining_bytes / 2), raise(SIGKILL);
    return REAL(sendfile64)(fd, source, offset, limit);
}

int open64(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = va_arg(arguments, mode_t);
    va_end(arguments);
    if (flags & O_CREAT) kill_if_selected("create", AT_FDCWD, path, "");
    return REAL(open64)(path, flags, mode);
}

#define INTERCEPT(name, parameters, arguments, ...) \
    int name parameters { kill_if_selected(__VA_ARGS__); return REAL(name) arguments; }

typedef const char *Path;
INTERCEPT(fsync, (int fd), (fd), "fsync", fd, "", "")
INTERCEPT(mkdir, (Path path, mode_t mode), (path, mode), "mkdir", AT_FDCWD, path, "")
INTERCEPT(rename, (Path old, Path path), (old, path), "rename", AT_FDCWD, path, old)
INTERCEPT(link, (Path old, Path path), (old, path), "link", AT_FDCWD, path, old)
INTERCEPT(linkat, (int from, Path old, int to, Path path, int flags), (from, old, to, path, flags),
          "link", to, path, old)
INTERCEPT(symlink, (Path target, Path path), (target, path), "symlink", AT_FDCWD, path, target)
INTERCEPT(unlink, (Path path), (path), "remove", AT_FDCWD, path, "")
INTERCEPT(rmdir, (Path path), (path), "remove", AT_FDCWD, path, "")
INTERCEPT(unlinkat, (int fd, Path path, int flags), (fd, path, flags), "remove", fd, path, "")
