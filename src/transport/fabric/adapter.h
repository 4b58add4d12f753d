/* This module chooses among the network adapters that a provider such as verbs or cxi offers. */
#ifndef TRANSPORT_FABRIC_ADAPTER_H
#define TRANSPORT_FABRIC_ADAPTER_H

#include "transport/fabric/provider.h"

/* Of the entries that the site's filter allows, takes those with the fastest link and the best
 * kind of address, and of them one as nic.h has it. Fills in `choice`, whose number says whether to
 * spread. */
int adapter_choose(const struct fi_info *entries, const struct fabric_site *site,
                   struct provider_choice *choice, const struct fi_info **chosen);

/* An entry's IP address, which may be changed in place; null if it has another kind. */
union address *adapter_ip_address(const struct fi_info *entry);

#endif
