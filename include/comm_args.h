/* This header defines what a kernel needs to know about its communicator. A rank's window is
 * memory for the program's own use, which the peers on its host can map. */
#ifndef LCAL_COMM_ARGS_H
#define LCAL_COMM_ARGS_H

#include <stdint.h>

typedef uint8_t *GM_ADDR;

enum { LCAL_MAX_RANK_SIZE = 128 };

/* Bits of CommArgs.extraFlag. */
enum {
    LCAL_FLAG_FABRIC = 1 << 0,       /* some peer is reached by the fabric */
    LCAL_FLAG_DETERMINISTIC = 1 << 3 /* LCCL_DETERMINISTIC is on */
};

/* The library owns this struct and may add fields at its end. */
typedef struct LcalCommArgs {
    int rank;
    int localRank; /* among the ranks of this host */
    int rankSize;
    int localRankSize;
    uint32_t extraFlag;
    GM_ADDR peerMems[LCAL_MAX_RANK_SIZE]; /* each rank's window as mapped here, or null */
} LcalCommArgs;

typedef LcalCommArgs CommArgs;

#ifdef __cplusplus
namespace Lcal
{
using ::CommArgs;
using ::LCAL_MAX_RANK_SIZE;

enum ExtraFlag : uint32_t { RDMA = LCAL_FLAG_FABRIC, DETERMINISTIC = LCAL_FLAG_DETERMINISTIC };
} // namespace Lcal
#endif

#endif
