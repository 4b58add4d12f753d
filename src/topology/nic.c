#include "topology/nic.h"

#include <stdbool.h>
#include <string.h>

static bool is_repeated(const struct nic *nics, int index)
{
    for (int earlier = 0; earlier < index; earlier++)
        if (strcmp(nics[earlier].name, nics[index].name) == 0)
            return true;
    return false;
}

static int distance_to(const struct nic *nic, const struct locality *locality)
{
    int distance = topology_nic_distance(locality->topology, locality->place, nic->name);

    if (distance == NIC_DISTANCE_UNKNOWN && *nic->pci)
        return topology_nic_distance(locality->topology, locality->place, nic->pci);
    return distance;
}

/* The sum of the rank's digits in base `choices`. Unlike the last digit alone, it also spreads
 * every second or fourth rank, as a package has them when the launcher deals ranks to packages in
 * turn. */
static int turn_of(int local_rank, int choices)
{
    int sum = 0;

    for (; local_rank && choices > 1; local_rank /= choices)
        sum += local_rank % choices;
    return sum % choices;
}

int nic_choose(const struct nic *nics, int count, const struct locality *locality)
{
    int chosen[MAX_NICS] = {0};
    int distinct = 1;

    for (int index = 1; index < count; index++)
        if (!is_repeated(nics, index))
            chosen[distinct++] = index;
    if (!locality || distinct == 1) /* distances may be slow to find */
        return 0;

    int least = distance_to(&nics[0], locality);
    int ties = 1;
    for (int i = 1; i < distinct; i++) {
        const struct nic *nic = &nics[chosen[i]];
        int distance = distance_to(nic, locality);

        if (distance < least) {
            least = distance;
            ties = 0;
        }
        if (distance == least && (!ties || nic->network == nics[chosen[0]].network))
            chosen[ties++] = chosen[i];
    }
    return chosen[turn_of(locality->local_rank, ties)];
}
