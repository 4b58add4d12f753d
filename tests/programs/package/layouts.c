/* Built programs depend on these numbers. A struct may grow at its end only if its header says so;
 * nothing else here may change. */
#include <criterion/criterion.h>
#include <stddef.h>

#include "lcal_ext.h"
#include "lcal_queue.h"
#include "lcal_topo_plugin.h"

TestSuite(layouts, .timeout = 60);

#define FIELD(type, name, offset, bytes)                                                           \
    cr_expect(offsetof(type, name) == (offset) &&                                                  \
                  sizeof(__typeof__(((type *)0)->name)) == (bytes),                                \
              #type "." #name " has moved or changed size")

Test(layouts, the_lcalcomm_structs_keep_their_layout)
{
    cr_expect_eq(sizeof(LcalUniqueId), 128);
    cr_expect_eq(_Alignof(LcalUniqueId), 1);
    FIELD(LcalCommArgs, rank, 0, 4);
    FIELD(LcalCommArgs, localRank, 4, 4);
    FIELD(LcalCommArgs, rankSize, 8, 4);
    FIELD(LcalCommArgs, localRankSize, 12, 4);
    FIELD(LcalCommArgs, extraFlag, 16, 4);
    FIELD(LcalCommArgs, peerMems, 24, 1024);
}

Test(layouts, the_extensions_structs_keep_their_layout)
{
    cr_expect_eq(sizeof(LcalChoice), 16);
    FIELD(LcalChoice, algorithm, 0, 8);
    FIELD(LcalChoice, backend, 8, 8);

    FIELD(LcalCommConfig, size, 0, 4);
    FIELD(LcalCommConfig, version, 4, 4);
    FIELD(LcalCommConfig, id, 8, 8);
    FIELD(LcalCommConfig, address, 16, 8);
    FIELD(LcalCommConfig, listenSocket, 24, 4);
    FIELD(LcalCommConfig, instanceId, 32, 8);
    FIELD(LcalCommConfig, secret, 40, 8);
    FIELD(LcalCommConfig, windowBytes, 48, 8);
    FIELD(LcalCommConfig, initTimeout, 56, 8);
    FIELD(LcalCommConfig, timeout, 64, 8);
    FIELD(LcalCommConfig, tlsCaFile, 72, 8);
    FIELD(LcalCommConfig, tlsCertificateFile, 80, 8);
    FIELD(LcalCommConfig, tlsKeyFile, 88, 8);
    FIELD(LcalCommConfig, tlsKeyPassword, 96, 8);
    FIELD(LcalCommConfig, tlsContext, 104, 8);

    FIELD(LcalCommStatus, size, 0, 4);
    FIELD(LcalCommStatus, version, 4, 4);
    FIELD(LcalCommStatus, rank, 8, 4);
    FIELD(LcalCommStatus, rankSize, 12, 4);
    FIELD(LcalCommStatus, state, 16, 4);
    FIELD(LcalCommStatus, error, 20, 4);
    FIELD(LcalCommStatus, windowBytes, 24, 8);
    FIELD(LcalCommStatus, callsSubmitted, 32, 8);
    FIELD(LcalCommStatus, callsBegun, 40, 8);
    FIELD(LcalCommStatus, callsFinished, 48, 8);

    cr_expect_eq(sizeof(LcalLevels), 24);
    FIELD(LcalLevel, index, 0, 4);
    FIELD(LcalLevel, count, 4, 4);
    FIELD(LcalLevels, rankInGroup, 0, 8);
    FIELD(LcalLevels, groupInHost, 8, 8);
    FIELD(LcalLevels, hostInJob, 16, 8);
}

Test(layouts, the_topology_plugins_structs_keep_their_layout)
{
    cr_expect_eq(sizeof(LcalTopoPlace), 12);
    cr_expect_eq(sizeof(LcalTopoPlugin), 40);
    FIELD(LcalTopoPlugin, version, 0, 4);
    FIELD(LcalTopoPlugin, nesting, 4, 12);
    FIELD(LcalTopoPlugin, bindMemory, 16, 4);
    FIELD(LcalTopoPlugin, locate, 24, 8);
    FIELD(LcalTopoPlugin, nicDistance, 32, 8);
}

Test(layouts, a_prepared_operation_keeps_its_layout)
{
    FIELD(LcclOperation, size, 0, 4);
    FIELD(LcclOperation, version, 4, 4);
    FIELD(LcclOperation, kind, 8, 4);
    FIELD(LcclOperation, repeats, 12, 4);
    FIELD(LcclOperation, sendBuf, 16, 8);
    FIELD(LcclOperation, recvBuf, 24, 8);
    FIELD(LcclOperation, count, 32, 8);
    FIELD(LcclOperation, dataType, 40, 4);
    FIELD(LcclOperation, outputType, 44, 4);
    FIELD(LcclOperation, op, 48, 4);
    FIELD(LcclOperation, sendSliceStride, 56, 8);
    FIELD(LcclOperation, sendRepeatStride, 64, 8);
    FIELD(LcclOperation, recvSliceStride, 72, 8);
    FIELD(LcclOperation, recvRepeatStride, 80, 8);
    FIELD(LcclOperation, sendCounts, 88, 8);
    FIELD(LcclOperation, sendDispls, 96, 8);
    FIELD(LcclOperation, recvCounts, 104, 8);
    FIELD(LcclOperation, recvDispls, 112, 8);
    FIELD(LcclOperation, name, 120, 8);
}
