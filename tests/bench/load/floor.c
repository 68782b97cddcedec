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
#define STREAMS 3

static char zeros[MIB];
static char *filler;

static void must(bool done, const char *what)
{
    if (!done)
        err(EXIT_FAILURE, "%s", what);
}

static double mebibytes_a_second(size_t mebibytes, int64_t start_ns)
{
    return (double)mebibytes * 1e9 / (double)(clock_monotonic_ns() - start_ns);
}

/* Returns a file without a name, whose first blocks have been written before. */
static int open_zeroed(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    must(fd >= 0 && unlink(path) == 0, path);
    /* In small writes: the page cache would otherwise hold large pages, and write each back whole. */
    for (size_t i = 0; i < SYNCS; i++)
        must(pwrite(fd, zeros, BLOCK, (off_t)(i * BLOCK)) == BLOCK, "write");
    must(fsync(fd) == 0, "fsync");
    return fd;
}

static void sync_block(int file, size_t index)
{
    must(pwrite(file, filler, BLOCK, (off_t)(index * BLOCK)) == BLOCK && fdatasync(file) == 0, "sync");
}

static void print_samples(const char *name, struct samples *samples)
{
    printf("\"%s\": ", name);
    samples_print(samples);
    printf(", ");
    free(samples->ns);
}

static void measure_syncs(int file)
{
    struct samples syncs = {0};

    for (size_t i = 0; i < SYNCS; i++) {
        int64_t start_ns = clock_monotonic_ns();

        sync_block(file, i);
        samples_add(&syncs, clock_monotonic_ns() - start_ns);
    }
    print_samples("sync_us", &syncs);
}

static double measure_writing(int file, size_t mebibytes)
{
    int64_t start_ns = clock_monotonic_ns();

    for (size_t i = 0; i < mebibytes; i++)
        must(pwrite(file, filler, MIB, (off_t)(i * MIB)) == MIB, "write");
    must(fdatasync(file) == 0, "sync");
    return mebibytes_a_second(mebibytes, start_ns);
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
    for (ssize_t count; size > 0; size -= (size_t)count)
        must((count = read(fd, zeros, MIN(size, sizeof(zeros)))) > 0, "receive");
}

static _Noreturn void serve(int fd, int file, size_t mebibytes)
{
    for (size_t i = 0; i < ROUND_TRIPS + SYNCS; i++) {
        take(fd, PING_BYTES);
        if (i >= ROUND_TRIPS)
            sync_block(file, i - ROUND_TRIPS);
        give(fd, PING_BYTES);
    }
    for (size_t i = 0; i < STREAMS * mebibytes * MIB / STREAM_BYTES; i++)
        give(fd, STREAM_BYTES);
    _exit(EXIT_SUCCESS);
}

static void measure_trips(int fd, const char *name, int count)
{
    struct samples trips = {0};

    for (int i = 0; i < count; i++) {
        int64_t start_ns = clock_monotonic_ns();

        give(fd, PING_BYTES);
        take(fd, PING_BYTES);
        samples_add(&trips, clock_monotonic_ns() - start_ns);
    }
    print_samples(name, &trips);
}

static void measure_loopback(int file, size_t mebibytes)
{
    double best = 0;
    int fds[2];

    connect_pair(fds);
    pid_t child = fork();

    must(child >= 0, "fork");
    close(fds[child == 0 ? 0 : 1]);
    if (child == 0)
        serve(fds[1], file, mebibytes);
    measure_trips(fds[0], "round_trip_us", ROUND_TRIPS);
    measure_trips(fds[0], "answer_us", SYNCS);
    for (int i = 0; i < STREAMS; i++) {
        int64_t start_ns = clock_monotonic_ns();

        take(fds[0], mebibytes * MIB);
        double rate = mebibytes_a_second(mebibytes, start_ns);

        best = MAX(best, rate);
    }
    printf("\"loopback_mib_s\": %.1f, ", best);
    waitpid(child, NULL, 0);
    close(fds[0]);
}

int main(int argc, char **argv)
{
    int64_t mebibytes;

    if (argc != 3 || !str_to_int(str_from(argv[2]), &mebibytes) || mebibytes < 1)
        errx(EXIT_FAILURE, "usage: floor FILE MEBIBYTES");
    int file = open_zeroed(argv[1]);

    filler = body_make(MIB);
    printf("{");
    measure_syncs(file);
    measure_loopback(file, (size_t)mebibytes);
    printf("\"disk_mib_s\": %.1f}\n", measure_writing(file, (size_t)mebibytes));
    free(filler);
    close(file);
    return EXIT_SUCCESS;
}
