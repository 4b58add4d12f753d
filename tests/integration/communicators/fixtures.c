#include "integration/communicators/fixtures.h"

#include <netdb.h>

#include "base/descriptor.h"
#include "base/socket.h"
#include "support/trial.h"

struct site site_reserve(const char *host, bool exclusive)
{
    struct addrinfo *found;
    int reuse = !exclusive;

    CHECK(getaddrinfo(host, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found) == 0);
    struct socket_address address = socket_tcp(found->ai_addr, 0);
    struct site site = {socket(found->ai_family, SOCK_STREAM, 0)};

    freeaddrinfo(found);
    if (site.socket < 0 ||
        setsockopt(site.socket, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse)) < 0 ||
        bind(site.socket, &address.any, address.length) < 0 ||
        getsockname(site.socket, &address.any, &address.length) < 0)
        descriptor_close(&site.socket);
    socket_describe(&address, site.address);
    return site;
}

LcalCommConfig site_config(const struct rank *self)
{
    LcalCommConfig config = LCAL_COMM_CONFIG_INIT;

    config.address = ((const struct site *)self->argument)->address;
    config.secret = "sesame";
    config.initTimeout = 30;
    return config;
}

void site_check_sum(LcalCommPtr comm)
{
    trial_run((struct trial){ALLREDUCE, 100, HCCL_DATA_TYPE_INT32}, comm);
}

LcalCommPtr site_join(const LcalCommConfig *config, int size, int rank)
{
    LcalCommPtr comm;

    CHECK_OK(LcalCommInitRankConfig(size, rank, config, &comm));
    site_check_sum(comm);
    return comm;
}
