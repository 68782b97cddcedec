#include "server/notify.h"

#include "base/log.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

void notify_manager(const char *state)
{
    struct str path = str_from(getenv("NOTIFY_SOCKET"));
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (path.len == 0)
        return;
    if (path.len > sizeof(address.sun_path)) {
        log_warning("cannot notify the service manager: NOTIFY_SOCKET is too long");
        return;
    }
    memcpy(address.sun_path, path.ptr, path.len);
    /* An @ stands for the NUL that begins an abstract address. */
    if (path.ptr[0] == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path.len);

    if (fd < 0 || sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address, size) < 0)
        log_warning("cannot notify the service manager at %s: %s", path.ptr, strerror(errno));
    if (fd >= 0)
        close(fd);
}
