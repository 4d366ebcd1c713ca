/* Preloaded into every program of a lab host: logs the arguments that `ps` could have shown, however briefly. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

__attribute__((constructor)) static void log_arguments(int count, char **arguments) {
    char cgroups[4096] = {0};
    int file = open("/proc/self/cgroup", O_RDONLY);
    read(file, cgroups, sizeof cgroups - 1);
    close(file);
    /* A broker's own -D flags are on its command line whoever starts it. */
    if (strstr(cgroups, "/kafka.service")) return;
    file = open("/var/log/executed", O_WRONLY | O_APPEND);
    for (int at = 0; at < count; at++) {
        write(file, arguments[at], strlen(arguments[at]));
        write(file, at + 1 < count ? " " : "\n", 1);
    }
    close(file);
}
