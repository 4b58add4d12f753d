/* Authentication lets each end of a connection show that it knows the job's secret. It sends a
 * message authentication code (MAC) of both ends' nonces, never the secret itself. */
#ifndef NET_AUTH_H
#define NET_AUTH_H

#include <stdbool.h>
#include <stdint.h>

#include "base/options.h"

enum { NONCE_BYTES = 16, MAC_BYTES = 32 };

struct secret {
    int length;
    uint8_t bytes[2 * OPTION_TEXT_BYTES + 32];
    struct tls *tls; /* null without TLS; each event loop holds a reference */
};

struct challenge {
    uint8_t initiator_nonce[NONCE_BYTES];
    uint8_t listener_nonce[NONCE_BYTES];
    uint8_t from_initiator; /* so that one side's MAC cannot be played back as the other's */
};

/* `same_user` says that the kernel vouches for the other end. False if OpenSSL failed. */
bool auth_sign(const struct secret *secret, const struct challenge *challenge, bool same_user,
               uint8_t mac[MAC_BYTES]);
bool auth_verify(const struct secret *secret, const struct challenge *challenge, bool same_user,
                 const uint8_t mac[MAC_BYTES]);

#endif
