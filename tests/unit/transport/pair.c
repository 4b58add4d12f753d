#include "pair.h"

#include <stdlib.h>

#include "base/hash.h"
#include "device_emu/heap.h"
#include "support/strict_provider.h"

struct transport ranks[2];
struct link *ends[2];

void open_transports(struct transport *transports, int size, bool shares_memory)
{
    struct transport_info infos[MAX_TRANSPORTS];
    struct interface loopback;

    assert_ok(interface_choose("=lo", NULL, NULL, &loopback));
    for (int rank = 0; rank < size; rank++) {
        bool shares[MAX_TRANSPORTS];
        struct provider_search search = {0};
        struct transport_job job = {.shape = transport_shape(size, shares_memory ? size : 1),
                                    .token = 7,
                                    .rank = rank,
                                    .shares_memory = shares,
                                    .window_bytes = MIB,
                                    .site = {&loopback},
                                    .search = &search};

        for (int peer = 0; peer < size; peer++)
            shares[peer] = shares_memory || peer == rank;
        assert_ok(transport_open(&transports[rank], &job, &infos[rank]));
    }
    for (int rank = 0; rank < size; rank++) {
        for (int peer = 0; peer < size; peer++)
            transport_learn(&transports[rank], peer, &infos[peer]);
        assert_ok(transport_connect(&transports[rank]));
    }
    for (int rank = 0; rank < size; rank++)
        assert_ok(transport_attach(&transports[rank]));
}

static void open_pair(bool shares_memory)
{
    open_transports(ranks, 2, shares_memory);
    for (int rank = 0; rank < 2; rank++)
        assert_ok(transport_link(&ranks[rank], !rank, 0, &ends[rank]));
}

static void open_window(void)
{
    open_pair(true);
}

static void open_fabric(void)
{
    open_pair(false);
}

/* The layered provider, with memory registered as RDMA devices demand. */
static void open_strict_fabric(void)
{
    setenv("FI_PROVIDER", "tcp;ofi_rxm", true);
    provider_demands_registration = true;
    open_pair(false);
}

void close_rank(int rank)
{
    transport_close(&ranks[rank]);
    ranks[rank] = (struct transport){0};
}

static void close_pair(void)
{
    close_rank(0);
    close_rank(1);
}

void pair_reopen_fabric(void)
{
    close_pair();
    open_fabric();
}

TestSuite(window, .init = open_window, .fini = close_pair, .timeout = 60);
TestSuite(fabric, .init = open_fabric, .fini = close_pair, .timeout = 60);
TestSuite(strict_fabric, .init = open_strict_fabric, .fini = close_pair, .timeout = 60);

void pair_progress(void)
{
    for (int rank = 0; rank < 2; rank++) {
        transport_progress(&ranks[rank]);
        if (transport_failure(&ranks[rank]))
            cr_assert_fail("%s", error_text());
    }
}

void must_flush(int rank)
{
    int peer;

    while (transport_flush(&ranks[rank], &peer) != PROGRESS_DONE)
        pair_progress();
}

static char byte_of(uint64_t signature, size_t index)
{
    return (char)hash_add(signature << 32, index);
}

void payload_write(char *payload, uint64_t signature, size_t bytes)
{
    for (size_t index = 0; index < bytes; index++)
        payload[index] = byte_of(signature, index);
}

void payload_check(const char *payload, uint64_t signature, size_t bytes)
{
    for (size_t index = 0; index < bytes; index++)
        if (payload[index] != byte_of(signature, index))
            cr_assert_fail("message %zu is wrong at byte %zu of %zu", (size_t)signature, index,
                           bytes);
}

char *device_memory(size_t bytes)
{
    void *start;

    assert_ok(heap_allocate(bytes, &start));
    return start;
}

struct send_descriptor descriptor_of(uint64_t signature, size_t bytes)
{
    return (struct send_descriptor){
        .signature = signature, .bytes = bytes, .remote_offset = NO_REMOTE_OFFSET};
}

int try_send(struct link *link, struct send_descriptor desc, struct send_buffer *buffer)
{
    struct send_buffer unwanted;

    buffer = buffer ? buffer : &unwanted;
    TRY(link->calls->reserve(link, &desc, buffer));
    if (buffer->space)
        payload_write(buffer->space, desc.signature, desc.bytes);
    link->calls->post(link, &desc);
    return 0;
}

struct send_buffer must_send(struct link *link, struct send_descriptor desc)
{
    struct send_buffer buffer;

    assert_ok(EVENTUALLY(try_send(link, desc, &buffer)));
    return buffer;
}

const char *must_peek(struct link *link, uint64_t signature, size_t bytes)
{
    const char *payload;

    assert_ok(EVENTUALLY(link->calls->peek(link, signature, bytes, &payload)));
    payload_check(payload, signature, bytes);
    return payload;
}

const char *must_receive(struct link *link, uint64_t signature, size_t bytes)
{
    const char *payload = must_peek(link, signature, bytes);

    assert_ok(link->calls->release(link));
    return payload;
}
