/* floor FILE MEBIBYTES: what the disk and the loopback device can do without a broker, as a line of JSON. */
#include "base/clock.h"
#include "stamp.h"

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define BLOCK (4 * KIB)
#define SYNCS 1000
#define ROUND_TRIPS 5000
#define PING_BYTES 64
#define STREAM_BYTES (64 * KIB)
#define STREAM_FACTOR 4 /* the socket is that much quicker, so it gets that much more */

static char zeros[MIB];

static void must(bool done, const char *what)
{
    if (!done)
        err(EXIT_FAILURE, "%s", what);
}

static double mebibytes_a_second(size_t mebibytes, int64_t start_ns)
{
    return (double)mebibytes * 1e9 / (double)(clock_monotonic_ns() - start_ns);
}

static void write_through(int fd, const char *mebibyte, size_t count)
{
    for (size_t i = 0; i < count; i++)
        must(pwrite(fd, mebibyte, MIB, (off_t)(i * MIB)) == MIB, "write");
    must(fdatasync(fd) == 0, "fdatasync");
}

static void measure_disk(const char *path, size_t mebibytes)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    char *data = body_make(MIB);
    struct samples syncs = {0};

    must(fd >= 0 && unlink(path) == 0, path);
    /* In small writes: the page cache would otherwise hold large pages, and write each back whole. */
    for (size_t i = 0; i < SYNCS; i++)
        must(pwrite(fd, zeros, BLOCK, (off_t)(i * BLOCK)) == BLOCK, "write");
    must(fsync(fd) == 0, "fsync");
    for (size_t i = 0; i < SYNCS; i++) {
        int64_t start_ns = clock_monotonic_ns();

        must(pwrite(fd, data, BLOCK, (off_t)(i * BLOCK)) == BLOCK && fdatasync(fd) == 0, "write and sync");
        samples_add(&syncs, clock_monotonic_ns() - start_ns);
    }
    int64_t start_ns = clock_monotonic_ns();

    write_through(fd, data, mebibytes);
    printf("\"disk_mib_s\": %.1f, \"sync_us\": ", mebibytes_a_second(mebibytes, start_ns));
    samples_print(&syncs);
    free(syncs.ns);
    free(data);
    close(fd);
}

static void connect_pair(int fds_r[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *generic = (struct sockaddr *)&address;
    socklen_t size = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    fds_r[0] = socket(AF_INET, SOCK_STREAM, 0);
    must(bind(listener, generic, size) == 0 && listen(listener, 1) == 0 &&
             getsockname(listener, generic, &size) == 0 && connect(fds_r[0], generic, size) == 0,
         "connect");
    fds_r[1] = accept(listener, NULL, NULL);
    for (int i = 0; i < 2; i++)
        must(setsockopt(fds_r[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0, "setsockopt");
    close(listener);
}

static void give(int fd, size_t size)
{
    must(write(fd, zeros, size) == (ssize_t)size, "send");
}

static void take(int fd, size_t size)
{
    must(recv(fd, zeros, size, MSG_WAITALL) == (ssize_t)size, "receive");
}

static _Noreturn void answer(int fd, size_t mebibytes)
{
    for (int i = 0; i < ROUND_TRIPS; i++) {
        take(fd, PING_BYTES);
        give(fd, PING_BYTES);
    }
    for (size_t i = 0; i < mebibytes * MIB / STREAM_BYTES; i++)
        give(fd, STREAM_BYTES);
    _exit(EXIT_SUCCESS);
}

static void measure_loopback(size_t mebibytes)
{
    struct samples trips = {0};
    int fds[2];

    connect_pair(fds);
    pid_t child = fork();

    must(child >= 0, "fork");
    close(fds[child == 0 ? 0 : 1]);
    if (child == 0)
        answer(fds[1], mebibytes);
    for (int i = 0; i < ROUND_TRIPS; i++) {
        int64_t start_ns = clock_monotonic_ns();

        give(fds[0], PING_BYTES);
        take(fds[0], PING_BYTES);
        samples_add(&trips, clock_monotonic_ns() - start_ns);
    }
    int64_t start_ns = clock_monotonic_ns();

    for (size_t i = 0; i < mebibytes * MIB / STREAM_BYTES; i++)
        take(fds[0], STREAM_BYTES);
    printf("\"loopback_mib_s\": %.1f, \"round_trip_us\": ", mebibytes_a_second(mebibytes, start_ns));
    samples_print(&trips);
    free(trips.ns);
    waitpid(child, NULL, 0);
    close(fds[0]);
}

int main(int argc, char **argv)
{
    int64_t mebibytes;

    if (argc != 3 || !str_to_int(str_from(argv[2]), &mebibytes) || mebibytes < 1)
        errx(EXIT_FAILURE, "usage: floor FILE MEBIBYTES");
    printf("{");
    measure_disk(argv[1], (size_t)mebibytes);
    printf(", ");
    measure_loopback(STREAM_FACTOR * (size_t)mebibytes);
    puts("}");
    return EXIT_SUCCESS;
}
