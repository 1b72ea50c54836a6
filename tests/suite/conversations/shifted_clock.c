/* Preloaded into the bot, this shifts its wall clock by the seconds in the file that SHIFT_FILE names. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *moment) {
    int result = syscall(SYS_clock_gettime, clock, moment);
    const char *path = clock == CLOCK_REALTIME ? getenv("SHIFT_FILE") : NULL;
    if (path) {
        char seconds[32] = {0};
        int file = open(path, O_RDONLY | O_CLOEXEC);
        if (read(file, seconds, sizeof seconds - 1) > 0) moment->tv_sec += atol(seconds);
        close(file);
    }
    return result;
}
