/* What an error says about a control connection that cannot be made after init. */
#include "integration/status/ask.h"
#include "support/faults.h"
#include "support/internals.h"

TestSuite(attempts, .timeout = TEST_SECONDS);

/* Rank 3 is no control peer of rank 0, which connects to it only when a wait is long. */
static void receive_through_firewall(const struct rank *self)
{
    const char *const *rule_and_outcome = self->argument;
    LcalCommPtr comm = rank_join(self);
    char *address = self->scratch;
    char words[256];

    if (self->rank == 3) {
        struct socket_address own = internals_control_address(comm, LISTENER_TCP);

        socket_describe(&own, address);
        CHECK(network_command("nft 'table inet wall { chain come { type filter hook input priority "
                              "0; tcp dport %d tcp flags syn %s; }; }'",
                              socket_port(&own), rule_and_outcome[0]));
    }
    rank_barrier(self);
    if (self->rank == 0) {
        internals_options(comm)->timeout = SECOND;
        snprintf(words, sizeof(words), "(rank 0 tried %.60s: %s)", address, rule_and_outcome[1]);
        CHECK(LcclRecv(&(char){0}, 1, HCCL_DATA_TYPE_INT8, 3, 0, comm, NULL) < 0);
        CHECK_THAT(strstr(LcalGetLastError(), words), "no '%s' in '%s'", words, LcalGetLastError());
    }
    rank_barrier(self);
    LcclCommDestroy(comm);
}

static void run(const char *rule, const char *outcome)
{
    cr_assert(job_run(receive_through_firewall,
                      (struct job){6, JOB_MIXED, (const int[]){0, 0, 0, 1, 0, 0}, true,
                                   .argument = (const char *const[]){rule, outcome}}));
}

Test(attempts, a_refused_connection_names_its_address)
{
    SKIP_WITHOUT_NAMESPACES();
    run("reject with tcp reset", "Connection refused");
}

Test(attempts, a_dropped_connection_names_its_address)
{
    SKIP_WITHOUT_NAMESPACES();
    run("drop", "no reply");
}
