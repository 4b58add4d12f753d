/* A port on loopback that no other test can take. */
#ifndef TESTS_SUPPORT_PORT_H
#define TESTS_SUPPORT_PORT_H

/* The process keeps it until it ends, and the library may still listen there. */
int port_reserve(void);

#endif
