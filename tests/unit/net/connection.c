#include "net/connection.h"

#include <criterion/criterion.h>
#include <openssl/hmac.h>
#include <string.h>
#include <sys/socket.h>

TestSuite(connection, .timeout = 60);

static const struct secret secret = {6, "sesame"};

struct pair {
    struct connection *dialler;
    struct connection *listener;
};

/* The proofs are HMACs, as over TCP. */
static struct pair shake_hands(const struct secret *diallers)
{
    struct frame frame;
    int ends[2];

    cr_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    struct pair pair = {connection_open(ends[0], true, false, diallers),
                        connection_open(ends[1], false, false, &secret)};
    for (int turn = 0; turn < 2; turn++)
        cr_assert(!connection_read(pair.listener, &frame) &&
                  !connection_read(pair.dialler, &frame));
    return pair;
}

static void free_pair(struct pair pair)
{
    connection_free(pair.dialler);
    connection_free(pair.listener);
}

Test(connection, the_largest_frame_arrives_whole)
{
    static char sent[MAX_FRAME_BYTES];
    struct pair pair = shake_hands(&secret);
    struct frame frame;

    for (int i = 0; i < MAX_FRAME_BYTES; i++)
        sent[i] = (char)(i % 251);
    connection_send(pair.dialler, 7, sent, sizeof(sent));
    while (!connection_read(pair.listener, &frame))
        connection_write(pair.dialler);
    cr_assert(frame.type == 7 && frame.bytes == sizeof(sent));
    cr_assert(memcmp(frame.data, sent, sizeof(sent)) == 0);
    free_pair(pair);
}

Test(connection, a_longer_frame_ends_it_before_any_allocation)
{
    uint32_t header[] = {7, MAX_FRAME_BYTES + 1};
    struct pair pair = shake_hands(&secret);
    struct frame frame;

    cr_assert(send(pair.dialler->socket, header, sizeof(header), 0) == sizeof(header));
    cr_assert(!connection_read(pair.listener, &frame));
    cr_assert(pair.listener->state == CONNECTION_ENDED && !pair.listener->body);
    free_pair(pair);
}

Test(connection, another_secret_is_denied_at_both_ends)
{
    struct pair pair = shake_hands(&(struct secret){6, "barley"});

    cr_assert(pair.listener->state == CONNECTION_DENIED &&
              pair.dialler->state == CONNECTION_DENIED);
    free_pair(pair);
}

Test(connection, a_proof_holds_only_for_its_own_side_and_nonces)
{
    struct challenge challenge = {{1}, {2}, true};
    uint8_t proof[MAC_BYTES];

    cr_assert(auth_sign(&secret, &challenge, false, proof));
    cr_assert(auth_verify(&secret, &challenge, false, proof));
    cr_assert(!auth_verify(&secret, &(struct challenge){{1}, {2}, false}, false, proof));
    cr_assert(!auth_verify(&secret, &(struct challenge){{1}, {3}, true}, false, proof));
    cr_assert(!auth_verify(&secret, &(struct challenge){{3}, {2}, true}, false, proof));
}

Test(connection, a_proof_is_an_hmac_and_can_be_checked_after_openssl_has_cleaned_up_at_exit)
{
    struct challenge challenge = {{1}, {2}, true};
    struct secret key = {0};
    uint8_t expected[sizeof(key.bytes) + 1][MAC_BYTES];

    for (size_t i = 0; i < sizeof(key.bytes); i++)
        key.bytes[i] = (uint8_t)(7 * i + 1);
    for (int length = 0; length <= (int)sizeof(key.bytes); length++)
        cr_assert(HMAC(EVP_sha256(), key.bytes, length, (const uint8_t *)&challenge,
                       sizeof(challenge), expected[length], NULL));
    OPENSSL_cleanup();
    for (key.length = 0; key.length <= (int)sizeof(key.bytes); key.length++)
        cr_assert(auth_verify(&key, &challenge, false, expected[key.length]));
}
