/* RDMA providers demand that local memory be registered, and the TCP providers do not. The library
 * acts as if they did, in a program that is linked with --wrap=provider_limits. */
#ifndef TESTS_SUPPORT_STRICT_PROVIDER_H
#define TESTS_SUPPORT_STRICT_PROVIDER_H

#include <stdbool.h>

extern bool provider_demands_registration;

#endif
