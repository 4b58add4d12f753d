#include "support/strict_provider.h"

#include "transport/fabric/provider.h"

bool provider_demands_registration;

__typeof__(provider_limits) __real_provider_limits, __wrap_provider_limits;

struct provider_limits __wrap_provider_limits(const struct fi_info *info)
{
    struct provider_limits limits = __real_provider_limits(info);

    limits.registers |= provider_demands_registration;
    return limits;
}
