// Preloaded into a server, makes one chosen operation on its disk go wrong. disk.py steers it through a shared page.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum mishap { NONE, FAILS, TIMES_OUT, FILLS, KILLS, STALLS };
enum operation { ANY, WRITE, SYNC_DATA, SYNC, LINK, MAKE_FOLDER };

static struct {
    atomic_int mishap, counted, countdown, struck, last_written;
} *plan;

__attribute__((constructor)) static void map_plan(void) {
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, open(getenv("DISK_PLAN"), O_RDWR), 0);
}

// A run of writes to one file counts as one operation.
static int repeats(enum operation operation, int file) {
    return atomic_exchange(&plan->last_written, operation == WRITE ? file : -1) == file && operation == WRITE;
}

static enum mishap befalls(enum operation operation, int file) {
    enum mishap mishap = plan->mishap;
    if (mishap == FILLS && plan->struck) return FILLS;
    if (mishap == NONE || repeats(operation, file)) return NONE;
    if ((plan->counted != ANY && plan->counted != operation) || --plan->countdown != 0) return NONE;
    plan->struck = operation;
    if (mishap == KILLS) kill(getpid(), SIGKILL);
    while (plan->mishap == STALLS) usleep(1000);
    return mishap;
}

#define INTERCEPT(operation, file, type, name, parameters, ...)               \
    type name parameters {                                                    \
        type(*real) parameters = dlsym(RTLD_NEXT, #name);                     \
        switch (befalls(operation, file)) {                                   \
            case FAILS: errno = EIO; return -1;                               \
            case FILLS: errno = ENOSPC; return -1;                            \
            case TIMES_OUT: real(__VA_ARGS__); errno = ETIMEDOUT; return -1;  \
            default: return real(__VA_ARGS__);                                \
        }                                                                     \
    }

INTERCEPT(WRITE, fd, ssize_t, pwrite64, (int fd, const void *bytes, size_t size, off64_t at), fd, bytes, size, at)
INTERCEPT(SYNC_DATA, fd, int, fdatasync, (int fd), fd)
INTERCEPT(SYNC, fd, int, fsync, (int fd), fd)
INTERCEPT(LINK, -1, int, linkat, (int in, const char *old, int to, const char *new, int how), in, old, to, new, how)
INTERCEPT(MAKE_FOLDER, -1, int, mkdir, (const char *path, mode_t mode), path, mode)
