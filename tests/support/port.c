#include "support/port.h"

#include <err.h>
#include <netinet/in.h>
#include <stdlib.h>

/* The socket stays bound, but never listens. */
int port_reserve(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof(address);
    int holder = socket(AF_INET, SOCK_STREAM, 0);

    if (setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(holder, (struct sockaddr *)&address, length) != 0 ||
        getsockname(holder, (struct sockaddr *)&address, &length) != 0)
        err(EXIT_FAILURE, "cannot reserve a port");
    return ntohs(address.sin_port);
}
