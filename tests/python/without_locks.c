// Preloaded, this makes every lock on a plain file fail, as on Lustre mounted with noflock.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>

static int unsupported(void) {
    errno = ENOSYS;
    return -1;
}

int flock(int descriptor, int operation) { return unsupported(); }

int fcntl64(int descriptor, int command, ...) {
    struct stat status;
    const int is_lock = command == F_GETLK || command == F_SETLK || command == F_SETLKW;
    if (is_lock && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) return unsupported();
    va_list rest;
    va_start(rest, command);
    void* argument = va_arg(rest, void*);
    va_end(rest);
    int (*real)(int, int, ...) = dlsym(RTLD_NEXT, "fcntl");
    return real(descriptor, command, argument);
}

int fcntl(int descriptor, int command, ...) __attribute__((alias("fcntl64")));
