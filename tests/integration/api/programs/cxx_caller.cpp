// What only C++ programs see: reference parameters, a default argument and the namespace.
#include "lcal_ext.h"

static const std::string named_without_an_include;

#include <cstdio>
#include <cstdlib>

#define REQUIRE(condition) require(condition, #condition)

static_assert(Lcal::LCAL_ERROR_PARA_CHECK_FAIL == -3, "the codes are in the namespace");
static_assert(Lcal::LCAL_MAX_RANK_SIZE == 128, "so is the size of peerMems");
static_assert(Lcal::ExtraFlag::RDMA == 1 && Lcal::ExtraFlag::DETERMINISTIC == 8, "and the flags");

static void require(bool holds, const char *condition)
{
    if (holds)
        return;
    std::fprintf(stderr, "%s is false: %s\n", condition, LcalGetLastError());
    std::exit(EXIT_FAILURE);
}

int main()
{
    LcalCommPtr comms[2] = {};
    int32_t devices[2] = {0, 1};
    float values[2] = {1.5F, 2.25F};
    Lcal::CommArgs *args = nullptr;
    GM_ADDR on_device = nullptr;
    LcalCommConfig config = LCAL_COMM_CONFIG_INIT;

    REQUIRE(config.size == sizeof(config));
    REQUIRE(LcalCommInitAll(2, devices, comms) == Lcal::LCAL_SUCCESS);
    REQUIRE(LcalGetCommArgsHost(comms[1], args) == Lcal::LCAL_SUCCESS);
    REQUIRE(args->rank == 1 && args->rankSize == 2 && args->peerMems[0]);
    REQUIRE(LcalGetCommArgsDev(comms[1], on_device) == Lcal::LCAL_SUCCESS);
    REQUIRE(reinterpret_cast<Lcal::CommArgs *>(on_device)->rank == 1);
    for (int rank = 0; rank < 2; rank++)
        REQUIRE(LcclAllReduce(&values[rank], &values[rank], 1, HCCL_DATA_TYPE_FP32, LCCL_REDUCE_AVG,
                              comms[rank], nullptr) == Lcal::LCAL_SUCCESS);
    for (LcalCommPtr comm : comms)
        REQUIRE(LcclCommDestroy(comm) == Lcal::LCAL_SUCCESS);
    REQUIRE(values[0] == 1.875F && values[1] == 1.875F);

    REQUIRE(LcalCommInitRankWithCustDomainSize(9, 1, 1, 0, &comms[0]) == Lcal::LCAL_SUCCESS);
    return LcclCommDestroy(comms[0]);
}
